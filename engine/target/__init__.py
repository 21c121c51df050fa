"""A target is data: its files, what it allows and what that costs."""

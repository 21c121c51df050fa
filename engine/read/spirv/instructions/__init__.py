"""What each instruction becomes. A module has a table of handlers for one topic, or what several share."""

"""Lowers a program: options, the order of rules, and rounds. `pipeline` is the way in."""

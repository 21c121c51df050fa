"""Reads NIR text, SPIR-V and source files as programs. `inputs` is the way in."""

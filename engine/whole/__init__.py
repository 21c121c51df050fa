"""Proves that one whole program refines another. proof.py is the way in, and docs/checking.md has the method."""

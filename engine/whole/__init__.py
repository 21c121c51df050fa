"""Proves that one whole program refines another. proof.py is the way in; see docs/proving-programs.md."""

"""Patterns of Mesa's nir_algebraic as rules, and rules as such patterns."""

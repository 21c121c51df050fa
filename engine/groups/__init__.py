"""Rules about several statements: which statements can be brought together, and the rounds that replace them."""

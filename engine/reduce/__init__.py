"""Shrinks a program for as long as a test holds for it."""

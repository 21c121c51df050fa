"""Tests rules on programs that are built to make them fire."""

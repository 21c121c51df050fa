"""Passes over the control-flow skeleton, which stays outside the e-graph.

table.py lists them. Between `number` and `place`, a program is *floating*: its blocks hold only phis, jumps and
instructions that are not pure, and pure values hang off those.
"""

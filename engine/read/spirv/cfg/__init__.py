"""Builds NIR as a control-flow graph, simplifies it and gives it a structure. It knows no SPIR-V opcode."""

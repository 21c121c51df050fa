"""What a program states about itself as a whole. A field has the name of its line in NIR text."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import NamedTuple


class Workgroup(NamedTuple):
    size: tuple[int, ...]
    is_variable: bool = False  # then `size` holds zeros, or the defaults of specialisation constants


class Mode(NamedTuple):
    """An execution mode, under SPIR-V's name."""

    name: str
    bits: int = 0  # of the floats that it is about

    def __str__(self) -> str:
        return f"{self.name} {self.bits}" if self.bits else self.name


class Header:
    """A field that was never set has its default. `vars(header)` holds the others, in the order of their setting."""

    as_written: Mapping[str, str] = {}  # a text's lines, also those that no field stands for
    name = input_primitive = output_primitive = primitive_type = ""
    workgroup_size = Workgroup((), is_variable=True)
    ptr_size = min_subgroup_size = max_subgroup_size = derivative_group = 0
    inputs = outputs = clip_distance_array_size = cull_distance_array_size = 0
    uniforms = constants = scratch = shared_size = task_payload_size = global_mem_size = 0
    has_variable_shared_mem = False
    shared_memory_explicit_layout = False  # all shared variables start at offset 0
    vertices_in = vertices_out = tcs_vertices_out = max_vertices_out = max_primitives_out = invocations = 0
    primitive_mode = spacing = depth_layout = 0  # the numbers of Mesa's enums
    ccw = point_mode = has_transform_feedback_varyings = uses_sample_shading = False
    early_fragment_tests = post_depth_coverage = origin_upper_left = pixel_center_integer = False
    float_controls_execution_mode: tuple[Mode, ...] = ()
    # One bit for each slot. The per-patch slots count from their first.
    inputs_read = outputs_written = outputs_read = outputs_written_indirectly = 0
    patch_inputs_read = patch_outputs_written = patch_outputs_read = patch_outputs_written_indirectly = 0

    # Mesa does not have the rest. docs/spirv.md describes them.
    execution_modes: tuple[Mode, ...] = ()
    fused_ffma = device_scope = volatile_atomics = reads_sample_mask = False
    max_workgroup_invocations = 0
    workgroup_size_ids: tuple[int | None, ...] = ()
    assumed_constants: tuple[str, ...] = ()  # each as the value of a --spec
    print_formats: Collection[str] = ()
    xfb_outputs = ""

    def add_mode(self, mode: Mode) -> None:
        self.execution_modes = tuple(dict.fromkeys([*self.execution_modes, mode]))

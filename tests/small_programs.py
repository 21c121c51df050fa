"""Small programs and cases for the tests of the interpreter and the checker."""

from textwrap import dedent

from nir_text import shader

import nirsat

GENERIC = "shader_temp|function_temp|shared|global"

_BUFFERS = """\
32 %900 = load_const (0x0)
32 %901 = load_const (0x1)
{shape} %910 = @vulkan_resource_index (%900) (desc_set=0, binding=0, desc_type=SSBO)
{shape} %911 = @load_vulkan_descriptor (%910) (desc_type=SSBO)
{shape} %912 = deref_cast (uint[stride=4] *)%911 (ssbo uint[stride=4])  (ptr_stride=0, align_mul=16, align_offset=0)
{shape} %920 = @vulkan_resource_index (%900) (desc_set=0, binding=1, desc_type=SSBO)
{shape} %921 = @load_vulkan_descriptor (%920) (desc_type=SSBO)
{shape} %922 = deref_cast (uint[stride=4] *)%921 (ssbo uint[stride=4])  (ptr_stride=0, align_mul=16, align_offset=0)
32 %930 = @load_local_invocation_index
"""
_NAMES = {"%zero": "%900", "%one": "%901", "%buffer": "%911", "%in": "%912", "%out": "%922", "%id": "%930"}


def compute(body, declarations="", size=1, shape="32x2", stage="COMPUTE"):
    """A shader with the arrays %in and %out. `%7 = in[%3]` and `out[%3] = %7` stand for their accesses."""
    lines, spare = [], 1000
    for line in dedent(body).strip().split("\n"):
        code, marker = line.removesuffix("// <--").strip(), " // <--" * line.endswith("<--")
        left, _, right = code.partition(" = ")
        spare += 1
        if right.startswith("in["):
            lines.append(f"{shape} %{spare} = deref_array &(*%in){right[2:]} (ssbo uint)")
            lines.append(f"32 {left} = @load_deref (%{spare}) (access=none){marker}")
        elif left.startswith("out["):
            lines.append(f"{shape} %{spare} = deref_array &(*%out){left[3:]} (ssbo uint)")
            lines.append(f"@store_deref (%{spare}, {right}) (wrmask=x, access=none){marker}")
        else:
            lines.append(line)
    text = _BUFFERS.format(shape=shape) + "\n".join(lines)
    for name, number in _NAMES.items():
        text = text.replace(name, number)
    header = f"workgroup_size: {size}, 1, 1\n" * (stage == "COMPUTE")
    return shader(text, header + dedent(declarations), stage)


def kernel(body, *parameters, declarations=""):
    """Its parameters have these widths in bits, and their values are %0, %1 and so on."""
    types = {32: "uint", 64: "uint64_t"}
    declared = "".join(
        f"decl_var uniform INTERP_MODE_NONE none {types[bits]} p{k} ({k}, {8 * k}, 0)\n"
        for k, bits in enumerate(parameters)
    )
    loads = "".join(
        f"64 %{900 + k} = deref_var &p{k} (uniform {types[bits]})\n"
        f"{bits} %{k} = @load_deref (%{900 + k}) (access=none)\n"
        for k, bits in enumerate(parameters)
    )
    header = "workgroup_size: 1, 1, 1\nptr_size: 64\n"
    return shader(loads + dedent(body).strip(), header + declared + dedent(declarations), "KERNEL")


def storage(binding, values=None, count=None, **more):
    content = {"values": values} if values else {}
    count = len(values) if count is None else count
    return {"kind": "storage", "binding": binding, "type": "u32", "count": count, **content, **more}


def run(text, *args, case=None, **settings):
    (result,) = nirsat.run(
        nirsat.parse(text, "a.nir"), {"cases": [{"args": args, **(case or {})}]}, **settings
    )
    return result


def outputs(text, values, count=1, case=None, **settings):
    """What a program of `compute` leaves in %out."""
    result = run(text, storage(0, values), storage(1, [0] * count), case=case, **settings)
    assert result, result.undefined or result.runaway
    return result.args[1]


def marked_line(text):
    (number,) = (number for number, line in enumerate(text.split("\n"), 1) if line.endswith("<--"))
    return f"a.nir:{number}:"


def check(a, b=None, **settings):
    """Without the prover, unless it is asked for, so that the search must find a difference by itself."""
    return nirsat.check(
        nirsat.parse(a, "a.nir"), b and nirsat.parse(b, "b.nir"), **{"inputs": 40, "effort": 0, **settings}
    )


def lowered(text, **settings):
    return str(nirsat.lower(nirsat.parse(text, "a.nir"), **settings))


def changed(text, old, new):
    assert old in text
    return text.replace(old, new, 1)

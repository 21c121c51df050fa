"""Shaders from a line or two of GLSL."""

import nirsat

HEADERS = {
    "comp": "layout(local_size_x=64, local_size_y=4) in;",
    "vert": "",
    "frag": "layout(binding=1) uniform sampler2D t; layout(location=0) in vec2 uv;",
}
SOURCE = """#version 460
#extension GL_KHR_shader_subgroup_vote : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
{header}
layout(binding=0) buffer B {{
    uint x, y, z, o; int i, j; float a, b, c, f; uint64_t w; uvec4 q; float r[24]; uint v[];
}};
uint hash(uint h) {{ h ^= h >> 16; h *= 0x7feb352du; h ^= h >> 15; h *= 0x846ca68bu; return h ^ (h >> 16); }}
void main() {{ {body} }}
"""


def compiled(folder, body, stage="comp"):
    path = folder / f"{len(list(folder.iterdir()))}.{stage}"
    path.write_text(SOURCE.format(header=HEADERS[stage], body=body))
    return nirsat.read(path)

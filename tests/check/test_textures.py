"""`check` gives one texel to all ways of writing one lookup, and tells other lookups apart."""

import pytest
from support import ROOT

from nirsat._setup import Setup
from nirsat.engine.check.refinement import check_refinement
from nirsat.engine.read.inputs import Input

PROGRAM = (
    (ROOT / "rules/programs/sampling.nir")
    .read_text()
    .replace("    32 %w =", "    32 %z = mov %at.z\n    32 %w =")
    .replace("%xy (coord), %w (projector), 2D", "%xy (coord), %w (projector), %z (comparator), 1D")
)
PROJECTED = "tex(coord=c: 32x2, projector=q, comparator=r, ...)"
GATHER = 'tg4(coord=c: 32x3, offset=o: 32, sampler_dim="2D", ...)'
BIASED = "txb(coord=c: 32x2, bias=b: 32, ...)"
ASKED = 'lod(..., coord=c, dest_type="float32").y'
SAME = "txb(coord=c, bias=b, ...)"


def shifted(x, y):
    return (
        '{ let size = txs(..., lod=0, dest_type="int32"): 32x3;'
        f" let at = fadd([c.x, c.y], fmul(i2f32(o), frcp(i2f32([size.{x}, size.{y}]))));"
        " tg4(coord=[at.x, at.y, c.z], ...) }"
    )


# Each rule, with its verdict and some words of the report.
RULES = {
    "divided": (
        f"{PROJECTED} => tex(coord=fdiv(c, [q, 1.0]), comparator=fdiv(r, q), ...)",
        "yes",
        "no difference",
    ),
    "reciprocal": (
        f"{PROJECTED} => tex(coord=[fmul(c.x, frcp(q)), c.y], comparator=fdiv(r, q), ...)",
        "yes",
        "rounding",
    ),
    "offset": (f"{GATHER} => {shifted('x', 'y')}", "yes", "rounding"),
    "asked": (f"{BIASED} => txl(coord=c, lod=fadd({ASKED}, b), ...)", "yes", "no anisotropy"),
    "whole_comparator": (f"{PROJECTED} => tex(coord=fdiv(c, [q, 1.0]), comparator=r, ...)", "no", "output"),
    "divided_layer": (
        f"{PROJECTED} => tex(coord=fdiv(c, [q, q]), comparator=fdiv(r, q), ...)",
        "no",
        "output",
    ),
    "wrong_size": (f"{GATHER} => {shifted('y', 'x')}", "no", "output"),
    "dropped_bias": (f"{BIASED} => txl(coord=c, lod={ASKED}, ...)", "no", "output"),
    "shifted_layer": (
        "txf(coord=c, offset=o, ...) => txf(coord=iadd(c, [o.x, o.y, o.y]), ...)",
        "no",
        "output",
    ),
    "branch": (f"{BIASED} => if flt(c.x, 0.5) {{ {SAME} }} else {{ {SAME} }}", "no", "may part a quad"),
}


@pytest.fixture(scope="module")
def setup(tmp_path_factory):
    file = tmp_path_factory.mktemp("rules") / "mine.rules"
    file.write_text("\n".join(f"lower once {name}: {rule}" for name, (rule, _, _) in RULES.items()))
    return Setup(rules=file)


@pytest.mark.parametrize("name", RULES)
def test_a_lowering_gets_its_verdict(setup, name):
    source, (_, verdict, words) = setup.read(Input("a.nir", PROGRAM.encode())), RULES[name]
    lowering = setup.lowerer.without(*RULES.keys() - {name}).lower(source)
    assert name in lowering.fired
    report = check_refinement(source, lowering.program, setup.library, inputs=20)
    assert (report.verdict, words in str(report)) == (verdict, True), report
    assert bool(report.notes) == (verdict == "yes" and name != "divided")


SIZE = """
shader: MESA_SHADER_COMPUTE
workgroup_size: 1, 1, 1
decl_var uniform INTERP_MODE_NONE none sampler2D photo (~0, 0, 0)
impl main {
    32 %zero = load_const (0x0)
    32 %photo = deref_var &photo (uniform sampler2D)
    32x2 %size = (int32)txs %photo (texture_deref), %zero (lod), 2D
    32x2 %kept = OPERATION %size
    @store_ssbo (%kept, %zero, %zero) (wrmask=xy, align_mul=4)
}
"""


@pytest.mark.parametrize(("operation", "verdict"), [("iabs", "yes"), ("ineg", "no")])
def test_a_size_is_never_negative(setup, operation, verdict):
    a, b = (
        setup.read(Input("a.nir", SIZE.replace("OPERATION", each).encode())) for each in ("mov", operation)
    )
    assert check_refinement(a, b, setup.library, inputs=20).verdict == verdict

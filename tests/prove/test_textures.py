"""Rules about texture instructions: what is proved, what only holds with a caveat, and what is refuted."""

import pytest

from nirsat import NirsatError

FLAT = 'sampler_dim="2D", ...'
SIZE = 'i2f32(txs(..., lod=0, dest_type="int32"): 32x2)'
PROJECTED = f"txl(coord=c: 32x2, projector=q, comparator=none, {FLAT})"
PLAIN = f"coord=c: 32x2, projector=none, {FLAT}"
ASKED = 'lod(..., coord=c, dest_type="float32").y'
DERIVED = "txd(coord=c, ddx=ddx(c), ddy=ddy(c), ...)"
HAS_QUADS = " where shader.derivatives"


def file_of(rules):
    return "\n".join(f"lower r{k}: {rule}" for k, rule in enumerate(rules))


def either_way(sample):
    return f"if flt(c.x, 0.0) {{ {sample} }} else {{ {sample} }}"


RIGHT = [
    f"{PROJECTED} => txl(coord=fdiv(c, [q, q]), ...)",
    f"tex({PLAIN}) => {DERIVED}{HAS_QUADS}",
    "txl(coord=c: 32x2, ...) => " + either_way("txl(coord=c, ...)"),
    'tex(...) => txl(lod=0.0, ...) where shader.stage == "VERTEX"',
    "txf(lod=none, ...) => txf(lod=0, ...)",
    'txl(coord=f2f32(h: 16), sampler_dim="2D", ...) => txl(coord=h, ...)',
    's @ txs(lod=l: 32, sampler_dim="3D", ...)'
    " => imax(ushr(txs(lod=0, ...): s, [l, l, l]), imin(txs(lod=0, ...): s, 1)) for 32",
    "txl(texture_deref=d, texture_offset=none, texture_handle=none, ...)"
    " => txl(texture_offset=flat_index(d), texture=d.var.binding, ...)",
]


def test_a_right_rule_is_proved(prove):
    assert [str(proof) for proof in prove(file_of(RIGHT)) if proof.status != "proved"] == []


NEARLY_RIGHT = [
    (f"{PROJECTED} => txl(coord=fmul(c, [frcp(q), frcp(q)]), ...)", "up to float rounding"),
    (
        f"tg4(coord=c: 32x2, offset=o: 32, {FLAT}) => tg4(coord=ffma(i2f32(o), frcp({SIZE}), c), ...)",
        "up to float rounding",
    ),
    (f"tex({PLAIN}) => txl(coord=c, lod={ASKED}, ...){HAS_QUADS}", "no anisotropic filter"),
]


def test_a_rule_that_is_nearly_right_is_not_called_proved(prove):
    for proof, (_, caveat) in zip(
        prove(file_of(rule for rule, _ in NEARLY_RIGHT)), NEARLY_RIGHT, strict=True
    ):
        assert (proof.status, caveat in proof.reason) == ("tested", True), proof


WRONG = [
    (
        f"tex(coord=c: 32x2, projector=q, {FLAT}) => tex(coord=fdiv(c, [q, q]), ...)",
        "the comparison value",
    ),
    (f"{PROJECTED.replace('32x2', '32x3')} => txl(coord=fdiv(c, [q, q, q]), ...)", "the layer"),
    (f"{PROJECTED} => txl(coord=fmul(c, [q, q]), ...)", "the position"),
    (
        f"tg4(coord=c: 32x2, offset=o: 32, {FLAT})"
        f" => tg4(coord=fadd(c, fdiv(i2f32(o), {SIZE.replace('lod=0', 'lod=1')})), ...)",
        "the position",
    ),
    (
        f"txl(offset=o: 32, {PLAIN}) => txl(coord=fadd(c, fdiv(i2f32(o), {SIZE})), ...)",
        "the offset, which counts texels of each level",
    ),
    (f"txl(lod=l, {PLAIN}) => txl(coord=fdiv(fmul(c, [l, l]), [l, l]), lod=l, ...)", "the position"),
    ("txb(bias=b, ...) => tex(...)", "the level"),
    (f"txb({PLAIN}) => txl(coord=c, lod={ASKED}, ...){HAS_QUADS}", "the level"),
    ("txd(min_lod=m, ...) => txd(...)", "the level"),
    ('tex(...) => txl(lod=0.0, ...) where shader.stage != "FRAGMENT"', "the level"),
    (
        'tex(coord=c: 32x2, offset=o: 32, projector=none, sampler_dim="Rect", ...)'
        " => tex(coord=fadd(c, i2f32(o)), ...)",
        "the level",
    ),
    (
        "tex(coord=c: 32x2, ...) => " + either_way("tex(coord=c, ...)"),
        "runs tex where the rest of its quad",
    ),
    (f"tex({PLAIN}) => {either_way(DERIVED)}{HAS_QUADS}", "runs ddx where the rest of its quad"),
    (
        "txl(texture_non_uniform=1, ...) => txl(texture_non_uniform=0, ...)",
        "texture_non_uniform is not kept",
    ),
    (
        "txl(texture_deref=deref_array(a, i), ...) => txl(texture_deref=a[iadd(i, 1)], ...)",
        "another texture",
    ),
    ('txl(sampler_dim="3D", ...) => txl(sampler_dim="Cube", ...)', "another sampler_dim"),
    ("tex(...) => txl(...)", "needs the operand lod"),
    ("tg4(...) => tg4(gather_component=0, ...)", "gather_component"),
    ("txf(offset=o, ...) => txf(...)", "the position"),
    ("txl(...) => 0", "different results"),
]


def test_a_wrong_rule_is_refuted(prove):
    for proof, (_, reason) in zip(prove(file_of(rule for rule, _ in WRONG)), WRONG, strict=True):
        assert (proof.status, reason in proof.reason) == ("refuted", True), proof


UP_TO_THE_DEVICE = [
    f"txl({PLAIN}) => tg4(coord=c, ...)",
    f"txd(ddx=x, {PLAIN}) => txl(coord=c, lod=flog2(fmul(x, {SIZE}).x), ...)",
]


def test_a_rule_that_depends_on_how_a_device_filters_is_unchecked(prove):
    assert {proof.status for proof in prove(file_of(UP_TO_THE_DEVICE))} == {"unchecked"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rule r: tg4(a, ...) => a", "go by name"),
        ("rule r: txl(...) => txl(1.0, ...)", "go by name"),
        ("rule r: tex(bias=b, ...) => tex(...)", "unknown operand or index of tex: 'bias'"),
        ("rule r: fneg(tex(...)) => 0", "only be a pattern's root"),
        ("rule r: tex(...) => txl(lod=1, ...)", "takes a float"),
        ("rule r: tex(coord=c, ...) => tex(coord=c, texture_deref=c, ...)", "must be a deref"),
        ('rule r: tex(sampler_dim="2d", ...) => tex(...)', "did you mean '2D'"),
        ("rule r: iand(a, no_operand()) => a", "the engine's own"),
        (
            "intrinsic mine(c: 32x2) -> 32x4 reads = tex(coord=c)",
            "a meaning cannot use the texture operation",
        ),
    ],
)
def test_a_misuse_is_refused_by_name(prove, text, message):
    with pytest.raises(NirsatError, match=message):
        prove(text)

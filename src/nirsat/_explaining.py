"""Looking into a lowering: what there is, what a rule did, and where each instruction came from."""

from __future__ import annotations

from typing import TYPE_CHECKING, Unpack

from nirsat._setup import Settings, Setup
from nirsat._shader import Shader, ShaderLike, prepare
from nirsat.engine.ir.program import Program
from nirsat.engine.support.collector import collecting_rarely

if TYPE_CHECKING:
    from nirsat.engine.explain.catalogue import Entry
    from nirsat.engine.explain.history import History
    from nirsat.engine.explain.statistics import RoundStatistics
    from nirsat.engine.explain.why import Why

DEFAULT_SITES = 8


class Trace:
    """A lowering, watched. `str()` gives the result as NIR text, with each instruction's source line and
    rules. A notebook shows the graph of the last statement."""

    def __init__(self, setup: Setup, source: Program) -> None:
        self._setup, self._source = setup, source
        self._histories: dict[tuple[bool, bool], History] = {}

    @property
    def shader(self) -> Shader:
        """The result, with the comments."""
        return Shader(self._history(thorough=False).explained(), self._setup, None)

    @property
    def stats(self) -> list[RoundStatistics]:
        from nirsat.engine.explain.statistics import statistics

        return [statistics(graph) for graph in self._history(thorough=False).graphs]

    def why(self, rule: str, *, line: int | None = None, limit: int | None = DEFAULT_SITES) -> list[Why]:
        """A report for the rule, or for each of a rule set or a glob. `limit` bounds a report's sites."""
        from nirsat.engine.explain.why import rules_named, why

        rules = rules_named(rule, self._setup.library)
        groups = any(found.is_group for found in rules)
        return [why(found, self._history(thorough=True, groups=groups), line, limit) for found in rules]

    def egg(self) -> str:
        """An egglog program that does what this lowering did."""
        from nirsat.engine.explain.transcript import egglog_program

        return egglog_program(self._setup.lowerer, self._source)

    def svg(self, at: str | int | None = None, round: str | None = None) -> str:
        """The graph below a value of the source, such as "%5", or below what stands on a line."""
        from nirsat.engine.explain.picture import draw

        return _Picture(draw(self._history(thorough=True), None if at is None else str(at), round))

    def __str__(self) -> str:
        return str(self.shader)

    def _repr_svg_(self) -> str:
        return str(self.svg())

    @collecting_rarely()
    def _history(self, *, thorough: bool, groups: bool = True) -> History:
        from nirsat.engine.explain.history import History

        if (key := (thorough, groups)) not in self._histories:
            self._histories[key] = History(
                self._setup.lowerer, self._source, thorough=thorough, groups=groups
            )
        return self._histories[key]


class _Picture(str):
    def _repr_svg_(self) -> str:
        return str(self)


@collecting_rarely()
def trace(shader: ShaderLike, /, **settings: Unpack[Settings]) -> Trace:
    """Lowers a shader as `lower` does, and keeps the graphs."""
    return Trace(*prepare(shader, settings))


def catalogue(topic: str, /, *names: str, **settings: Unpack[Settings]) -> list[Entry]:
    """The rules, passes, targets, formats, ops or parameters that there are. `names` are globs."""
    from nirsat.engine.explain.catalogue import catalogue

    return catalogue(topic, Setup(**settings).lowerer, names)

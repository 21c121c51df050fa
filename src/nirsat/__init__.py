"""Lower GPU shader IR with proved rewrite rules. docs/python.md describes this, the whole public API.

A name's module is imported when the name is first used, so that a command loads only what it needs, and can
handle Ctrl-C while it does. Each function imports what is slow to import (NumPy, z3) only when it is called.
"""

import importlib

TYPE_CHECKING = False  # even `typing` takes too long to import here

if TYPE_CHECKING:
    from nirsat._authoring import new_target as new_target
    from nirsat._authoring import run_examples as run_examples
    from nirsat._checking import check as check
    from nirsat._describing import info as info
    from nirsat._explaining import Trace as Trace
    from nirsat._explaining import catalogue as catalogue
    from nirsat._explaining import trace as trace
    from nirsat._exploring import environment as environment
    from nirsat._exploring import explore as explore
    from nirsat._fuzzing import fuzz as fuzz
    from nirsat._linking import check_link as check_link
    from nirsat._log_checks import check_log as check_log
    from nirsat._mesa import export_rules as export_rules
    from nirsat._mesa import import_patterns as import_patterns
    from nirsat._proving import prove as prove
    from nirsat._reducing import Reduction as Reduction
    from nirsat._reducing import reduce as reduce
    from nirsat._running import Run as Run
    from nirsat._running import run as run
    from nirsat._shader import Shader as Shader
    from nirsat._shader import lower as lower
    from nirsat._shader import parse as parse
    from nirsat._shader import read as read
    from nirsat._tool_checks import check_against as check_against
    from nirsat.engine.check.comparisons import Step as Step
    from nirsat.engine.check.comparisons import ToolRun as ToolRun
    from nirsat.engine.check.report import Report as Report
    from nirsat.engine.explore.rows import Row as Row
    from nirsat.engine.fuzz.report import Fuzzed as Fuzzed
    from nirsat.engine.link.info import Info as Info
    from nirsat.engine.mesa.report import Translation as Translation
    from nirsat.engine.prove.report import Proof as Proof
    from nirsat.engine.support.errors import NirsatError as NirsatError
    from nirsat.engine.support.errors import WrongRule as WrongRule
else:
    _EXPORTS = {
        "_authoring": ["new_target", "run_examples"],
        "_checking": ["check"],
        "_describing": ["info"],
        "_explaining": ["Trace", "catalogue", "trace"],
        "_exploring": ["environment", "explore"],
        "_fuzzing": ["fuzz"],
        "_linking": ["check_link"],
        "_log_checks": ["check_log"],
        "_mesa": ["export_rules", "import_patterns"],
        "_proving": ["prove"],
        "_reducing": ["Reduction", "reduce"],
        "_running": ["Run", "run"],
        "_shader": ["Shader", "lower", "parse", "read"],
        "_tool_checks": ["check_against"],
        "engine.check.comparisons": ["Step", "ToolRun"],
        "engine.check.report": ["Report"],
        "engine.support.errors": ["NirsatError", "WrongRule"],
        "engine.explore.rows": ["Row"],
        "engine.fuzz.report": ["Fuzzed"],
        "engine.link.info": ["Info"],
        "engine.mesa.report": ["Translation"],
        "engine.prove.report": ["Proof"],
    }
    __all__ = sorted(name for names in _EXPORTS.values() for name in names)

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(importlib.import_module(f"nirsat.{module}"), name)
        raise AttributeError(f"module 'nirsat' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return sorted([*globals(), *__all__])

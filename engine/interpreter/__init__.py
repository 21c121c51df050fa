"""Runs programs, in deref form or lowered. It runs no rewrite rule.

outcome = Interpreter(program, library).run(read_cases(path)[0])
outcome.stop, outcome.misses(), outcome.instructions
"""

from nirsat.engine.cases.case import Argument, Case
from nirsat.engine.cases.case_files import read_cases
from nirsat.engine.interpreter.dispatch import Interpreter
from nirsat.engine.interpreter.outcome import Outcome

__all__ = ["Argument", "Case", "Interpreter", "Outcome", "read_cases"]

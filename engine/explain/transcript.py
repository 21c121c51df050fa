"""`--emit egg`: everything that egglog is told during a lowering, as a program that stands alone."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from nirsat.engine.egraph import schema
from nirsat.engine.egraph.backend import Egglog, Part, Progress
from nirsat.engine.egraph.candidates import Candidate
from nirsat.engine.egraph.rulebook import Rulebook
from nirsat.engine.egraph.saturate import Saturator
from nirsat.engine.explain.wording import line_of
from nirsat.engine.ir.program import Program
from nirsat.engine.lower.pipeline import Lowerer
from nirsat.engine.lower.rounds import Round

_HEADER = """\
; The lowering of {file}, as nirsat ran it. Each graph stands between (push) and (pop).
;
; A value is (nir.OP bits components operands.. indices..), a deref (nir.OP operands.. indices..) and a
; statement (nir.OP site bits components operands.. indices..). Each ends with those widths and counts of its
; operands that do not follow from its own. Instruction N enters as a row of an In table, and is (Value N),
; (Deref N) or (Statement N) from then on. Names are numbers, spelt out in comments.
; nirsat extracts by itself; the checks say which operation it chose for each statement.
"""


def _comment(text: str) -> str:
    return "; " + "".join(c if c.isprintable() else " " for c in text)


class _Writing(Egglog):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []

    def execute(self, commands: Iterable[str]) -> None:
        commands = list(commands)
        self.lines += map(_spelt_out, commands)
        super().execute(commands)

    def clear(self, part: Part) -> None:
        with self._quietly():  # the program has (pop) in its place
            super().clear(part)

    def insert(self, relations: Mapping[str, list[tuple[int, ...]]]) -> None:
        self.lines.append("(push)")
        for relation, rows in relations.items():
            self.lines += (
                _spelt_out(schema.add_row(f"{relation} {' '.join(str(int(cell)) for cell in row)}"))
                for row in rows
            )
        with self._quietly():
            super().insert(relations)

    def run(self, ruleset: str, iterations: int) -> Progress:
        self.lines.append(f"(run {ruleset} {iterations})")
        return super().run(ruleset, iterations)

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        written = len(self.lines)
        yield
        del self.lines[written:]


def _spelt_out(command: str) -> str:
    names = [schema.decode(int(number)) for number in dict.fromkeys(re.findall(r"\b\d{12}\b", command))]
    known = [name or '""' for name in names if isinstance(name, str)]
    return f"{command} {_comment(', '.join(known))}" if known else command


class _Commented(Rulebook):
    def _compile(self, candidate: Candidate, spend: bool) -> str:
        assert isinstance(self.egglog, _Writing)
        rule = candidate.rule
        self.egglog.lines.append(_comment(f"{rule.kind} {rule.name} ({line_of(rule.place)})"))
        return super()._compile(candidate, spend)


class _Scribe(Saturator):
    backend, rulebook = _Writing, _Commented

    @property
    def lines(self) -> list[str]:
        assert isinstance(self.book.egglog, _Writing)
        return self.book.egglog.lines


def egglog_program(lowerer: Lowerer, source: Program) -> str:
    scribe, lowerer = _Scribe(lowerer.library), copy.copy(lowerer)
    lowerer.saturator = scribe

    def close(round_: Round) -> None:
        checks = []
        for number, eclass in sorted(round_.snapshot.statements.items()):
            node = round_.choice.node[eclass]
            assert node is not None
            operands = [f"operand{k}" for k in range(len(node.children))]
            if node.op in lowerer.library.ops:
                term = ["nir." + node.op, "site", node.bits, node.components, *operands, *node.indices]
                term += (f"size{k}" for k in range(len(lowerer.library.ops[node.op].open_sizes)))
            else:
                term = [node.op, "site", *operands]
            checks.append(f"(check (= (Statement {number}) ({' '.join(map(str, term))})))")
        ending = _comment(f"the end of round {round_.name}")
        scribe.lines.extend([*checks, "(print-size)", f"(pop) {ending}", ""])

    lowerer.lower(source, close)
    return "\n".join([_HEADER.format(file=_comment(source.source.name)[2:]), *scribe.lines]).rstrip() + "\n"

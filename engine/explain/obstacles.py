"""What keeps a rule from firing other than its own pattern and guards."""

from __future__ import annotations

import difflib
from collections.abc import Iterator

from nirsat.engine.egraph.contents import op_name
from nirsat.engine.explain.graph import Graph
from nirsat.engine.explain.history import History
from nirsat.engine.explain.misses import Miss, Misses
from nirsat.engine.groups.outlines import outlines_of
from nirsat.engine.groups.rows import WINDOW
from nirsat.engine.ir.freedoms import RELAXED
from nirsat.engine.ir.ops import STAND_INS
from nirsat.engine.ir.textures import hidden_from_rules
from nirsat.engine.language.declarations import Rule
from nirsat.engine.language.unparse import unparse
from nirsat.engine.support.errors import NirsatError


def held_back(miss: Miss, rule: Rule, graph: Graph, history: History) -> str:
    """Why a rule did not fire although it matches and its guards hold."""
    round_ = graph.round
    if rule.kind == "fact":
        return f"the pattern and guards hold, but what it needs of {rule.analysis} is not known of an operand"
    if rule.assumes and history.lowerer.options.floats != RELAXED:
        return "all guards hold, but the rule assumes something, and that needs --floats relaxed"
    if rule.assumes and rule not in graph.recording.rules:
        return f"all guards hold, but a rule that assumes something does not run in round {round_.name}"
    if rule not in graph.recording.rules:
        later = any(rule in other.recording.rules for other in history.graphs)
        hint = "; where it runs, this is gone. Declare it with 'lower' to run it here" if later else ""
        return f"all guards hold, but the rule does not run in round {round_.name}{hint}"
    for firing in graph.recording.firings:
        if firing.root is miss.root and rule.name in graph.overruled_by(firing):
            return f"all guards hold, but your lower rule {firing.rule.name} matches this too, and wins"
    if round_.saturation.stopped != "saturated":
        return f"all guards hold, but the round reached its limit of {round_.saturation.stopped} first"
    if rule in history.lowerer.schedule.tidy:
        return "all guards hold, but here the rule only tidies up after lowering rules"
    if rule.once and rule.name in graph.origins[miss.root].rules:
        return "all guards hold, but the rule is 'once' and made this itself"
    if rule.name in {r.name for stage in history.lowerer.schedule.early for r in stage}:
        return "all guards hold in the end, but the rule's set had run by then"
    return "all guards hold, but a number is past a limit: an index, or an array too long to unroll"


def remarks(rule: Rule, history: History) -> Iterator[str]:
    """On the lowering as a whole: it failed, left the rule out or was cut short."""
    lowerer = history.lowerer
    if isinstance(history.outcome, NirsatError):
        yield f"The lowering failed: {history.outcome}"
    if rule.kind == "fact":
        return
    if rule not in lowerer.schedule.sets.get(rule.ruleset, ()):
        yield "The rule is dropped, by --without or by the target."
    elif rule in lowerer.schedule.withheld and lowerer.options.passes is None:
        yield "The rule does not run: it might undo a 'lower' rule of yours about such accesses."
    elif not any(rule in graph.recording.rules for graph in history.graphs):
        if rule.assumes and lowerer.options.floats != RELAXED:
            yield "The rule does not run: it assumes something of floats, and --floats relaxed is not given."
        elif lowerer.options.passes is not None:
            yield f"The rule does not run: --passes does not name its set, {rule.ruleset}."
        elif rule in lowerer.schedule.branches and lowerer.options.optimise:
            return
        elif rule not in (*lowerer.schedule.optimise, *lowerer.schedule.branches, *lowerer.schedule.relax):
            yield f"The rule does not run: target {lowerer.target.name} does not use the set {rule.ruleset}."
        elif not lowerer.options.optimise:
            yield "The rule does not run: it only optimises, and -O0 is given. A 'lower' rule would run."
        else:
            yield "The rule does not run: it only optimises, and the lowering did not get that far."
    for graph in history.graphs:
        if rule in graph.recording.rules and graph.round.saturation.stopped != "saturated":
            limit = graph.round.saturation.stopped
            yield f"Round {graph.round.name} stopped at its limit of {limit}; counts may be low."


def absent(rule: Rule, history: History, line: int | None) -> str:
    """For a pattern whose root is nowhere in the graphs."""
    if rule.is_about_branches:
        return (
            f"{f'Line {line}' if line else 'The program'} has no branch of this form. A pattern sees one whose "
            "arms hold only pure values, or else one statement each, which gives all that the branch merges."
        )
    graphs, library = history.graphs, history.lowerer.library
    if rule.is_group:
        wanted = [" and then ".join(outline.ops) for outline in outlines_of(rule, library)]
        where = f"Line {line} ends no" if line else "While the rule runs, the program has no"
        return f"{where} {wanted[0]} within {WINDOW} statements, in one arm of a branch or outside all."
    wanted = sorted({op for graph in graphs for op in Misses(rule, graph, library).root_ops})
    loaded = (instr for graph in graphs for instr in graph.loaded.instrs)
    instrs = [instr for instr in loaded if line in (None, history.origin(instr).line)]
    for instr in instrs:
        if op_name(instr) in wanted:
            op = library.ops[op_name(instr)]
            extra = [name for name in instr.indices if name not in op.indices] or sorted(
                instr.flags & {"sat"}
            )
            cause = f"rules cannot carry its {extra[0]}" if extra else "an index is too large"
            cause = (op.optional and hidden_from_rules(instr, op)) or cause
            return (
                f"Line {history.origin(instr).line} has a {instr.op}, but it stays out of the graph: {cause}."
            )

    ops = set(map(op_name, instrs))
    for graph in graphs:
        ops |= {node.op for node, origin in graph.origins.items() if line in (None, origin.line)}
    present = sorted(op for op in ops if op.islower() and op not in ("load_const", *STAND_INS))
    near = present if line else difflib.get_close_matches("".join(wanted[:1]), present, n=4, cutoff=0.5)
    where = f"Line {line}" if line else "The program"
    needs = " or ".join(wanted) or unparse(rule.subject, rule.context)
    hint = f" It has {', '.join(near)}." if near else ""
    return f"{where} has no {needs}, before or after lowering.{hint}"

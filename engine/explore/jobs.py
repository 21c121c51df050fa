"""Divides an experiment into jobs, and carries them out with workers."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue

from nirsat.engine.check.report import Rigour
from nirsat.engine.explore.bench import Lost, Verdict, on_bench
from nirsat.engine.explore.experiment import SATURATE, Experiment, Method, Order, Setting
from nirsat.engine.explore.lab import Measurement, Step
from nirsat.engine.explore.rows import Key, Row, as_text, matches_of, run_of, setting_of
from nirsat.engine.explore.search import beam_search, beam_width, listed_orders, most_searched
from nirsat.engine.support.errors import NirsatError
from nirsat.engine.support.workers import Worker, pool

_START_SECONDS = 120  # for starting a process and reading the rules, whatever the limit on steps
_LEAST_SHARE = 60  # orders; fewer would not repay starting another process
_USUALLY_LEFT_OUT = {"rules": 30, "sets": 6}
_LONGEST_NOTE = 1000


@dataclass(frozen=True)
class Job:
    setting: Setting
    method: Method
    sets: Mapping[str, str]  # each rule's
    orders: tuple[Order, ...]
    leads: bool  # of a setting's jobs, one does all that is not in `orders`
    known: tuple[Row, ...]  # from an earlier attempt
    timeout: float


def key_of(setting: Setting) -> Key:
    options = setting.options
    program, target = as_text(setting.subject.name), as_text(setting.target.name)
    return Key(program, target, setting.formats, options.extractor, options.node_budget)


def make_jobs(experiment: Experiment, known: Iterable[Row], workers: int, timeout: float) -> list[Job]:
    """Only one process can share work, so a program's orders are split only to use idle workers."""
    method, rows = experiment.method, defaultdict[Key, list[Row]](list)
    for row in known:
        rows[setting_of(row)].append(row)
    orders = listed_orders(method)
    named = set(method.orders)
    orders = [order for order in orders if order not in named]
    parts = max(1, min(workers // len(experiment.settings), len(orders) // _LEAST_SHARE))
    size = math.ceil(len(orders) / parts)
    shares = [tuple(orders[k * size : (k + 1) * size]) for k in range(parts)]
    jobs = []
    for setting in experiment.settings:
        sets, earlier = experiment.sets[setting.target.name], tuple(rows[key_of(setting)])
        jobs += [
            Job(setting, method, sets, share, k == 0, earlier, timeout) for k, share in enumerate(shares)
        ]
    return jobs


def expected_rows(experiment: Experiment) -> int:
    """Only a guess where rules are left out or a search decides."""
    method = experiment.method
    orders = len({*listed_orders(method), *method.orders}) + most_searched(method)
    return len(experiment.settings) * (1 + orders + sum(_USUALLY_LEFT_OUT[x] for x in method.leave_out))


def run_locally(jobs: Sequence[Job], count: int) -> Generator[Row]:
    events, left = SimpleQueue[Row | Future[None]](), len(jobs)
    with pool(min(count, left)) as submit:
        for job in jobs:
            submit(partial(carry_out, job, emit=events.put)).add_done_callback(events.put)
        while left:
            if isinstance(event := events.get(), Future):
                event.result()
                left -= 1
            else:
                yield event


def carry_out(job: Job, worker: Worker, emit: Callable[[Row], None]) -> None:
    """Emits each row that is not known yet."""
    runs, method = _Runs(job, worker, emit), job.method
    if job.leads:
        baseline = runs.row(None)
        # Leaving out a rule that never matched would change nothing.
        rules = [name for name in matches_of(baseline) if name in job.sets]
        names = {"rules": rules, "sets": sorted({job.sets[name] for name in rules})}
        for name in (name for kind in method.leave_out for name in names[kind]):
            runs.row(None, name)
        for order in method.orders:
            runs.row(order)
        if beam_width(method):
            beam_search(method, lambda order: _score(runs.row(order)))
    for order in job.orders:
        runs.row(order)


def _score(row: Row) -> float:
    return math.inf if row["cost"] is None or row["equivalent"] == "false" else row["cost"]


class _Runs:
    def __init__(self, job: Job, worker: Worker, emit: Callable[[Row], None]) -> None:
        self.job, self.worker, self.emit = job, worker, emit
        self.rows = {run_of(row): row for row in job.known}
        self.verdicts = {
            row["result"]: Verdict("true", row["executed"])
            for row in job.known
            if row["equivalent"] == "true"
        }
        self.hung: set[Step] = set()
        self.is_loaded = False
        self.unreadable: NirsatError | Lost | None = None

    def row(self, order: Order | None, left_out: str = "") -> Row:
        run = SATURATE if order is None else as_text(",".join(order)), as_text(left_out)
        if run not in self.rows:
            self.rows[run] = row = self._blank(run, order, left_out)
            try:
                self._fill(row, order, left_out)
            except NirsatError as error:
                row.update({"stopped": "refused", "note": error.message})
            except Lost as loss:
                row.update({"stopped": loss.stopped, "note": loss.cause})
                if loss.step:
                    self.hung.add(loss.step)
            row["note"] = as_text(" ".join(row["note"].split())[:_LONGEST_NOTE])
            self.emit(row)
        return self.rows[run]

    def _load(self) -> None:
        if self.unreadable:
            raise self.unreadable.with_traceback(None)
        if not (self.is_loaded and self.worker.process):
            self.is_loaded = False
            try:
                on_bench(self.worker, "load", self.job.setting, timeout=self.job.timeout + _START_SECONDS)
            except (NirsatError, Lost) as error:
                self.unreadable = None if isinstance(error, Lost) and error.stopped == "died" else error
                raise
            self.is_loaded = True

    def _fill(self, row: Row, order: Order | None, left_out: str) -> None:
        self._load()
        found: Measurement = on_bench(
            self.worker, "measure", order, left_out, timeout=self.job.timeout, hung=self.hung
        )
        effort, verdict = found.effort, self._verdict(order, found.digest)
        matches = [] if left_out else sorted(found.matches.items())
        row.update(
            {
                "instructions": found.instructions,
                "cost": found.cost,
                "executed": verdict.executed,
                "branches": found.branches,
                "nodes": effort.nodes,
                "seconds": round(effort.seconds, 5),
                "stopped": effort.stopped,
                "equivalent": verdict.equivalent,
                "result": found.digest,
                "matches": " ".join(f"{name}={count}" for name, count in matches),
                "note": "; ".join(filter(None, (verdict.reason, *effort.warnings))),
            }
        )

    def _verdict(self, order: Order | None, digest: str) -> Verdict:
        if digest not in self.verdicts:
            method, timeout = self.job.method, self.job.timeout
            try:
                verdict = on_bench(
                    self.worker,
                    "check",
                    order,
                    digest,
                    Rigour(method.inputs, method.seed, method.effort),
                    timeout=timeout,
                )
            except Lost as loss:
                if loss.stopped == "died":
                    raise
                verdict = Verdict(reason=f"the check took more than {timeout:g} s")
            self.verdicts[digest] = verdict
        return self.verdicts[digest]

    def _blank(self, run: tuple[str, str], order: Order | None, left_out: str) -> Row:
        program, target, formats, extract, budget = key_of(self.job.setting)
        return Row(
            program=program, order=run[0], instructions=None, cost=None, executed=None, branches=None,
            nodes=None, seconds=None, stopped="", equivalent="undecided", target=target, formats=formats,
            extract=extract, budget=budget, left_out=run[1], result="", matches="", note="",
            command=as_text(self.job.setting.command(order, left_out)),
        )  # fmt: skip

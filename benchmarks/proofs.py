"""Proves all rules that ship, and exits with 1 unless at least 95% are proved and the rest tested.

Verdicts come from the cache where it has them. Point NIRSAT_CACHE at an empty folder for a cold run.
"""

from __future__ import annotations

import resource
import sys
import time
from collections import Counter

import click

from nirsat._proving import Request

GOAL = 0.95
SLOW = 1  # seconds, past which a proved rule is listed too


def cpu_seconds(*who: int) -> float:
    return sum(usage.ru_utime + usage.ru_stime for usage in map(resource.getrusage, who))


@click.command(help=__doc__)
@click.option("-j", "--jobs", default=1)
@click.option("--skip", multiple=True, metavar="SET", help="Leave out this rule set.")
def main(jobs: int, skip: tuple[str, ...]) -> None:
    request = Request(without=frozenset(skip))
    counts, last = Counter[str](), time.process_time()
    for proof in request.proofs(request.tasks(), jobs):
        counts[proof.status] += 1
        took, last = time.process_time() - last, time.process_time()
        if proof.status != "proved" or took > SLOW:
            click.echo(f"{proof}{f' [{took:.1f} s]' * (took > SLOW)}")
    share = counts["proved"] / counts.total()
    click.echo(f"{counts.total()} rules: {', '.join(f'{n} {status}' for status, n in counts.most_common())}")
    click.echo(
        f"{share:.1%} proved, in {cpu_seconds(resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN):.0f} s of CPU"
    )
    sys.exit(share < GOAL or counts["proved"] + counts["tested"] < counts.total())


if __name__ == "__main__":
    main()

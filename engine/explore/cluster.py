"""Carries out jobs on a Dask cluster. A job holds its files, so the workers need no shared disk."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Generator, Sequence
from typing import Any

from nirsat.engine.explore.jobs import Job, carry_out
from nirsat.engine.explore.provenance import installation
from nirsat.engine.explore.rows import Row
from nirsat.engine.support.errors import NirsatError, missing_extra
from nirsat.engine.support.workers import Worker

_CONNECT_SECONDS = 15
_BATCH_SECONDS = 0.5
_threads = threading.local()


def run_on_cluster(
    address: str, jobs_for: Callable[[int], Sequence[Job]], warn: Callable[[str], None]
) -> Generator[Row, None, None]:
    """Dask runs a lost worker's jobs again elsewhere, so a row may come twice."""
    try:
        import distributed
    except ImportError:
        raise missing_extra("--cluster", "cluster") from None
    dask: Any = distributed
    try:
        client = dask.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise NirsatError(f"cannot reach a Dask scheduler at {address}: {error}") from None

    def threads() -> int:
        """Of all workers, once there is one."""
        if not client.nthreads():
            warn(f"the cluster at {address} has no workers; waiting for one")
            client.wait_for_workers(1)
        return sum(client.nthreads().values())

    with client:
        try:
            queue, ours = dask.Queue(client=client), installation()
            futures = [client.submit(_work, job, queue.name, ours, pure=False) for job in jobs_for(threads())]
            while futures:
                time.sleep(_BATCH_SECONDS / 2)
                ended = {future for future in futures if future.done()}
                for batch in queue.get(batch=True) if queue.qsize() else ():
                    yield from batch
                for future in ended:
                    future.result()
                futures = [future for future in futures if future not in ended]
                if futures:
                    threads()  # the last worker may have left
        except NirsatError:
            raise
        except Exception as error:  # whatever a remote machine raised
            message = f"the cluster at {address} failed ({type(error).__name__}: {error})"
            raise NirsatError(f"{message}; the same command resumes the experiment") from None


def _work(job: Job, queue_name: str, expected: dict[str, str]) -> None:
    import distributed

    dask: Any = distributed
    if installation() != expected:
        raise NirsatError(
            f"the worker {dask.get_worker().address} has another version of nirsat or its rules"
        )
    queue = dask.Queue(queue_name, client=dask.get_client())
    batch: list[Row] = []
    sent = 0.0

    def flush() -> None:
        nonlocal batch, sent
        if batch:
            queue.put(batch)
            batch, sent = [], time.monotonic()

    def emit(row: Row) -> None:
        batch.append(row)
        if time.monotonic() > sent + _BATCH_SECONDS:
            flush()

    if not hasattr(_threads, "worker"):
        _threads.worker = Worker()  # it keeps its compiled rules from job to job
    try:
        carry_out(job, _threads.worker, emit)
        flush()
    except BaseException:
        _threads.worker.release()
        raise

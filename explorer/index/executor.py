"""Maps a function over shards, on local threads or on a Dask cluster."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import partial
from typing import Any

from explorer.core.errors import InputError, import_optional_dependency
from explorer.core.progress import track_progress
from explorer.core.source import Source
from explorer.core.threads import map_in_threads

_CONNECT_SECONDS = 10
_RESPONSE_SECONDS = 60
_WORKER_SECONDS = 120
_POLL_SECONDS = 1
_RESUME_HINT = "Finished shards are cached, so repeating the command resumes indexing."

_logger = logging.getLogger("explorer")


def run_jobs[Job, Result](
    task: str,
    function: Callable[[Source, Job], Result],
    source: Source,
    jobs: Sequence[Job],
    scheduler_address: str | None,
    use_threads: bool = True,
) -> list[Result]:
    """Return `function(source, job)` for each of `jobs`, reporting progress as `task`.

    Without a `scheduler_address` the jobs run locally, in parallel if `use_threads` is True.
    """
    if not jobs:
        return []
    run_job = partial(function, source)
    if scheduler_address:
        results = _map_on_cluster(run_job, jobs, scheduler_address)
    else:
        results = map_in_threads(run_job, jobs) if use_threads else map(run_job, jobs)
    return list(track_progress(task, results, len(jobs)))


def _map_on_cluster[Job, Result](
    function: Callable[[Job], Result], jobs: Sequence[Job], scheduler_address: str
) -> Iterator[Result]:
    distributed = import_optional_dependency("distributed", "cluster")
    try:
        client = distributed.Client(
            scheduler_address, timeout=_CONNECT_SECONDS, set_as_default=False
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot connect to the Dask scheduler at {scheduler_address}: {error}"
        ) from error
    try:
        _wait_for_worker(client, scheduler_address)
        # A task rather than scattered data, so that it outlives the worker that holds it.
        function_future = client.submit(_Opaque, _Opaque(function), pure=False)
        futures = [
            client.submit(_run_job, function_future, _Opaque(job), pure=False) for job in jobs
        ]
        for future in futures:
            yield _wait_for_result(future, client, scheduler_address).content
    except distributed.KilledWorker as error:
        raise InputError(f"One shard repeatedly killed Dask workers: {error}") from error
    except (
        CancelledError,
        distributed.comm.CommClosedError,
        distributed.client.ClosedClientError,
    ) as error:
        raise _create_disconnect_error(scheduler_address) from error
    finally:
        with suppress(TimeoutError):
            client.close(timeout=_CONNECT_SECONDS)


def _wait_for_result(future: Any, client: Any, scheduler_address: str) -> _Opaque:
    """Return the result of `future`, checking meanwhile that the cluster can still produce it."""
    while True:
        try:
            # Transferring a finished result may take longer than one poll.
            return future.result(timeout=_RESPONSE_SECONDS if future.done() else _POLL_SECONDS)
        except TimeoutError:
            if future.status == "error":  # raised by the task itself
                raise future.exception() from None
        _wait_for_worker(client, scheduler_address)


def _wait_for_worker(client: Any, scheduler_address: str) -> None:
    """Return when the cluster has a worker; an adaptive cluster may be without one for a while."""
    if _count_workers(client, scheduler_address):
        return
    message = f"The Dask scheduler at {scheduler_address} has no workers"
    _logger.warning("%s; waiting up to %g s for one.", message, _WORKER_SECONDS)
    deadline = time.monotonic() + _WORKER_SECONDS
    while not _count_workers(client, scheduler_address):
        if time.monotonic() > deadline:
            raise InputError(f"{message} after {_WORKER_SECONDS:g} s. {_RESUME_HINT}")
        time.sleep(_POLL_SECONDS)


def _count_workers(client: Any, scheduler_address: str) -> int:
    if client.status != "running":
        raise _create_disconnect_error(scheduler_address)
    try:
        return len(client.nthreads(callback_timeout=_RESPONSE_SECONDS))
    except OSError as error:  # includes TimeoutError
        raise _create_disconnect_error(scheduler_address) from error


def _create_disconnect_error(scheduler_address: str) -> InputError:
    return InputError(
        f"The Dask scheduler at {scheduler_address} closed or stopped responding. {_RESUME_HINT}"
    )


class _Opaque:
    """A wrapper that prevents Dask from traversing dataclasses and lists for tasks."""

    def __init__(self, content: Any) -> None:
        self.content: Any = content.content if isinstance(content, _Opaque) else content


def _run_job(function: _Opaque, job: _Opaque) -> _Opaque:
    return _Opaque(function.content(job.content))

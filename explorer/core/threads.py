"""Thread-based parallelism. Compiled kernels and file reads release the GIL."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

WORKER_COUNT = min(os.process_cpu_count() or 1, 16)


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Yield `function(item)` in order. Each call has its own thread pool, so calls may nest."""
    pool = ThreadPoolExecutor(WORKER_COUNT, thread_name_prefix="explorer")
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)

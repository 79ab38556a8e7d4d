"""Threads over files and blocks. Kernels, BLAS and the FFT release the GIL, and each runs on one thread."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor


def ordered_map[Item, Outcome](
    function: Callable[[Item], Outcome], items: Iterable[Item], jobs: int
) -> Iterator[Outcome]:
    """Like `map`, on `jobs` threads, with at most `2 * jobs` items pending at a time."""
    if jobs <= 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(jobs)
    try:
        yield from pool.map(function, items, buffersize=2 * jobs)
    finally:
        pool.shutdown(cancel_futures=True)

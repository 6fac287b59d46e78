"""Keeps a few cores busy on a stream, in order and in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORKERS = min(4, os.cpu_count() or 1)


def ahead(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `map`. It pays when `work` releases the GIL, as Arrow, NumPy and compiled models do."""
    rest = iter(items)
    first = list(islice(rest, 2))
    if len(first) < 2:  # Starting a thread would take longer than a small table does.
        yield from map(work, first)
        return
    with ThreadPoolExecutor(_WORKERS) as pool:
        running: deque[Future[Result]] = deque()
        for item in chain(first, rest):
            running.append(pool.submit(work, item))
            if len(running) > _WORKERS:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

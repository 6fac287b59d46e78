"""Slow work announces itself here. The command line listens; the Python API stays silent."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

Advance = Callable[[float], None]
"""Adds an amount of finished work, in the units of the step's total."""
Listener = Callable[[str, float | None], AbstractContextManager[Advance]]


@contextmanager
def _silent(title: str, total: float | None) -> Iterator[Advance]:
    yield lambda amount: None


_listener: ContextVar[Listener] = ContextVar("listener", default=_silent)


def step(title: str, total: float | None = None) -> AbstractContextManager[Advance]:
    """Marks a piece of work. With a total, it can be shown as a bar."""
    return _listener.get()(title, total)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Sends the steps that start inside this block to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)

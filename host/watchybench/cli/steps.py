"""Shows `progress.step`s: spinners and bars on a terminal, and plain lines anywhere else."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from watchybench.cli import terminal
from watchybench.progress import Advance, Listener

if TYPE_CHECKING:
    from rich.progress import Progress

_WORTH_A_LINE_SECONDS = 0.1


def listener() -> Listener:
    return _Bars().step if terminal.err.is_interactive else _Lines().step


class _Lines:
    """Names each outermost step as it starts."""

    def __init__(self) -> None:
        self._depth = 0

    @contextmanager
    def step(self, title: str, total: float | None) -> Iterator[Advance]:
        if not self._depth:
            terminal.say(f"{title} ...")
        self._depth += 1
        try:
            yield lambda amount: None
        finally:
            self._depth -= 1


class _Bars:
    """Shows the running steps, and leaves a line with its time for each outermost one."""

    def __init__(self) -> None:
        self._bars: Progress | None = None

    @contextmanager
    def step(self, title: str, total: float | None) -> Iterator[Advance]:
        outermost = self._bars is None
        started = time.monotonic()
        with ExitStack() as stack:
            if self._bars is None:
                self._bars = stack.enter_context(_new_bars())
                stack.callback(setattr, self, "_bars", None)
            bars = self._bars
            task = bars.add_task(terminal.safe(title), total=total)
            stack.callback(bars.remove_task, task)
            yield lambda amount: bars.advance(task, amount)
        seconds = time.monotonic() - started
        if outermost and seconds >= _WORTH_A_LINE_SECONDS:
            terminal.say(f"✓ {title} ({seconds:.1f} s)", style="dim")


def _new_bars() -> "Progress":
    from rich import progress

    return progress.Progress(
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(bar_width=24),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(compact=True),
        console=terminal.err,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=8,
        speed_estimate_period=3600,
    )

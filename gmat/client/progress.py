"""Progress, on standard error: live where a person watches, and elsewhere as lines if it was asked for."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress, ProgressColumn

LINE_SECONDS = 10.0  # while there is news, lines come this far apart
QUIET_SECONDS = 0.5  # work that ends sooner is not counted aloud


def is_shown(progress: bool | None) -> bool:
    return bool(progress) or _is_live(progress)


def _is_live(progress: bool | None) -> bool:
    """The cheap checks come first, as every scoring call asks."""
    if progress is False or not ((sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules):
        return False
    from rich.console import Console

    console = Console(stderr=True)
    return console.is_interactive or console.is_jupyter


def _live(*columns: "ProgressColumn") -> "Progress":
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    caption = TextColumn("{task.description}", markup=False)
    return Progress(*columns, caption, console=Console(stderr=True), transient=True, redirect_stdout=False)


@contextmanager
def bar(progress: bool | None) -> Iterator[Callable[[float, str, str], None]]:
    """Call it with a fraction, a caption and a status. A new tenth or a new status gets a line at once."""
    if _is_live(progress):
        from rich.progress import BarColumn, TaskProgressColumn, TimeElapsedColumn

        with _live(BarColumn(), TaskProgressColumn(), TimeElapsedColumn()) as live:
            task = live.add_task("", total=1)
            yield lambda fraction, caption, _: live.update(task, completed=fraction, description=caption)
        return

    last_step, last_text, last_time = None, "", time.monotonic()

    def line(fraction: float, caption: str, status: str) -> None:
        nonlocal last_step, last_text, last_time
        step, text = (status, int(fraction * 10)), f"{fraction:4.0%} {caption}"
        is_due = text != last_text and time.monotonic() - last_time >= LINE_SECONDS
        if progress and (step != last_step or is_due):
            last_step, last_text, last_time = step, text, time.monotonic()
            print(text, file=sys.stderr, flush=True)

    yield line


@contextmanager
def counting(progress: bool | None) -> Iterator[Callable[[int], None]]:
    """Call it with the rows of each part once that is scored. Their total isn't known until the end."""
    done, last_time, live = 0, time.monotonic(), None

    def count(rows: int) -> None:
        nonlocal done, last_time, live
        done, waited = done + rows, time.monotonic() - last_time
        text = f"Scored {done:,} samples so far"
        if live is None and waited >= QUIET_SECONDS and _is_live(progress):
            from rich.progress import SpinnerColumn

            live = stack.enter_context(_live(SpinnerColumn()))
            live.add_task(text, total=None)
        if live is not None:
            live.update(live.task_ids[0], description=text)
        elif progress and waited >= LINE_SECONDS:
            last_time = time.monotonic()
            print(text, file=sys.stderr, flush=True)

    with ExitStack() as stack:
        yield count

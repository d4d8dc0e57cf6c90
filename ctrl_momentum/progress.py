"""Show how far a long job has come, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

#: Called with the work done and its total.
Progress = Callable[[int, int], None]
# Where there is no terminal, as in a notebook or a job's log, a line is written this often.
_SECONDS_BETWEEN_LINES = 5.0


@contextmanager
def progress_bar(label: str, lines: bool = False) -> Iterator[Progress | None]:
    """A function that moves a bar in a terminal. Elsewhere there is none, unless it is to write `lines`."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield _line_writer(label) if lines else None
        return
    from rich.console import Console
    from rich.progress import Progress as Bar

    with Bar(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _line_writer(label: str) -> Progress:
    due = time.monotonic() + _SECONDS_BETWEEN_LINES

    def write(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
            print(f"{label}: {done:,} of at most {total:,}", file=sys.stderr)

    return write

"""Diagnostics on standard error: log lines, progress bars and per-input failures."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock

from sepcli.errors import SepcliError, SkippedInputsError
from sepcli.runtime.atomic import get_public_name

log = logging.getLogger("sepcli")


class _LineHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        erase_bar = "\r\033[K" if sys.stderr.isatty() else ""
        sys.stderr.write(f"{erase_bar}sepcli: {level}{record.getMessage()}\n")


def start_logging() -> None:
    """Send the log of every sepcli module to standard error."""
    log.handlers = [_LineHandler()]
    log.setLevel(logging.INFO)


def describe_error(error: BaseException) -> str:
    """The one-line message for `error`."""
    if isinstance(error, MemoryError):
        return "out of memory; use fewer --jobs, a smaller model or --shard"
    if isinstance(error, OSError) and error.strerror:
        return f"{get_public_name(error.filename)}: {error.strerror}" if error.filename else error.strerror
    return str(error)


def format_names(names: list[str], limit: int = 3) -> str:
    """The first `limit` of `names`, and the count of the others."""
    return ", ".join(names[:limit]) + (f" and {len(names) - limit} more" if len(names) > limit else "")


@contextmanager
def track_progress(total: float | None, unit: str, label: str = "") -> Iterator[Callable[[float], object]]:
    """Yields a thread-safe `advance(amount)`. The bar is drawn on terminals only."""
    if not (sys.stderr.isatty() and log.isEnabledFor(logging.INFO)):
        yield lambda amount: None
        return
    from tqdm import tqdm

    layout = "{l_bar}{bar}| {n:.0f}/{total:.0f} {unit} [{elapsed}<{remaining}]" if total else None
    lock = Lock()
    with tqdm(total=total, unit=unit, desc=label, leave=False, bar_format=layout, dynamic_ncols=True) as bar:

        def advance(amount: float) -> None:
            with lock:
                bar.update(min(amount, total - bar.n) if total else amount)

        yield advance


class FailureCollector:
    """Logs the error of each bad input, so that a batch continues and fails at its end."""

    def __init__(self) -> None:
        self.names: set[str] = set()

    def attempt[Outcome](self, name: object, work: Callable[[], Outcome]) -> Outcome | None:
        """The return value of `work`, or None if the input `name` is bad. Other system errors propagate."""
        try:
            return work()
        except (SepcliError, FileNotFoundError) as error:
            message = describe_error(error)
            is_named = str(name) in message or message.startswith("standard input: ")
            log.error(message if is_named else f"{name}: {message}")
            self.names.add(str(name))
            return None

    def finish(self, input_count: int) -> None:
        """Raise `SkippedInputsError` if any of the `input_count` inputs failed."""
        if self.names:
            raise SkippedInputsError(len(self.names), input_count)

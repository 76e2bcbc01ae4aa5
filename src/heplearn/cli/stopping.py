"""SIGTERM, by which batch systems end jobs, and Ctrl-C stop a command, and its unfinished output is removed."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_SECONDS_APART = 0.05


class _Stop(SystemExit):
    pass


def _is_stopping() -> bool:
    """Whether the code that is running cleans up after a `_Stop`."""
    error = sys.exception()
    while error and not isinstance(error, _Stop):
        error = error.__context__
    return bool(error)


@contextmanager
def stopped_by_signals() -> Iterator[None]:
    """Python drops an exception that it meets in a finaliser or a callback, so this one is raised until it gets out."""
    received: list[int] = []

    def stop(number: int, _: object) -> None:
        received.append(number)
        signal.signal(signal.SIGALRM, insist)
        signal.setitimer(signal.ITIMER_REAL, _SECONDS_APART, _SECONDS_APART)
        raise _Stop(128 + number)

    def insist(*_: object) -> None:
        if not _is_stopping():
            raise _Stop(128 + received[0])

    def report_dropped(dropped: Any) -> None:
        if not received:
            usual_report(dropped)

    usual_report, sys.unraisablehook = sys.unraisablehook, report_dropped
    signal.signal(signal.SIGTERM, stop)
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        if received:  # even if a library has made another error of it
            signal.signal(signal.SIGALRM, signal.SIG_IGN)
            sys.exit(128 + received[0])

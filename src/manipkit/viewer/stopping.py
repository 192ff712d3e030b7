"""Lets a recording stop between two steps, and save its work, when the process is told to end."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Self

# Ctrl-C, `kill` or a shutdown, a closed terminal, and Ctrl-Break. Not every system has them all.
_SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
_SIGNALS = [getattr(signal, name) for name in _SIGNAL_NAMES if hasattr(signal, name)]


class DeferredSignals:
    """Holds back the signals that end a process.

    Ctrl-C only asks for the viewer to end. Any other signal is meant for the whole process, and is delivered when
    the `with` block of this object ends, by which time the work has been saved.
    """

    def __init__(self) -> None:
        self._received: list[int] = []

    def any_received(self) -> bool:
        """Tell whether a signal has arrived, so that the work should stop."""
        return bool(self._received)

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Record the signals that arrive during the block, in place of their usual handling."""
        earlier_handlers = {}
        # Only the main thread may set handlers.
        if threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:
                # A signal that is ignored, as under nohup, stays so. None is a handler that Python cannot restore.
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    earlier_handlers[number] = signal.signal(number, self._record)
        try:
            yield
        finally:
            for number, handler in earlier_handlers.items():
                signal.signal(number, handler)

    def _record(self, number: int, frame: object) -> None:
        self._received.append(number)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for number in set(self._received) - {signal.SIGINT}:
            signal.raise_signal(number)

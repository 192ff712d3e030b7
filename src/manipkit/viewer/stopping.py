"""Lets a recording stop between two steps, and save its work, when the process is told to end."""

import contextlib
import signal
from typing import Self

from manipkit.runtime.interrupts import recording_signals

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

    def listening(self) -> contextlib.AbstractContextManager[None]:
        """Record the signals that arrive during the block, in place of their usual handling."""
        return recording_signals(_SIGNALS, self._received)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for number in set(self._received) - {signal.SIGINT}:
            signal.raise_signal(number)

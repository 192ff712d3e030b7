"""Holds Ctrl-C back while work is being saved. A second Ctrl-C always gets through."""

import contextlib
import signal
import threading
from collections.abc import Iterable, Iterator


class Interrupts:
    """Tracks whether Ctrl-C was pressed, and whether it may stop the code that is running.

    Attributes:
        was_pressed: Whether Ctrl-C has been pressed at least once.
    """

    def __init__(self) -> None:
        self.was_pressed = False
        self._is_allowed = False

    @contextlib.contextmanager
    def allowed(self) -> Iterator[None]:
        """Let Ctrl-C stop this block. If Ctrl-C was pressed earlier, the block stops before it starts."""
        self._is_allowed = True
        try:
            if self.was_pressed:
                raise KeyboardInterrupt
            yield
        finally:
            self._is_allowed = False

    def handle(self, *signal_and_frame: object) -> None:
        """Handle SIGINT: raise `KeyboardInterrupt` inside `allowed` or on a second press, and otherwise remember it."""
        is_second_press = self.was_pressed
        self.was_pressed = True
        if self._is_allowed or is_second_press:
            raise KeyboardInterrupt


@contextlib.contextmanager
def deferred_interrupts() -> Iterator[Interrupts]:
    """Hold Ctrl-C back during the block, and raise `KeyboardInterrupt` at its end if Ctrl-C was pressed.

    This does nothing outside the main thread, or in a program that has its own handler for SIGINT.

    Yields:
        An object whose `allowed` method marks the parts of the block that are safe to interrupt.
    """
    interrupts = Interrupts()
    is_main_thread = threading.current_thread() is threading.main_thread()
    has_default_handler = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not (is_main_thread and has_default_handler):
        yield interrupts
        return

    signal.signal(signal.SIGINT, interrupts.handle)
    try:
        yield interrupts
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if interrupts.was_pressed:
        raise KeyboardInterrupt


@contextlib.contextmanager
def recording_signals(numbers: Iterable[int], received: list[int]) -> Iterator[None]:
    """Append to `received` each of these signals that arrives during the block, in place of its usual handling."""
    earlier_handlers = {}
    # Only the main thread may set handlers.
    if threading.current_thread() is threading.main_thread():
        for number in numbers:
            # A signal that is ignored, as under nohup, stays so. None is a handler that Python cannot restore.
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                earlier_handlers[number] = signal.signal(number, lambda arrived, _: received.append(arrived))
    try:
        yield
    finally:
        for number, handler in earlier_handlers.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Pass Ctrl-C to the present handler, whichever that is, only once the block has ended."""
    presses: list[int] = []
    try:
        with recording_signals([signal.SIGINT], presses):
            yield
    finally:
        if presses:
            signal.raise_signal(signal.SIGINT)

"""Holds Ctrl-C back while work is being saved. A second Ctrl-C always gets through."""

import contextlib
import signal
import threading
from collections.abc import Iterator


class Interrupts:
    """Knows whether Ctrl-C was pressed, and whether it may stop the code that is running."""

    def __init__(self) -> None:
        self.was_pressed = False
        self._is_allowed = False

    @contextlib.contextmanager
    def allowed(self) -> Iterator[None]:
        """Let Ctrl-C stop this block, also one that was pressed before it."""
        self._is_allowed = True
        try:
            if self.was_pressed:
                raise KeyboardInterrupt
            yield
        finally:
            self._is_allowed = False

    def handle(self, *signal_and_frame: object) -> None:
        is_second = self.was_pressed
        self.was_pressed = True
        if self._is_allowed or is_second:
            raise KeyboardInterrupt


@contextlib.contextmanager
def deferred_interrupts() -> Iterator[Interrupts]:
    """Raise a Ctrl-C at the end of the block. A program that handles the signal itself is left alone."""
    interrupts = Interrupts()
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield interrupts
        return
    signal.signal(signal.SIGINT, interrupts.handle)
    try:
        yield interrupts
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if interrupts.was_pressed:
        raise KeyboardInterrupt

"""The one thread on which everything that the page asks for is done."""

import contextlib
import math
import queue
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import viser

_FOV_RAD = 0.8
_MOST_BEHIND_S = 0.25  # After a longer stall it does not hurry to catch up.


class Page:
    def __init__(self, server: viser.ViserServer) -> None:
        self.server, self.scene = server, server.scene
        self.gui: Any = server.gui  # To mypy, the values of its controls look read-only.
        self._requests = queue.SimpleQueue[Callable[[], object]]()

    @property
    def is_watched(self) -> bool:
        return bool(self.server.get_clients())

    def soon(self, work: Callable[[], object]) -> None:
        """From any thread."""
        self._requests.put(work)

    def when(self, register: Callable[[Any], Any], work: Callable[[Any], object]) -> None:
        """Do the work, in order, for each such event that a person caused."""

        async def enqueue(event: Any) -> None:
            if event.client_id is not None:
                self.soon(lambda: work(event))

        register(enqueue)

    def button(self, label: str, work: Callable[[], object], **options: Any) -> viser.GuiButtonHandle:
        button = self.gui.add_button(label, **options)
        self.when(button.on_click, lambda _: work())
        return button

    def buttons(self, label: str, names: Sequence[str], work: Callable[[str], object]) -> None:
        group = self.gui.add_button_group(label, names)

        async def enqueue(_: Any) -> None:
            self.soon(partial(work, group.value))  # Read now, before the next click replaces it.

        group.on_click(enqueue)

    def look(self, eye: Any, target: Any) -> None:
        camera = self.server.initial_camera
        camera.position, camera.look_at, camera.fov = eye, target, _FOV_RAD

        @self.server.on_client_connect
        def fit_a_narrow_window(client: viser.ClientHandle) -> None:
            if 0 < client.camera.image_width < client.camera.image_height:
                client.camera.fov = 2 * math.atan(math.tan(_FOV_RAD / 2) / client.camera.aspect)

    def run(self, tick: Callable[[], None], fps: float, should_stop: Callable[[], bool]) -> None:
        """Call `tick` at a steady rate, and do the page's requests between ticks, until it should stop."""
        due = time.monotonic()
        while not should_stop():
            due = max(due + 1 / fps, time.monotonic() - _MOST_BEHIND_S)
            with contextlib.suppress(queue.Empty):
                while True:
                    self._requests.get(timeout=max(due - time.monotonic(), 0))()
            tick()

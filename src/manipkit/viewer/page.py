"""The server, and the one thread on which everything that the page asks for is done."""

import contextlib
import http
import io
import math
import queue
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import viser
import websockets.asyncio.server

from manipkit.core.errors import UsageError

LOOPBACK = "127.0.0.1"
_OWN_NAMES = (LOOPBACK, "localhost", "::1")
_FOV_RAD = 0.8
_MOST_BEHIND_S = 0.25  # After a longer stall it does not hurry to catch up.


class _Server(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """Any client may ask for a public tunnel. None is ever opened."""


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

    def run(self, tick: Callable[[], None], fps: float) -> None:
        """Until it is interrupted."""
        due = time.monotonic()
        while True:
            due = max(due + 1 / fps, time.monotonic() - _MOST_BEHIND_S)
            with contextlib.suppress(queue.Empty):
                while True:
                    self._requests.get(timeout=max(due - time.monotonic(), 0))()
            tick()


@contextlib.contextmanager
def serve(host: str, port: int, title: str) -> Iterator[Page]:
    """Port 0 takes any free one."""
    try:
        # Left to itself, viser would move to another port, where no tunnel leads.
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        reason = "it is in use" if "in use" in str(error) else error.strerror
        raise UsageError(f"Cannot listen on {host}, port {port}: {reason}. Give another --port or --host.") from None
    with contextlib.redirect_stdout(io.StringIO()), _only_own_pages(host in _OWN_NAMES):
        server = _Server(host, port, title, verbose=False)
    try:
        server.gui.configure_theme(show_logo=False, show_share_button=False)
        server.gui.main_panel.dock_right()
        server.gui.main_panel.set_width(380)
        yield Page(server)
    finally:
        with contextlib.redirect_stdout(io.StringIO()):
            server.stop()


def _only_own_pages(is_private: bool) -> contextlib.AbstractContextManager[Any]:
    """A browser lets any site open a websocket to localhost, and viser has no option to ask which it is."""
    serve_anyone = websockets.asyncio.server.serve

    def serve_own(*arguments: Any, process_request: Any, **options: Any) -> Any:
        def check(connection: Any, request: Any) -> Any:
            names = {urlsplit(each).hostname for each in request.headers.get_all("Origin")}
            if is_private and not names <= set(_OWN_NAMES):
                return connection.respond(http.HTTPStatus.FORBIDDEN, "Open this page as localhost.\n")
            return process_request(connection, request)

        return serve_anyone(*arguments, process_request=check, **options)

    return mock.patch.object(websockets.asyncio.server, "serve", serve_own)

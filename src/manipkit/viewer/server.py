"""Serves the page, to this machine alone unless told otherwise."""

import contextlib
import http
import io
import socket
from collections.abc import Iterator
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import viser
import websockets.asyncio.server

from manipkit.runtime.errors import UsageError
from manipkit.viewer.page import Page

LOOPBACK = "127.0.0.1"
_OWN_NAMES = (LOOPBACK, "localhost", "::1")


class _Server(viser.ViserServer):
    def request_share_url(self, verbose: bool = True) -> None:
        """Any client may ask for a public tunnel. None is ever opened."""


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

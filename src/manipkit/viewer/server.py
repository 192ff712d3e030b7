"""Serves the viewer's page, to this machine alone unless the user says otherwise."""

import contextlib
import errno
import io
import socket
from collections.abc import Iterator
from urllib.parse import urlsplit

import viser
from viser.infra import WebsockClientConnection, WebsockServer
from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode

from manipkit.runtime.errors import ManipkitError, UsageError
from manipkit.viewer.page import Page

LOOPBACK = "127.0.0.1"
_LOCAL_HOSTS = (LOOPBACK, "localhost", "::1")
_PANEL_WIDTH_PX = 380


@contextlib.contextmanager
def serve(host: str, port: int, title: str) -> Iterator[Page]:
    """Serve an empty page for the duration of the block.

    Args:
        host: The address to listen on. On a loopback address, only pages that were opened from one may connect.
        port: The port to listen on. 0 takes any free port.
        title: The heading of the panel.

    Raises:
        UsageError: If the address or the port cannot be used.
    """
    _check_can_listen(host, port)
    with _silenced():
        server = _Server(host, port, title)
    try:
        if not server.checks_origins:
            raise ManipkitError(
                f"With viser {viser.__version__}, the viewer cannot keep other websites from connecting to it. "
                'Install a version that manipkit supports, with `pip install ".[view]"`.'
            )
        server.gui.configure_theme(show_logo=False, show_share_button=False)
        server.gui.main_panel.dock_right()
        server.gui.main_panel.set_width(_PANEL_WIDTH_PX)
        yield Page(server)
    finally:
        with _silenced():
            server.stop()


class _Server(viser.ViserServer):
    """A viser server that opens no public tunnel and, on a loopback address, turns away other websites.

    A browser lets any website open a websocket to localhost, and names that site in the `Origin` header. viser has no
    option to check the header. But its websocket server awaits its `on_client_connect` callbacks before it sends a
    client any message or reads any from it, so the check is the first of those callbacks.

    A proxy in front of viser would not do, since viser's own port would stay open to the browser.
    """

    checks_origins = False
    """Whether the check has been installed. It would not be if viser renamed `_websock_server`."""

    def __init__(self, host: str, port: int, title: str) -> None:
        self._is_local_only = host in _LOCAL_HOSTS
        super().__init__(host, port, title, verbose=False)

    @property
    def _websock_server(self) -> WebsockServer:
        return self._guarded_server

    @_websock_server.setter
    def _websock_server(self, server: WebsockServer) -> None:
        # viser's constructor both makes and starts the websocket server. It assigns this attribute in between, which
        # is the only chance to add a callback before the first client can connect.
        self._guarded_server = server
        server.on_client_connect(self._check_origin)
        self.checks_origins = True

    async def _check_origin(self, client: WebsockClientConnection) -> None:
        # If this raises, viser drops the connection without serving it.
        connection = self._guarded_server._live_connections[client.client_id]
        if self._is_local_only and not _is_from_local_page(connection):
            await _refuse(connection)

    def request_share_url(self, verbose: bool = True) -> None:
        """Do nothing. Any client can ask viser for a public tunnel, even without the share button."""


def _is_from_local_page(connection: ServerConnection) -> bool:
    """A client without an `Origin` header is not a browser, and so is a program on this machine."""
    assert connection.request is not None
    origins = connection.request.headers.get_all("Origin")
    return all(urlsplit(origin).hostname in _LOCAL_HOSTS for origin in origins)


async def _refuse(connection: ServerConnection) -> None:
    """Close a connection and discard all that it sent, which viser would otherwise go on to read and obey."""
    await connection.close(CloseCode.POLICY_VIOLATION, "Open this page as localhost.")
    with contextlib.suppress(ConnectionClosed):
        while True:
            await connection.recv(decode=False)


def _check_can_listen(host: str, port: int) -> None:
    """Left to itself, viser would move on to another port, where the user's SSH tunnel does not lead."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        reason = "it is in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise UsageError(f"Cannot listen on {host}, port {port}: {reason}. Give another --port or --host.") from None


def _silenced() -> contextlib.AbstractContextManager[object]:
    """Hide the banners that viser prints when it starts and stops, even if it is not verbose."""
    return contextlib.redirect_stdout(io.StringIO())

"""A client of Home Assistant's WebSocket API, and of its REST API for what only that can do."""

import http.client
import json
import logging
import math
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from trustmpc.errors import TrustMPCError

# A script that talks to a slow inverter may take this many seconds, as may a year of statistics.
TIMEOUT = 120.0
MAX_BYTES = 100_000_000


class UnreachableError(TrustMPCError):
    """Home Assistant cannot be reached now. It may be restarting."""


class RefusedError(TrustMPCError):
    """Home Assistant has answered a request with an error."""


class Client:
    """One connection. Certificates are always checked: against `ca_file`, or the system's."""

    def __init__(self, url: str, token: str, ca_file: Path | None = None) -> None:
        self._url, self._token, self._count = urlsplit(url.rstrip("/")), token, 0
        if self._url.scheme not in ("http", "https") or not self._url.hostname:
            raise TrustMPCError(f"url is {url!r}; give one such as http://homeassistant.local:8123")
        is_secure = self._url.scheme == "https"
        self._tls = ssl.create_default_context(cafile=ca_file) if is_secure else None
        address = self._url._replace(scheme="wss" if is_secure else "ws").geturl()
        # The library's own logger would show each frame, and so the token, when debugging.
        silent = logging.Logger("websockets", logging.CRITICAL)
        options: dict[str, Any] = {"proxy": None, "max_size": MAX_BYTES, "logger": silent}
        with ExitStack() as opened, self._connection_errors():
            connection = connect(f"{address}/api/websocket", ssl=self._tls, **options)
            self._socket = opened.enter_context(connection)
            self.config = self._log_in()
            self.close = opened.pop_all().close

    def _log_in(self) -> dict[str, Any]:
        self._socket.recv(TIMEOUT)
        self._socket.send(json.dumps({"type": "auth", "access_token": self._token}))
        if json.loads(self._socket.recv(TIMEOUT))["type"] != "auth_ok":
            raise TrustMPCError(
                "Home Assistant refused the token; make a long-lived one in an administrator's "
                "profile, under Security"
            )
        config: dict[str, Any] = self.ask("get_config")
        if config["state"] != "RUNNING":
            raise UnreachableError("Home Assistant has not finished starting")
        return config

    def ask(self, command: str, **fields: Any) -> Any:
        """Send a command over the WebSocket, and return its result."""
        self._count += 1
        with self._connection_errors():
            self._socket.send(json.dumps({"id": self._count, "type": command, **fields}))
            # A request that was interrupted may still be answered first.
            while (reply := json.loads(self._socket.recv(TIMEOUT))).get("id") != self._count:
                pass
        if "error" in reply:
            raise RefusedError(f"Home Assistant refused {command}: {reply['error']['message']}")
        return reply.get("result")

    def action(self, name: str, *, returns: bool = False, **data: Any) -> Any:
        """Run an action such as "timer.start" to its end. With `returns`, give its response."""
        domain, _, service = name.partition(".")
        call = {"domain": domain, "service": service, "service_data": data}
        return self.ask("call_service", **call, return_response=returns).get("response")

    def state(self, entity: str) -> dict[str, Any]:
        """Return an entity's `state` and `attributes`. One that does not exist is unavailable."""
        return self.rest("GET", f"states/{entity}") or {"state": "unavailable", "attributes": {}}

    def number(self, entity: str) -> float:
        """Return an entity's state as a number, or NaN if it has none."""
        return as_number(self.state(entity)["state"])

    def publish(self, entity: str, state: Any, attributes: dict[str, Any]) -> None:
        """Set an entity of our own. Home Assistant forgets it when it restarts."""
        text = "unknown" if state is None else str(state)[:255]
        self.rest("POST", f"states/{entity}", {"state": text, "attributes": attributes})

    def rest(self, method: str, path: str, body: Any = None) -> Any:
        """Make a request, and return its JSON, or None if there is nothing at that path."""
        host = self._url.netloc
        if self._tls:
            link: Any = http.client.HTTPSConnection(host, timeout=TIMEOUT, context=self._tls)
        else:
            link = http.client.HTTPConnection(host, timeout=TIMEOUT)
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        with self._connection_errors():
            try:
                content = None if body is None else json.dumps(body)
                link.request(method, f"{self._url.path}/api/{quote(path)}", content, headers)
                reply = link.getresponse()
                status, text = reply.status, reply.read(MAX_BYTES)
            finally:
                link.close()
        if status in (502, 503, 504):  # A proxy answers so while Home Assistant restarts.
            raise UnreachableError(f"{self._url.geturl()} answers with status {status}")
        if status >= 300 and status != 404:
            fix = "; the token must be an administrator's" * (status in (401, 403))
            raise RefusedError(f"Home Assistant refused /api/{path} with status {status}{fix}")
        return None if status == 404 else json.loads(text)

    @contextmanager
    def _connection_errors(self) -> Iterator[None]:
        try:
            yield
        except ssl.SSLCertVerificationError as error:
            raise TrustMPCError(
                f"the certificate of {self._url.netloc} is not trusted ({error.verify_message}); "
                "use the name that it is for, or give its authority as ca_file"
            ) from None
        except (OSError, WebSocketException, http.client.HTTPException) as error:
            raise UnreachableError(f"cannot reach {self._url.geturl()}: {error}") from None


def as_number(value: Any) -> float:
    """Return a state or an attribute as a finite number, or NaN."""
    try:
        return number if math.isfinite(number := float(value)) else math.nan
    except (TypeError, ValueError):
        return math.nan

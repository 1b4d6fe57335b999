"""Moto's S3 server on loopback, with requests that can be made to fail."""

import http.client
import io
import logging
import os
import socket
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from moto.moto_server.werkzeug_app import create_backend_app
from moto.s3.models import s3_backends
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

LOOPBACK, BUCKET = "127.0.0.1", "faces"
SECRET = "dummy-secret-for-loopback"
#: An error answer, a request that is lost, and one that is carried out but whose answer is lost.
FAULTS = ("error", "lost request", "lost answer")
#: Further faults: S3's codes for a request that it wants again, with their statuses.
REFUSALS = {"ConditionalRequestConflict": 409, "RequestTimeout": 400}


def s3_environment(port: int) -> dict[str, str]:
    return {
        "AWS_ENDPOINT_URL": f"http://{LOOPBACK}:{port}",
        "AWS_ACCESS_KEY_ID": "dummy-key",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": LOOPBACK,
    }


class S3Server:
    def __init__(self, host: str = LOOPBACK, port: int = 0) -> None:
        #: One is taken by each request whose method and path contain its text.
        self.faults: deque[tuple[str, str]] = deque()
        self.n_broken = 0
        #: The `Authorization` header of the latest request.
        self.signed = ""
        self.ignores_conditions = False
        #: The content of each commit record whose put succeeded, by path.
        self.commits: dict[str, bytes] = {}
        self._moto, self._lock = create_backend_app("s3"), threading.Lock()
        self.server = make_server(host, port, self._answer, threaded=True)

    @property
    def environment(self) -> dict[str, str]:
        return s3_environment(self.server.port)

    def put(self, key: str, content: bytes = b"", **headers: str) -> None:
        """Write an object as another program would, under any key."""
        connection = http.client.HTTPConnection(self.server.host, self.server.port)
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        connection.request("PUT", f"/{BUCKET}/{key}" if key else f"/{BUCKET}", content, named)
        connection.getresponse().read()

    def _answer(self, environ: dict[str, Any], start: Callable[..., Any]) -> Iterable[bytes]:
        request, fault = Request(environ), None
        body = request.get_data()
        # Moto's conditional put is atomic only if requests take turns.
        with self._lock:
            self.signed = request.headers.get("Authorization", "")
            if self.faults and self.faults[0][1] in f"{request.method} {request.path}":
                fault, self.n_broken = self.faults.popleft()[0], self.n_broken + 1
            response = Response(status=503)
            if fault in REFUSALS:
                response = Response(f"<Error><Code>{fault}</Code></Error>", REFUSALS[fault])
            if self.ignores_conditions:
                environ.pop("HTTP_IF_NONE_MATCH", None)
            if fault in (None, "lost answer"):
                environ = environ | {"wsgi.input": io.BytesIO(body), "werkzeug.request": None}
                response = Response.from_app(self._moto, environ, buffered=True)
            if (
                request.method == "PUT"
                and "/commits/" in request.path
                and response.status_code == 200
            ):
                self.commits.setdefault(request.path, body)
        if fault in ("lost request", "lost answer"):
            environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
        return response(environ, start)


@contextmanager
def s3_server(host: str = LOOPBACK, port: int = 0) -> Iterator[S3Server]:
    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)
    s3 = S3Server(host, port)
    threading.Thread(target=s3.server.serve_forever, daemon=True).start()
    try:
        s3.put("")
        yield s3
    finally:
        s3.server.shutdown()
        s3_backends.reset()

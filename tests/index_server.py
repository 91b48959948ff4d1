"""A package index on loopback, with the faults that real ones have."""

import base64
import hashlib
import re
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote

from tests import builders


class Request(NamedTuple):
    path: str
    authorization: str | None


class IndexServer(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.address = f"127.0.0.1:{self.server_port}"
        self.root = f"{'https' if tls else 'http'}://{self.address}"
        self.url = f"{self.root}/simple"
        self.files, self.links, self.requests = {}, {}, []
        self.bytes_sent = 0
        self.sent_of = Counter()
        self.ranges = True
        self.credentials = self.redirect_to = self.drop_after = self.hang = None
        self.failures, self.failure = 0, (503, b"", {})
        self.missing = 404, b"", {}
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def publish(self, name, version, files, tag="py3-none-any", requires=(), attributes=""):
        data = builders.wheel(files, name, version, requires)
        return self.add(f"{name}-{version}-{tag}.whl", data, attributes)

    def add(self, file_name, data, attributes=""):
        self.files[file_name] = data
        href = f"/files/{file_name}#sha256={hashlib.sha256(data).hexdigest()}"
        link = f'<a href="{href}" {attributes}>{file_name}</a>'
        self.links.setdefault(file_name.partition("-")[0], []).append(link)
        return f"{self.root}/files/{file_name}"

    @property
    def downloads(self):
        return [request.path for request in self.requests if request.path.startswith("/files/")]

    def handle_error(self, request, client_address):
        """A client that has read enough hangs up."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        server = self.server
        # A proxy is asked for the whole URL.
        path = unquote(re.sub(r"^http://[^/]*|\?.*", "", self.path))
        authorization = self.headers["Authorization"]
        server.requests.append(Request(path, authorization))
        area, _, name = path.strip("/").partition("/")
        expected = "Basic " + base64.b64encode((server.credentials or "").encode()).decode()
        if server.hang:
            server.hang.wait(10)
        elif server.failures:
            server.failures -= 1
            self.answer(*server.failure)
        elif server.credentials and authorization != expected:
            self.answer(401)
        elif area == "simple" and name in server.links:
            self.answer(200, "".join(server.links[name]).encode(), {"Content-Type": "text/html"})
        elif area == "files" and server.redirect_to:
            self.answer(302, headers={"Location": server.redirect_to + path})
        elif area == "files" and name in server.files:
            self.send_file(server.files[name])
        else:
            self.answer(*server.missing)

    do_HEAD = do_GET

    def send_file(self, data):
        match = re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers["Range"] or "")
        if not self.server.ranges:
            return self.answer(200, data)
        if not match:
            return self.answer(200, data, {"Accept-Ranges": "bytes"})
        begin = int(match[1]) if match[1] else max(len(data) - int(match[2]), 0)
        part = data[begin : int(match[2]) + 1 if match[1] and match[2] else None]
        span = f"bytes {begin}-{begin + len(part) - 1}/{len(data)}"
        return self.answer(206, part, {"Content-Range": span})

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        limits = self.server.drop_after
        if limits and len(body) > limits[0]:
            body, self.close_connection = body[: limits.pop(0)], True
        if self.command == "GET":
            self.server.bytes_sent += len(body)
            self.server.sent_of[self.path.rpartition("/")[2]] += len(body)
            self.wfile.write(body)

"""The server that the benchmarks talk to. Usage: provider.py PORT

A POST is a model call, answered with as many events as its `x-events` header says. `GET /N` sends N MiB,
and `GET /asked` the time of the last model call.
"""

import json
import socket
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

BLOCK = bytes(1 << 20)


def chunk(text: str) -> bytes:
    return f"{len(text):x}\r\n{text}\r\n".encode()


DELTA = {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "word "}}
EVENT = chunk(f"event: content_block_delta\ndata: {json.dumps(DELTA)}\n\n")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    asked = 0.0

    def do_POST(self) -> None:
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.rfile.read(int(self.headers["content-length"]))
        Handler.asked = time.time()
        self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")
        for _ in range(int(self.headers["x-events"])):
            self.connection.sendall(EVENT)
        self.wfile.write(chunk(""))

    def do_GET(self) -> None:
        if self.path == "/asked":
            self.wfile.write(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n" + chunk(str(self.asked)) + chunk(""))
            return
        blocks = int(self.path[1:])
        self.wfile.write(f"HTTP/1.1 200 OK\r\ncontent-length: {blocks << 20}\r\n\r\n".encode())
        for _ in range(blocks):
            self.connection.sendall(BLOCK)


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()

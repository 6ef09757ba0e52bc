"""Servers for a guest. A test runs this file's text there."""

import base64
import hashlib
import json
import socket
import socketserver
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote_to_bytes

WEB_PORT, WEB_V6_PORT, ECHO_PORT, HALF_PORT, CLOSING_PORT = 8000, 8006, 7000, 7001, 7002
MIB = 2**20
BLOCK = hashlib.shake_128().digest(MIB)
RECEIVED = {}


def read_after_half_close(connection):
    """Notes the digest of what comes, under the name in its first line. It reads slowly."""
    connection.sendall(b"over")
    connection.shutdown(socket.SHUT_WR)
    received = b""
    while part := connection.recv(65536):
        received += part
        time.sleep(0.01)
    name, _, rest = received.partition(b"\n")
    RECEIVED[name.decode()] = hashlib.md5(rest).hexdigest()


class Site(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def body_parts(self):
        left = int(self.headers.get("Content-Length", 0))
        while left:
            part = self.rfile.read1(min(left, MIB))
            if not part:
                return
            left -= len(part)
            yield part
        while self.headers.get("Transfer-Encoding"):
            size = int(self.rfile.readline(), 16)
            yield self.rfile.read(size + 2)[:-2]
            if size == 0:
                return

    def answer(self, value):
        body = json.dumps(value).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def echo_messages(self):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        self.send_header("Sec-WebSocket-Accept", accept)
        self.end_headers()
        message = str(self.headers["Sec-WebSocket-Protocol"]).encode()
        while True:
            self.wfile.write(bytes([0x81, len(message)]) + message)
            head = self.rfile.read(6)
            if head[:1] != b"\x81":
                return
            masked = self.rfile.read(head[1] & 0x7F)
            message = bytes(byte ^ head[2 + index % 4] for index, byte in enumerate(masked))

    def serve(self):
        path, _, query = self.path.partition("?")
        if path == "/raw":
            self.wfile.write(unquote_to_bytes(query).replace(b"<pad>", b"x" * 100_000))
        elif path == "/socket":
            self.echo_messages()
        elif path == "/half":
            self.wfile.write(b"HTTP/1.1 101 Go\r\nConnection: Upgrade\r\nUpgrade: raw\r\n\r\n")
            read_after_half_close(self.connection)
        elif path == "/received":
            self.answer(RECEIVED)
        elif path == "/json/version":
            self.answer({"webSocketDebuggerUrl": f"ws://{self.headers['Host']}/socket"})
        elif path == "/flood":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            for _ in range(int(query)):
                self.wfile.write(BLOCK)
        elif path == "/duplex":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\nready")
            for part in self.body_parts():
                self.wfile.write(part)
        elif path == "/silent":
            self.rfile.read()
        elif path == "/hold":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\nheld")
            self.rfile.read()
        else:
            digest = hashlib.md5()
            for part in self.body_parts():
                digest.update(part)
            headers = {name.lower(): value for name, value in self.headers.items()}
            seen = {"method": self.command, "target": self.path, "headers": headers}
            self.answer({**seen, "md5": digest.hexdigest()})

    do_GET = do_HEAD = do_POST = do_PUT = do_PROPFIND = serve


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(65536):
            self.request.sendall(data)
        self.request.sendall(b"bye")


class HalfClosing(socketserver.BaseRequestHandler):
    def handle(self):
        read_after_half_close(self.request)


class Closing(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.sendall(b"over")


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def server_bind(self):
        socketserver.TCPServer.server_bind(self)  # Without looking its own name up.


class ServerV6(Server):
    address_family = socket.AF_INET6


if __name__ == "__main__":
    for server in [
        Server(("127.0.0.1", WEB_PORT), Site),
        ServerV6(("::1", WEB_V6_PORT), Site),
        Server(("127.0.0.1", ECHO_PORT), Echo),
        Server(("127.0.0.1", HALF_PORT), HalfClosing),
        Server(("127.0.0.1", CLOSING_PORT), Closing),
    ]:
        threading.Thread(target=server.serve_forever).start()
    print("listening", flush=True)

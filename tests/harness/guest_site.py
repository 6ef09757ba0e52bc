"""Servers for a guest. A test runs this file's text there."""

import base64
import hashlib
import json
import socket
import socketserver
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote_to_bytes

WEB_PORT, WEB_V6_PORT, ECHO_PORT = 8000, 8006, 7000
MIB = 2**20
BLOCK = hashlib.shake_128().digest(MIB)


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
    ]:
        threading.Thread(target=server.serve_forever).start()
    print("listening", flush=True)

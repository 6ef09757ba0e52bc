"""An HTTP/2 server for an island's far side.

`/bytes/N` gives N zeroes. Any other path echoes the request's headers and the length of its body as
JSON, and its Authorization in a header and in a trailer too.
"""

import json
import socketserver

import h2.config
import h2.connection
import h2.events


class Http2Handler(socketserver.BaseRequestHandler):
    """It speaks TLS if its server has a `context`, and notes headers in its server's `requests`."""

    def handle(self):
        if context := getattr(self.server, "context", None):
            self.request = context.wrap_socket(self.request, server_side=True)
        settings = h2.config.H2Configuration(client_side=False, header_encoding="utf-8")
        self.peer = h2.connection.H2Connection(settings)
        self.peer.initiate_connection()
        self.calls, self.unsent = {}, {}
        while True:
            self.send_bodies()
            if not (data := self.request.recv(1 << 20)):
                return
            for event in self.peer.receive_data(data):
                self.take(event)

    def take(self, event):
        if isinstance(event, h2.events.RequestReceived):
            self.calls[event.stream_id] = {**dict(event.headers), "body_bytes": 0}
            self.server.requests.append(self.calls[event.stream_id])
        elif isinstance(event, h2.events.DataReceived):
            self.calls[event.stream_id]["body_bytes"] += len(event.data)
            self.peer.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        elif isinstance(event, h2.events.StreamEnded):
            call = self.calls.pop(event.stream_id)
            echo = [("x-echo", call.get("authorization", ""))]
            size = call[":path"].partition("/bytes/")[2]
            body = bytes(int(size)) if size else json.dumps(call).encode()
            self.peer.send_headers(event.stream_id, [(":status", "200"), *echo])
            self.unsent[event.stream_id] = memoryview(body), echo
        elif isinstance(event, h2.events.StreamReset):
            self.unsent.pop(event.stream_id, None)

    def send_bodies(self):
        for stream, (body, trailers) in list(self.unsent.items()):
            rest = body
            while size := min(len(rest), self.peer.local_flow_control_window(stream), 16384):
                self.peer.send_data(stream, bytes(rest[:size]))
                self.request.sendall(self.peer.data_to_send())
                rest = rest[size:]
            self.unsent[stream] = rest, trailers
            if not rest:
                self.peer.send_headers(stream, trailers, end_stream=True)
                del self.unsent[stream]
        self.request.sendall(self.peer.data_to_send())

"""Small servers for an island's far side. Each is a handler for `Island.serve`."""

import socket
import socketserver

import dns.message
import dns.rcode
import dns.rrset


class TcpServer(socketserver.ThreadingTCPServer):
    request_queue_size = 1024

    def handle_error(self, request, client_address):
        """Tests cut connections on purpose."""


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while block := self.request.recv(65536):
            self.request.sendall(block)


class Greeter(Echo):
    """Speaks first, as SSH and SMTP do."""

    def handle(self):
        self.request.sendall(b"220 ready\r\n")
        super().handle()


class NeverCloses(TcpServer):
    """Accepts each connection, and leaves its own end open until the server stops."""

    def __init__(self, *arguments):
        self.held = []
        super().__init__(*arguments)

    def process_request(self, request, client_address):
        request.sendall(b"!")
        self.held.append(request)

    def server_close(self):
        for line in self.held:
            line.close()
        super().server_close()


class DatagramEcho(socketserver.BaseRequestHandler):
    def handle(self):
        payload, line = self.request
        line.sendto(payload, self.client_address)


class DatagramServer(socketserver.UDPServer):
    max_packet_size = 65535


def name_server(records):
    """A handler for both UDP and TCP. `records` maps a name and a type to a list of texts."""

    def answer(packet):
        query = dns.message.from_wire(packet)
        reply = dns.message.make_response(query)
        (question,) = query.question
        name = question.name.to_text(omit_final_dot=True)
        if texts := records.get((name, question.rdtype.name)):
            reply.answer.append(
                dns.rrset.from_text(question.name, 60, "IN", question.rdtype, *texts)
            )
        elif all(name != known for known, _ in records):
            reply.set_rcode(dns.rcode.NXDOMAIN)
        return reply

    class NameServer(socketserver.BaseRequestHandler):
        def handle(self):
            if isinstance(self.request, socket.socket):
                reader = self.request.makefile("rb")
                while size := reader.read(2):
                    reply = answer(reader.read(int.from_bytes(size)))
                    self.request.sendall(reply.to_wire(max_size=65535, prepend_length=True))
            else:
                packet, line = self.request
                wire = answer(packet).to_wire(max_size=512, prefer_truncation=True)
                line.sendto(wire, self.client_address)

    return NameServer

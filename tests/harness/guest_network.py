"""Uses a sandbox's network from the host, at full speed.

The gateway serves any socket in a VM's network namespace as it serves the guest.
"""

import socket
import ssl
import subprocess

import dns.message
import dns.query

from harness.island import network_of
from harness.waiting import wait_until

GATEWAY = "169.254.77.1"


class GuestNetwork:
    def __init__(self, server, sandbox):
        self.sandbox = sandbox
        (self.pid,) = server.vm_pids(sandbox)

    def set_policy(self, policy):
        self.sandbox.update(network_policy={"mode": "set", "policy": policy})

    def ask(self, name, kind="A", query=dns.query.udp, server=GATEWAY):
        with network_of(self.pid):
            return query(dns.message.make_query(name, kind), server, timeout=30)

    def addresses(self, name, kind="A"):
        return [record.address for records in self.ask(name, kind).answer for record in records]

    def connect(self, host, port, kind=socket.SOCK_STREAM):
        """It looks a name up first."""
        address = self.addresses(host)[0] if host.endswith(".test") else host
        with network_of(self.pid):
            line = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, kind)
        line.settimeout(30)
        try:
            line.connect((address, port))
        except OSError:
            line.close()
            raise
        return line

    def connect_tls(self, host, port=443, name=..., protocols=()):
        """It trusts any certificate."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
        context.set_alpn_protocols(protocols)
        name = host if name is ... else name
        return context.wrap_socket(self.connect(host, port), server_hostname=name)

    def run(self, *command, **options):
        with network_of(self.pid):
            return subprocess.run(command, capture_output=True, **options)

    def observed(self, part="attempts"):
        events = self.sandbox.api.list(f"{self.sandbox.path}/history")
        found = [event["data"] for event in events if event["type"] == "sandbox.network_observed"]
        return [row for event in found for row in event[part]]

    def await_row(self, part="attempts", **wanted):
        def rows():
            return [row for row in self.observed(part) if wanted.items() <= row.items()]

        wait_until(rows, f"the history has a row with {wanted}")
        return rows()


def read_to_end(line):
    return b"".join(iter(lambda: line.recv(1 << 20), b""))

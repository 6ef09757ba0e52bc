"""A guest's ports, as clients outside see them."""

import hashlib
import http.client
import json
import socket
from pathlib import Path
from urllib.parse import urlsplit

from harness import guest_site
from harness.api import unique
from harness.waiting import DEADLINE_SECONDS, wait_until


def start_site(sandbox):
    stream = sandbox.command(["python3", "-c", Path(guest_site.__file__).read_text()]).attach()
    stream.read_until_stdout(b"listening").close()
    return sandbox


def fetch(api, target, method="GET", body=None, headers=None):
    """Sends no token of its own, and returns the response with its body unread."""
    connection = http.client.HTTPConnection(*api.address(), DEADLINE_SECONDS)
    connection.request(method, target, body, {"Connection": "close", **(headers or {})})
    return connection.getresponse()


def json_of(response, status=200):
    body = response.read()
    assert response.status == status, body
    return json.loads(body)


def refusal_in(response):
    return response.status, json.loads(response.read())["error"]["code"]


class Port:
    def __init__(self, sandbox, number, visibility=None):
        self.api = sandbox.api
        self.path = f"{sandbox.path}/ports/{number}"
        exposure = self.open(visibility)
        self.host = urlsplit(exposure["url"]).netloc
        self.prefix = exposure["proxy_path"].rstrip("/")

    def open(self, visibility=None, key=None):
        answer = self.api.post(f"{self.path}/open", {"visibility": visibility}, key=key or unique())
        return answer.expect(200)["exposure"]

    def close(self):
        return self.api.post(f"{self.path}/close", key=unique()).expect(200)["exposure"]

    def by_path(self, target="/", **options):
        return fetch(self.api, self.prefix + target, **options)

    def by_host(self, target="/", headers=None, **options):
        return fetch(self.api, target, headers={"Host": self.host, **(headers or {})}, **options)

    def link(self):
        url = urlsplit(self.api.post(f"{self.path}/link").expect(200)["url"])
        assert url.netloc == self.host
        return f"{url.path}?{url.query}"

    def upgraded_to_half_close(self):
        """A connection on which the guest's site does `read_after_half_close`."""
        client = self.api.connect()
        upgrade = "Connection: Upgrade\r\nUpgrade: raw"
        client.sendall(f"GET {self.prefix}/half HTTP/1.1\r\n{upgrade}\r\n\r\n".encode())
        return client

    def check_received(self, name, body):
        seen = wait_until(lambda: json_of(self.by_path("/received")).get(name), "it has arrived")
        assert seen == hashlib.md5(body).hexdigest()

    def check_half_close(self, client):
        """Reads `client` to its end, and only then sends, more than the guest's sockets hold."""
        name, body = unique(), guest_site.BLOCK * 6
        with client, client.makefile("rb") as answer:
            assert answer.read().endswith(b"over")
            client.sendall(name.encode() + b"\n" + body)
            client.shutdown(socket.SHUT_WR)
            self.check_received(name, body)

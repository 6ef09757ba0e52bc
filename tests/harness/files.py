"""A client of a sandbox's files, and archives to give it."""

import base64
import io
import tarfile
from urllib.parse import quote, urlencode

from harness.api import Command, unique


def b64(data):
    return base64.b64encode(data).decode()


class Files:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.api = sandbox.api

    def post(self, verb, *, key=None, **fields):
        return self.api.post(f"{self.sandbox.path}/files:{verb}", fields, key=key or unique())

    def do(self, verb, **fields):
        return self.post(verb, **fields).expect(200)

    def write(self, path, data, **fields):
        return self.post("write", path=path, data_base64=b64(data), **fields)

    def stat(self, path, **fields):
        return self.do("stat", path=path, **fields)["entry"]

    def names(self, path, **fields):
        return [entry["name"] for entry in self.do("list", path=path, **fields)["entries"]]

    def target(self, path, **query):
        return f"{self.sandbox.path}/files?" + urlencode({"path": path, **query}, quote_via=quote)

    def get(self, path, headers=None, **query):
        return self.api.get(self.target(path, **query), headers=headers)

    def put(self, path, data, headers=None, **query):
        headers = {"Content-Type": "application/octet-stream", **(headers or {})}
        return self.api.request("PUT", self.target(path, **query), data, headers=headers)

    def content(self, path, **query):
        answer = self.get(path, **query)
        assert answer.status == 200, answer
        return answer.body

    def begin_put(self, path, length, **query):
        """Sends only the head, and returns the socket."""
        connection = self.api.connect()
        connection.sendall(
            f"PUT {self.target(path, **query)} HTTP/1.1\r\nHost: x\r\nContent-Length: {length}\r\n"
            f"Authorization: Bearer {self.api.token}\r\n\r\n".encode()
        )
        return connection

    def new_folder(self):
        path = f"/tmp/{unique()}"
        self.do("mkdir", path=path)
        return path

    def watch_session(self, path, **fields):
        target = f"{self.sandbox.path}/file-watch-sessions"
        session = self.api.post(target, {"path": path, **fields}, key=unique()).expect(201)
        return Command(self.sandbox, {"session_id": session["id"], "attach": session["attach"]})


def entry(name, data=b"", **attributes):
    info = tarfile.TarInfo(name)
    info.size = len(data)
    for attribute, value in attributes.items():
        setattr(info, attribute, value)
    return info, io.BytesIO(data)


def folder(name, mode=0o755):
    return entry(name, type=tarfile.DIRTYPE, mode=mode)


def symlink(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=str(target))


def hard_link(name, target, data=b"", **attributes):
    return entry(name, data, type=tarfile.LNKTYPE, linkname=str(target), **attributes)


def tar_of(*entries):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for info, content in entries:
            archive.addfile(info, content)
    return buffer.getvalue()


def open_tar(data):
    return tarfile.open(fileobj=io.BytesIO(data))

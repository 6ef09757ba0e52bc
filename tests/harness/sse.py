"""A reader of server-sent events."""

import base64
import json
from dataclasses import dataclass

from harness import contract

# The event id that stands for the start of a command's output.
OUTPUT_START = 2**52


@dataclass(repr=False)
class Event:
    name: str
    data: dict
    id: int | str | None

    @property
    def output(self):
        return base64.b64decode(self.data.get("data_base64", ""), validate=True)

    def __repr__(self):
        return f"<{self.id} {self.data!r:.200}>"


class Stream:
    """An open event stream. It reads only when asked to, and keeps what it has read."""

    def __init__(self, connection, response):
        self.headers = response.headers
        self.events = []
        self._connection = connection
        self._response = response
        self._unread = self._parse()

    def __iter__(self):
        return self._unread

    def _parse(self):
        pending = b""
        while received := self._response.read1(1 << 18):
            *blocks, pending = (pending + received).split(b"\n\n")
            for block in blocks:
                lines = [line for line in block.decode().split("\n") if line and line[0] != ":"]
                if lines:
                    self.events.append(_parse_event(lines))
                    yield self.events[-1]
        self.close()
        if pending:
            raise ConnectionError("the stream ended inside an event")

    def close(self):
        self._response.close()
        self._connection.close()

    def read_until(self, name):
        for event in self:
            if event.name == name:
                return event
        raise AssertionError(f"no {name} in {self.events}")

    def read_until_stdout(self, text):
        while text not in self.stdout:
            self.read_until("stdout")
        return self

    def finish(self):
        for _ in self:
            pass
        return self

    def named(self, *names):
        return [event for event in self.events if event.name in names]

    @property
    def names(self):
        return [event.name for event in self.events]

    @property
    def last_id(self):
        return [event.id for event in self.events if event.id is not None][-1]

    @property
    def stdout(self):
        return b"".join(event.output for event in self.named("stdout"))

    @property
    def stderr(self):
        return b"".join(event.output for event in self.named("stderr"))

    @property
    def output(self):
        """Both channels, in the order of the stream."""
        return b"".join(event.output for event in self.events)

    @property
    def exit(self):
        """The data of `process_exited`, which nothing but `closed` may follow."""
        assert self.names[-2:] == ["process_exited", "closed"], self.events[-5:]
        return self.events[-2].data

    @property
    def ending(self):
        return self.exit["status"], self.exit["exit_code"]


def _parse_event(lines):
    fields = {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}
    assert len(fields) == len(lines), "a field is repeated"
    data = json.loads(fields["data"])
    contract.check_event(fields["event"], data)
    given = fields.get("id")
    return Event(fields["event"], data, int(given) if given and given.isdigit() else given)

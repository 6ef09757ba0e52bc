"""A client of the native API that checks every JSON answer against the OpenAPI document."""

import base64
import http.client
import json
import socket
import uuid
from urllib.parse import urlsplit

from harness import contract
from harness.sse import Stream
from harness.waiting import DEADLINE_SECONDS, wait_until

TEMPLATE = "seed:latest"
# A create from it is accepted and then fails, which gives a sandbox record without a VM.
ABSENT_TEMPLATE = "absent"
# A range set aside for documentation. Test clusters use it, in namespaces of their own.
CLUSTER_NETWORK = "198.51.100."
WAIT = {"Prefer": f"wait={DEADLINE_SECONDS}"}
EVENT_STREAM = {"Accept": "text/event-stream"}


def unique():
    return uuid.uuid4().hex


def unknown_id(prefix):
    return f"{prefix}_01900000-0000-7000-8000-{unique()[:12]}"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def succeeded(operation):
    assert operation["state"] == "succeeded", operation
    return operation["result"]


def failure_of(operation):
    assert operation["state"] == "failed", operation
    return operation["terminal_error_code"], operation["terminal_error"].get("reason")


def idle_policy(*stages, source="access", wake_on=()):
    """An `auto_lifecycle` with one condition set. Each stage is (delay, action)."""
    name = f"{source}_idle"
    return {
        "wake": {"on": list(wake_on)},
        "condition_sets": {name: {"kind": "inactivity", "activity_source": source}},
        "stages": [{"condition_set": name, "at": at, "action": action} for at, action in stages],
    }


class Answer:
    """A response. The body of an event stream is left unread, in `stream`."""

    def __init__(self, method, target, connection, response):
        self.status = response.status
        self.headers = response.headers
        self.body = self.json = self.stream = None
        content_type = self.headers.get_content_type()
        if content_type == "text/event-stream":
            self.stream = Stream(connection, response)
            return
        self.body = response.read()
        if content_type == "application/json" and method != "HEAD":
            self.json = json.loads(self.body)
            contract.check_answer(method, target, self.status, self.json)

    def __repr__(self):
        return f"<{self.status} {self.body!r:.500}>"

    def expect(self, status):
        assert self.status == status, self
        return self.json

    def expect_stream(self, status=200):
        assert self.status == status, self
        assert self.stream, self
        return self.stream

    @property
    def error(self):
        assert self.status >= 400, self
        return self.json.get("error", self.json)

    @property
    def refusal(self):
        return self.status, self.error["code"]

    @property
    def details(self):
        return {detail["key"]: detail["value"] for detail in self.error.get("details", [])}


class Api:
    def __init__(self, settings):
        """`settings` holds what `airlock env` prints. The server updates it when it restarts."""
        self.settings = settings

    @property
    def token(self):
        return self.settings["SPACE_API_TOKEN"]

    def address(self, data_plane=False):
        url = urlsplit(self.settings["SPACE_DATA_PLANE_URL" if data_plane else "SPACE_API_URL"])
        assert url.hostname == "127.0.0.1" or url.hostname.startswith(CLUSTER_NETWORK)
        return url.hostname, url.port

    def connect(self):
        return socket.create_connection(self.address(), DEADLINE_SECONDS)

    def request(self, method, target, body=None, *, key=None, headers=None, data_plane=False):
        """Sends `body` as JSON, or as it is if it is bytes. A header set to None is left out."""
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        fields = {
            **bearer(self.token),
            "Content-Type": None if body is None else "application/json",
            "Idempotency-Key": key,
            **(headers or {}),
        }
        fields = {name: value for name, value in fields.items() if value is not None}
        connection = http.client.HTTPConnection(*self.address(data_plane), DEADLINE_SECONDS)
        connection.request(method, target, body, fields)
        answer = Answer(method, target, connection, connection.getresponse())
        if not answer.stream:
            connection.close()
        return answer

    def get(self, target, **options):
        return self.request("GET", target, **options)

    def post(self, target, body=None, **options):
        return self.request("POST", target, body, **options)

    def pages(self, path, limit):
        query = f"{path}?limit={limit}"
        page = self.get(query).expect(200)
        yield page["data"]
        while page["next_cursor"]:
            page = self.get(f"{query}&cursor={page['next_cursor']}").expect(200)
            yield page["data"]

    def list(self, path, limit=100):
        return [item for page in self.pages(path, limit) for item in page]

    def sandbox_ids(self):
        return [sandbox["id"] for sandbox in self.list("/v1/sandboxes")]

    def await_operation(self, operation_id):
        return self.get(f"/v1/operations/{operation_id}", headers=WAIT).expect(200)

    def begin_create(self, *, key=None, **fields):
        body = fields if "snapshot" in fields else {"template": TEMPLATE, **fields}
        answer = self.post("/v1/sandboxes", body, key=key or unique())
        return Sandbox(self, answer.expect(202))

    def create(self, **fields):
        sandbox = self.begin_create(**fields)
        operation = sandbox.await_create()
        assert operation["state"] == "succeeded", operation
        return sandbox


class Sandbox:
    def __init__(self, api, accepted):
        self.api = api
        self.id = accepted["sandbox_id"]
        self.operation_id = accepted.get("operation_id")
        self.children = []
        self.path = f"/v1/sandboxes/{self.id}"

    def read(self):
        return self.api.get(self.path).expect(200)

    @property
    def state(self):
        return self.read()["state"]

    @property
    def state_and_reason(self):
        read = self.read()
        return read["state"], read["state_reason"] and read["state_reason"]["code"]

    def await_state(self, state):
        wait_until(lambda: self.state == state, f"the sandbox is {state}")

    def post_action(self, verb, body=None, *, key=None):
        return self.api.post(f"{self.path}:{verb}", body, key=key or unique())

    def begin(self, verb, *, key=None, **fields):
        """Returns the operation's id."""
        return self.post_action(verb, fields or None, key=key).expect(202)["operation_id"]

    def attempt(self, verb, **fields):
        """Returns the operation, however it ended."""
        return self.api.await_operation(self.begin(verb, **fields))

    def do(self, verb, **fields):
        """Returns the result of an action that must succeed."""
        return succeeded(self.attempt(verb, **fields))

    def fork(self, **fields):
        children = [Sandbox(self.api, each) for each in self.do("fork", **fields)["results"]]
        self.children += children
        return children

    def checkpoint(self, **fields):
        return self.do("checkpoint", **fields)["controller_response"]["snapshot_id"]

    def steps(self):
        return self.api.list(f"{self.path}/steps")

    def record(self, kind=None, **wanted):
        entries = self.api.list(f"{self.path}/record", limit=1000)
        wanted |= {"kind": kind} if kind else {}
        return [entry for entry in entries if wanted.items() <= entry.items()]

    def current_step(self):
        (number,) = (step["number"] for step in self.steps() if step["current"])
        return number

    def patch(self, **fields):
        return self.api.request("PATCH", self.path, fields, key=unique(), headers=WAIT)

    def update(self, **fields):
        operation = self.patch(**fields).expect(202)["operation"]
        assert operation["kind"] == "update_sandbox"
        succeeded(operation)

    def set_timeout(self, seconds):
        return self.post_action("set_timeout", {"timeout": f"{seconds}s"})

    def processes(self):
        return self.api.list(f"{self.path}/processes")

    def existing_command(self, session_id):
        attach = self.api.post(f"{self.path}/sessions/{session_id}:attach").expect(200)
        return Command(self, {"session_id": session_id, "attach": attach})

    def await_create(self):
        return self.api.await_operation(self.operation_id)

    def delete(self, key=None):
        answer = self.api.request("DELETE", self.path, key=key or unique(), headers=WAIT)
        operation = answer.expect(202)["operation"]
        assert operation["state"] == "succeeded", operation
        return operation

    def post_command(self, command, *, key=None, headers=None, **fields):
        """`command` is an argv, or a string for `sh -c`."""
        argv = ["sh", "-c", command] if isinstance(command, str) else command
        body = {"command": argv, **fields}
        return self.api.post(f"{self.path}/commands", body, key=key or unique(), headers=headers)

    def command(self, command, **fields):
        """Creates a command without starting it."""
        return Command(self, self.post_command(command, **fields).expect(201))

    def run(self, command, **fields):
        return self.command(command, **fields).attach().finish()

    def output_of(self, command, **fields):
        """Runs a command that must succeed, and returns its standard output as stripped text."""
        stream = self.run(command, **fields)
        assert stream.ending == ("exited", 0), stream.stderr
        return stream.stdout.decode().strip()


class Command:
    def __init__(self, sandbox, created):
        self.sandbox = sandbox
        self.api = sandbox.api
        self.created = created
        self.id = created["session_id"]
        self.token = created["attach"]["token"]
        self.events_path = f"/v1/sessions/{self.id}/events"
        self.process_path = f"{sandbox.path}/processes/{self.id}"

    def try_attach(self, after=None, token=None):
        cursor = None if after is None else str(after)
        headers = {**bearer(token or self.token), "Last-Event-ID": cursor}
        return self.api.get(self.events_path, headers=headers, data_plane=True)

    def attach(self, after=None, token=None):
        return self.try_attach(after, token).expect_stream()

    def new_token(self):
        return self.api.post(f"{self.sandbox.path}/sessions/{self.id}:attach").expect(200)["token"]

    def process(self):
        return self.api.get(self.process_path).expect(200)

    def has_exited(self):
        return self.process().get("state") == "exited"

    def signal(self, number):
        return self.api.post(f"{self.process_path}:signal", {"signal": int(number)})

    def kill(self):
        return self.api.post(f"{self.process_path}:kill")

    def input(self, offset, data=b"", **fields):
        if data:
            fields["data_base64"] = base64.b64encode(data).decode()
        return self.api.post(f"{self.process_path}:input", {"offset": offset, **fields})

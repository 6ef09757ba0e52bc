"""A tenant with one of everything, and a valid request for each route of both APIs."""

import contextlib
import http.client
import json
import re
import uuid
from dataclasses import dataclass, field

from harness import contract, images
from harness.api import WAIT, bearer, idle_policy, unique
from harness.tenants import TOKENS
from harness.vault import refer_to, set_secret
from harness.volumes import Volume
from harness.waiting import DEADLINE_SECONDS

METHODS = ("get", "post", "put", "patch", "delete")
PORT = 8000


def native_routes():
    return {
        f"{method.upper()} {'' if 'servers' in item else '/v1'}{path}"
        for path, item in contract.DOCUMENT["paths"].items()
        for method in item.keys() & METHODS
    }


def e2b_routes():
    """Those of the control plane. The others take a sandbox's own token, and no tenant's."""
    sources = [file.read_text() for file in (contract.ROOT / "http/e2b").glob("*.cpp")]
    tables = [text for text in sources if re.search(r"vector<Route> \w+\(\) \{", text)]
    entries = re.findall(r'\{"([A-Z]{3,7})",\s*([^,]+),\s*[^"\s]', "".join(tables))
    return {f"E2B {method} {json.loads(path).replace('*', '')}" for method, path in entries}


def send(api, method, target, body=None, headers=None):
    """Returns the status and the text, which is empty for an event stream."""
    if body is not None and not isinstance(body, bytes):
        body = json.dumps(body).encode()
    connection = http.client.HTTPConnection(*api.address(), DEADLINE_SECONDS)
    with contextlib.closing(connection):
        connection.request(
            method, target, body, {"Content-Type": "application/json", **(headers or {})}
        )
        with connection.getresponse() as response:
            is_stream = response.headers.get_content_type() == "text/event-stream"
            return response.status, "" if is_stream else response.read().decode(errors="replace")


def e2b(api, method, target, body=None):
    """A request to the control plane that must succeed."""
    status, text = send(api, method, target, body, {"X-API-Key": api.token})
    assert status < 300, text
    return json.loads(text or "null")


def hex_digits_of(identifier):
    return uuid.UUID(identifier.partition("_")[2]).hex


def make_things(api, layout):
    """Returns the sandbox, and the names of all things by the words that cases use for them."""
    template = images.Template(api, unique(), snapshot=False)
    origin = images.from_layout(api, layout)
    job = template.build(origin, build_config=images.SMALL, publish_tags=["latest", "spare"])
    base = images.from_template(template.name)
    template.build(base, {"env": {"vars": {"A": "1"}}}, publish_tags=["old"])
    api.request("DELETE", f"{template.path}/tags/old").expect(204)
    release, untagged = template.releases()
    announced = e2b(api, "POST", "/v3/templates", {"name": unique()})
    files_hash = unique()
    url = e2b(api, "GET", f"/templates/{template.name}/files/{files_hash}")["url"]
    assert send(api, "PUT", url[url.index("/templates") :], images.tar())[0] == 204

    policy = idle_policy(("3600s", "pause"), wake_on=["access", "command"])
    sandbox = api.create(template=template.name, auto_lifecycle=policy, steps=True)
    snapshot_name = f"named-{unique()}"
    e2b(api, "POST", f"/sandboxes/{sandbox.id}/snapshots", {"name": snapshot_name})
    snapshot = sandbox.checkpoint()
    command = sandbox.command(["cat"], stdin=True)
    command.input(0, b"up\n").expect(200)
    api.post(f"{sandbox.path}/ports/{PORT}/open", key=unique()).expect(200)
    token = api.post(TOKENS, {"role": "member"}).expect(201)
    secret = set_secret(api, unique(), "value", "a.test")["name"]
    # No sandbox has the label, so nothing is sent. The server must allow 127.0.0.1.
    webhook = {"url": api.settings["SPACE_API_URL"], "labels": {"absent": "label"}}
    return sandbox, {
        "secret": secret,
        "volume_id": Volume(api).id,
        "webhook_id": api.post("/v1/webhooks", webhook, key=unique()).expect(201)["id"],
        "secret_id": e2b(api, "POST", "/secrets", {"name": unique(), "value": "value"})["secretID"],
        "reference_id": refer_to(api, secret),
        "sandbox_id": sandbox.id,
        "sandbox": hex_digits_of(sandbox.id),
        "operation_id": sandbox.operation_id,
        "snapshot_id": snapshot,
        "snapshot": hex_digits_of(snapshot),
        "snapshot_name": snapshot_name,
        "session_id": command.id,
        "name": template.name,
        "job_id": job["job_id"],
        "build": job["job_id"].removeprefix("build_"),
        "announced_name": announced["templateID"],
        "announced": announced["buildID"],
        "release_id": release["id"],
        "untagged_id": untagged["id"],
        "hash": files_hash,
        "token_id": token["id"],
        "token": token["token"],
        "tenant": api.get("/v1/caller").expect(200)["tenant"],
        "second_name": images.Template(api, unique()).name,
        "second_sandbox": hex_digits_of(api.create(template=template.name).id),
    }


def things_like(things):
    """Names of the same forms, which nothing has ever had."""
    ending = unique()[:12]
    return {word: name[:-12] + ending for word, name in things.items()}


@dataclass
class Case:
    """`{word}` in a path, query or body stands for the thing that `make_things` calls so."""

    route: str
    body: object = None
    query: str = ""
    words: dict = field(default_factory=dict)  # Other things for the path's parameters.
    stranger_gets: int = 404
    shows: str = ""  # A list: the thing that its owner sees in it.
    makes: bool = False  # It makes something of the caller's own.
    owner_gets: int | None = None  # If not a success.

    @property
    def method(self):
        return self.route.split()[-2]

    def send(self, api, things):
        values = {"port": str(PORT), "tag": "spare", "process_id": things["session_id"], **things}
        values["step"] = "0"
        values |= {parameter: things[word] for parameter, word in self.words.items()}

        def fill(text):
            return re.sub(r"\{(\w+)\}", lambda found: values[found[1]], text)

        body = None if self.body is None else fill(json.dumps(self.body)).encode()
        key = {"X-API-Key": api.token} if self.route.startswith("E2B") else bearer(api.token)
        headers = {**key, **WAIT, "Idempotency-Key": unique()}
        return send(api, self.method, fill(self.route.split()[-1] + self.query), body, headers)

"""A receiver of webhooks, which checks each as the Standard Webhooks scheme says."""

import base64
import hmac
import http.server
import json
import threading

from harness import contract
from harness.api import unique
from harness.waiting import wait_until

WEBHOOKS = "/v1/webhooks"


class Receiver(http.server.ThreadingHTTPServer):
    """It answers with `status`. `taken` has the events that got a success, repeats too."""

    def __init__(self, address="127.0.0.1"):
        super().__init__((address, 0), _Handler)
        self.url = f"http://{address}:{self.server_port}/in?key=opensesame"
        self.status = 204
        self.requests = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def subscribe(self, api, **fields):
        made = api.post(WEBHOOKS, {"url": self.url, **fields}, key=unique()).expect(201)
        self._key = base64.b64decode(made["secret"].removeprefix("whsec_"))
        return made

    @property
    def taken(self):
        return [self._verified(*rest) for status, *rest in self.requests if status == 204]

    def _verified(self, path, headers, body):
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
        signature = base64.b64encode(hmac.digest(self._key, signed, "sha256")).decode()
        assert headers["webhook-signature"] == f"v1,{signature}"
        event = json.loads(body)
        contract.check_schema("FleetEvent", event)
        assert (path, event["id"]) == ("/in?key=opensesame", headers["webhook-id"])
        return event

    def story_of(self, sandbox):
        """The types of its events, once it is deleted, with no repeats."""

        def types():
            own = [one for one in self.taken if one["data"]["sandbox_id"] == sandbox.id]
            return list({one["id"]: one["type"] for one in own}.values())

        wait_until(lambda: "sandbox.deleted" in types(), "the deletion has been told")
        return types()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.status
        self.server.requests.append((status, self.path, self.headers, body))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_):
        pass

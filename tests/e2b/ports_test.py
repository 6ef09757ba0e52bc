"""Who can reach the ports of a sandbox made through the SDK."""

import http.client
import http.server
import json

from e2b import Sandbox

from harness.waiting import wait_until
from sdk import native_id

ECHO_HEADERS = """
import http.server, json
class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({k.lower(): v for k, v in self.headers.items()}).encode())
http.server.HTTPServer(("127.0.0.1", 8000), Echo).serve_forever()
"""


def visit(api, sandbox, port, **headers):
    host = sandbox.get_host(port)
    assert host.endswith(":" + api.settings["SPACE_API_URL"].rpartition(":")[2])
    connection = http.client.HTTPConnection(api.settings["SPACE_API_URL"].removeprefix("http://"))
    names = {name.replace("_", "-"): value for name, value in headers.items()}
    connection.request("GET", "/", headers={"Host": host, **names})
    response = connection.getresponse()
    return response.status, json.load(response)


def start_echo(api, sandbox, **headers):
    sandbox.commands.run('python3 -c "$CODE"', envs={"CODE": ECHO_HEADERS}, background=True)
    wait_until(lambda: visit(api, sandbox, 8000, **headers)[0] == 200, "the port answers")


def test_ports_are_public_until_one_is_closed_or_the_sandbox_goes(create, api):
    sandbox = create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    status, body = visit(api, sandbox, 8000)
    assert (status, body["message"]) == (502, "The sandbox is running but port is not open")
    start_echo(api, sandbox)
    sandbox.pause()
    assert visit(api, sandbox, 8000)[1]["host"] == sandbox.get_host(8000)

    path = f"/v1/sandboxes/{native_id(sandbox)}/ports/8000"
    api.post(f"{path}/close", key="close").expect(200)
    assert visit(api, sandbox, 8000)[0] == 404
    (fork,) = sandbox.fork()
    assert visit(api, fork, 8000)[0] == 502
    assert visit(api, fork, 49999)[0] == 403
    fork.kill()
    sandbox.kill()
    assert visit(api, sandbox, 8001) == (
        502,
        {"code": 502, "message": "The sandbox was not found", "sandboxId": sandbox.sandbox_id},
    )


def test_header_names_pass_as_they_were_sent(create, api):
    sandbox = create()
    code = ECHO_HEADERS.replace("k.lower()", "k").replace(
        "self.end_h", 'self.send_header("X-OwN", "1"); self.end_h'
    )
    sandbox.commands.run('python3 -c "$CODE"', envs={"CODE": code}, background=True)
    wait_until(lambda: visit(api, sandbox, 8000)[0] == 200, "the port answers")
    assert {"Host", "SOAPAction"} <= visit(api, sandbox, 8000, SOAPAction="a")[1].keys()
    answer = api.get("/", headers={"Host": sandbox.get_host(8000), "Authorization": None})
    assert "X-OwN" in list(answer.headers)


def test_private_ports_take_a_token_that_the_guest_never_sees(create, api):
    sandbox = create(network={"allow_public_traffic": False, "mask_request_host": "app:${PORT}"})
    token = sandbox.traffic_access_token
    start_echo(api, sandbox, e2b_traffic_access_token=token)
    assert visit(api, sandbox, 8000)[0] == 403
    assert visit(api, sandbox, 8000, e2b_traffic_access_token=token[::-1])[0] == 403

    key = api.settings["E2B_API_KEY"]
    _, seen = visit(api, sandbox, 8000, e2b_traffic_access_token=token, x_api_key=key)
    assert seen["host"] == "app:8000"
    assert token not in str(seen)
    assert key not in str(seen)
    assert Sandbox.connect(sandbox.sandbox_id).traffic_access_token == token

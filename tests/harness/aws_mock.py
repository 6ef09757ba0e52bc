"""S3, STS, a container's agent and an instance's metadata service, on one port of loopback."""

import base64
import hashlib
import json
import re
import socket
import threading
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from harness.api import unique

ROLES = "/latest/meta-data/iam/security-credentials/"
ROLE_ARN = "arn:aws:iam::123456789012:role/airlock"


@dataclass
class Key:
    id: str
    token: str | None
    expires: datetime

    def fields(self, token_name):
        expiration = self.expires.strftime("%Y-%m-%dT%H:%M:%SZ")
        secret = {"SecretAccessKey": "secret", token_name: self.token}
        return {"AccessKeyId": self.id, **secret, "Expiration": expiration}


def error(status, code, headers=None):
    return status, f"<Error><Code>{code}</Code><Message>no</Message></Error>", headers or {}


class AwsMock:
    def __init__(self):
        self.proof = unique()  # What the agent and STS want for a key.
        self.lifetime = timedelta(hours=1)
        self.keys = {}
        self.used_keys = []
        self.hosts = set()
        self.objects = {}
        self.upsets = []  # Answers for S3's next calls. None resets the connection.
        self._metadata_token = unique()

    def __enter__(self):
        mock = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def serve(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                answer = mock._answer(self, body)
                if answer is None:
                    self.close_connection = True
                    self.connection.shutdown(socket.SHUT_RDWR)
                    return
                status, content, headers = answer
                content = content.encode() if isinstance(content, str) else content
                self.send_response(status)
                for name, value in (headers | {"Content-Length": len(content)}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_PUT = do_POST = do_DELETE = serve

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def issue(self, is_temporary=True):
        token = f"{unique()}+/=" if is_temporary else None
        key = Key(unique()[:20], token, datetime.now(UTC) + self.lifetime)
        self.keys[key.id] = key
        return key

    def _answer(self, request, body):
        if request.path.startswith("/latest/"):
            return self._as_instance(request)
        if request.path == "/agent":
            is_known = request.headers["Authorization"] == self.proof
            return (
                (200, json.dumps(self.issue().fields("Token")), {}) if is_known else (401, "", {})
            )
        return self._as_sts(body) if request.command == "POST" else self._as_s3(request, body)

    def _as_instance(self, request):
        if (request.command, request.path) == ("PUT", "/latest/api/token"):
            has_ttl = request.headers["X-aws-ec2-metadata-token-ttl-seconds"]
            return (200, self._metadata_token, {}) if has_ttl else (400, "", {})
        if request.headers["X-aws-ec2-metadata-token"] != self._metadata_token:
            return 401, "", {}
        if request.path == ROLES:
            return 200, "a+role", {}
        if request.path == f"{ROLES}a+role":
            return 200, json.dumps({"Code": "Success", **self.issue().fields("Token")}), {}
        return 404, "", {}

    def _as_sts(self, body):
        form = {name: values[0] for name, values in parse_qs(body.decode()).items()}
        wanted = {"Action": "AssumeRoleWithWebIdentity", "Version": "2011-06-15"}
        wanted |= {"RoleArn": ROLE_ARN, "WebIdentityToken": self.proof}
        if not form.pop("RoleSessionName", None) or form != wanted:
            return (
                400,
                f"<ErrorResponse>{error(400, 'InvalidIdentityToken')[1]}</ErrorResponse>",
                {},
            )
        fields = self.issue().fields("SessionToken").items()
        text = "".join(f"<{name}>{value}</{name}>" for name, value in fields)
        action = wanted["Action"]
        for name in ("Credentials", f"{action}Result", f"{action}Response"):
            text = f"<{name}>{text}</{name}>"
        return 200, text, {}

    def _as_s3(self, request, body):
        if self.upsets:
            return self.upsets.pop(0)
        key = self.keys.get(re.search(r"Credential=(\w+)/", request.headers["Authorization"])[1])
        if key is None or request.headers["x-amz-security-token"] != key.token:
            return error(403, "InvalidAccessKeyId")
        self.used_keys.append(key.id)
        self.hosts.add(request.headers["Host"])
        path = urlsplit(request.path).path
        if request.command == "PUT":
            # As a bucket with Object Lock does.
            if base64.b64decode(request.headers["Content-MD5"]) != hashlib.md5(body).digest():
                return error(400, "BadDigest")
            self.objects[path] = body, {"x-amz-meta-sha256": request.headers["x-amz-meta-sha256"]}
            return 200, "", {}
        if "list-type=2" in request.path:
            return 200, "<ListBucketResult></ListBucketResult>", {}
        if request.command == "DELETE":
            return 204, "", {}
        return (200, *self.objects[path]) if path in self.objects else error(404, "NoSuchKey")

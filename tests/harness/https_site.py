"""An HTTPS server for an island's far side, and the certificate authority that vouches for it.

    authority = Authority(workspace.root / "authority")
    site = Site(island, PUBLIC, authority, ["git.test", "api.test"], token="…")
    server = workspace.serve(env=authority.env)

What a request gets depends on its path, and not on its host:

| `/NAME.git/…`        | A git repository that takes pushes. Private |
| `/simple/…`          | A pip index with the package `greeting`. Private |
| `/npm/…`             | An npm registry with the package `greeting`. Private |
| `…/redirect?to=URL`  | 302 |
| Anything else        | The request, as JSON |

What is private needs the token in `Authorization`: after `Bearer`, or as Basic's password.
"""

import base64
import datetime
import gzip
import io
import ipaddress
import json
import os
import re
import socketserver
import ssl
import subprocess
import sys
import zipfile
from dataclasses import asdict, dataclass
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness.api import unique
from harness.images import entry, tar

WHEEL_NAME = "greeting-1.0-py3-none-any.whl"
PRIVATE_PATH = re.compile(r"^/simple/|^/npm/|\.git/(info/|git-|HEAD)")
GIT_ENV = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}


def _named(text):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _alternative_name(host):
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


class Authority:
    """It stands for the public ones. A server that runs with `env` trusts it."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder = folder
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _named(f"Test authority {unique()}")
        usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        self.pem = self._sign(self._name, self._key, x509.BasicConstraints(True, None), usage)
        self.file = folder / "authority.pem"
        self.file.write_bytes(self.pem)
        self.env = {"SSL_CERT_FILE": str(self.file)}

    def _sign(self, subject, key, *extensions):
        now, month = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=30)
        draft = x509.CertificateBuilder(
            self._name, subject, key.public_key(), x509.random_serial_number()
        )
        draft = draft.not_valid_before(now - month).not_valid_after(now + month)
        for extension in (
            *extensions,
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ):
            draft = draft.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        return draft.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    def context_for(self, hosts):
        """A server's TLS context, with a certificate for these names and addresses."""
        key = ec.generate_private_key(ec.SECP256R1())
        names = x509.SubjectAlternativeName(map(_alternative_name, hosts))
        key_text = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        file = self.folder / f"{unique()}.pem"
        file.write_bytes(self._sign(_named("Test server"), key, names) + key_text)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(file)
        return context


def token_in(authorization):
    scheme, _, rest = (authorization or "").partition(" ")
    return base64.b64decode(rest).decode().partition(":")[2] if scheme == "Basic" else rest


@dataclass
class Request:
    method: str
    target: str
    headers: dict  # With names in lower case.
    body_bytes: int

    @property
    def host(self):
        return self.headers["host"]

    @property
    def token(self):
        return token_in(self.headers.get("authorization"))


def _wheel():
    files = {
        "greeting.py": "print('hello from the private index')\n",
        "greeting-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n",
        "greeting-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "greeting-1.0.dist-info/RECORD": "",
    }
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        for name, text in files.items():
            writer.writestr(name, text)
    return archive.getvalue()


NPM_MANIFEST = {"name": "greeting", "version": "1.0.0"}
NPM_PACKAGE = gzip.compress(
    tar(
        entry("package/package.json", json.dumps(NPM_MANIFEST).encode()),
        entry("package/index.js", b"console.log('hello from the private registry')\n"),
    )
)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            body += chunk
        return body

    def answer(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def answer_json(self, value):
        self.answer(200, json.dumps(value).encode(), {"Content-Type": "application/json"})

    def serve_git(self, path, query, body):
        variables = {
            "GIT_PROJECT_ROOT": str(self.server.site.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "agent",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        done = subprocess.run(
            ["git", "http-backend"], input=body, env=GIT_ENV | variables, stdout=subprocess.PIPE
        )
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.answer(int(headers.pop("Status", "200")[:3]), content, headers)

    def serve_package(self, path):
        if path == "/simple/greeting/":
            link = f'<a href="{WHEEL_NAME}">{WHEEL_NAME}</a>'
            self.answer(200, link.encode(), {"Content-Type": "text/html"})
        elif path == f"/simple/greeting/{WHEEL_NAME}":
            self.answer(200, _wheel())
        elif path == "/npm/greeting":
            dist = {"tarball": f"https://{self.headers['Host']}/npm/greeting.tgz"}
            versions = {"1.0.0": NPM_MANIFEST | {"dist": dist}}
            tags = {"latest": "1.0.0"}
            self.answer_json({"name": "greeting", "dist-tags": tags, "versions": versions})
        elif path == "/npm/greeting.tgz":
            self.answer(200, NPM_PACKAGE)
        else:
            self.answer(404)

    def serve(self):
        body = self.read_body()
        headers = {name.lower(): ", ".join(self.headers.get_all(name)) for name in self.headers}
        request = Request(self.command, self.path, headers, len(body))
        self.server.site.requests.append(request)
        path, _, query = self.path.partition("?")
        if path.endswith("/redirect"):
            self.answer(302, headers={"Location": parse_qs(query)["to"][0]})
        elif not PRIVATE_PATH.search(path):
            self.answer_json(asdict(request))
        elif request.token != self.server.site.token:
            self.answer(401, headers={"WWW-Authenticate": 'Basic realm="private"'})
        elif ".git/" in path:
            self.serve_git(path, query, body)
        else:
            self.serve_package(path)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = serve


class _TlsServer(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    request_queue_size = 128

    def finish_request(self, request, client_address):
        # Here, so that a slow handshake holds up no other.
        with self.site.context.wrap_socket(request, server_side=True) as connection:
            super().finish_request(connection, client_address)

    def handle_error(self, request, client_address):
        # A client may hang up, or refuse the certificate.
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


class Site:
    """`requests` lists all that it got. A test may change its `token`."""

    def __init__(self, island, address, authority, hosts, token=None, port=443):
        self.token = token or unique()
        self.requests = []
        self.context = authority.context_for(hosts)
        self.folder = authority.folder / unique()
        self.folder.mkdir()
        island.serve(_TlsServer, (address, port), _Handler).site = self

    def git(self, repository, *arguments, stdin=""):
        """Runs git in one of its repositories, such as `team/app.git`."""
        command = ["git", "--git-dir", self.folder / repository, *arguments]
        return subprocess.check_output(command, input=stdin, env=GIT_ENV, text=True).strip()

    def add_repository(self, repository, files):
        """Its branch `main` gets one commit with these files, given as text by name."""
        (self.folder / repository).mkdir(parents=True)
        self.git(repository, "init", "--quiet", "--bare", "--initial-branch=main")
        script = "commit refs/heads/main\ncommitter Ali <ali@example.com> 0 +0000\ndata 6\nBegin\n"
        for name, text in files.items():
            script += f"M 644 inline {name}\ndata {len(text.encode())}\n{text}\n"
        self.git(repository, "fast-import", "--quiet", stdin=script)

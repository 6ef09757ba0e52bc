"""A case for every route, in an order in which the owner of the things can send them all."""

from harness.pools import POLICIES, POOLS
from harness.route_walk import PORT, Case
from harness.vault import REFERENCES, reference_request

SANDBOX = "/v1/sandboxes/{sandbox_id}"
PROCESS = SANDBOX + "/processes/{process_id}"
SESSION = SANDBOX + "/sessions/{session_id}"
TEMPLATES = "/admin/api/v1/templates"
TEMPLATE = TEMPLATES + "/{name}"
RELEASES = "/admin/api/v1/template-releases"
NODES = "/admin/api/v1/nodes"
FILE = {"path": "/tmp/file"}
CONTENT = {**FILE, "data_base64": "YQ=="}
FOR_OPERATORS = {"stranger_gets": 403, "owner_gets": 403}


def listing(route, shows, query=""):
    return Case(route, query=query, stranger_gets=200, shows=shows)


def bare(method, prefix, *endings):
    return [Case(f"{method} {prefix}{ending}") for ending in endings]


NAMING_NOTHING = [
    Case("GET /healthz", stranger_gets=200),
    Case("GET /readyz", stranger_gets=200),
    Case("GET /v1/audit/key", stranger_gets=200),
    Case("POST /admin/api/v1/blobs", "content", stranger_gets=201, makes=True),
]

# No API token opens these, not even the owner's.
WITH_OTHER_TOKENS = [
    Case("GET /v1/sessions/{session_id}/events", stranger_gets=400, owner_gets=400),
    Case("GET /v1/sessions/{session_id}/attach", stranger_gets=400, owner_gets=400),
    Case("E2B PUT /templates/uploads/{hash}", "content", stranger_gets=401, owner_gets=401),
    *(
        Case(f"E2B {method} /volumecontent/{{volume_id}}/{kind}", stranger_gets=401, owner_gets=401)
        for kind, methods in [
            ("file", "GET PUT"),
            ("dir", "GET POST"),
            ("path", "GET PATCH DELETE"),
        ]
        for method in methods.split()
    ),
]

TENANCY = [
    listing("GET /v1/caller", "tenant"),
    listing("GET /v1/capacity", "tenant"),
    listing("GET /v1/disk", "tenant"),
    listing("GET /admin/api/v1/tokens", "token_id"),
    Case("POST /admin/api/v1/tokens:revoke", {"token": "{token}"}),
    Case("DELETE /admin/api/v1/tokens/{token_id}"),
    Case("POST /admin/api/v1/tokens:rotate", **FOR_OPERATORS),
    Case("POST /admin/api/v1/tokens:link", stranger_gets=201, makes=True),
    Case("POST /admin/api/v1/tokens:redeem", {"ticket": "x"}, stranger_gets=401, owner_gets=401),
    Case("POST /admin/api/v1/tokens", {"tenant": "{tenant}", "role": "member"}),
    Case("GET /admin/api/v1/tenants", **FOR_OPERATORS),
    Case("PATCH /admin/api/v1/tenants/{tenant}", {"limits": {}}, **FOR_OPERATORS),
    Case("POST /admin/api/v1/log/rebuild", **FOR_OPERATORS),
    Case("POST /admin/api/v1/stock-templates:check", **FOR_OPERATORS),
    Case("POST /admin/api/v1/stock-templates:refresh", **FOR_OPERATORS),
    Case("POST /admin/api/v1/backups", {"staging_area": "x"}, **FOR_OPERATORS),
    *(Case(f"GET {path}", **FOR_OPERATORS) for path in (POOLS, POLICIES)),
    *(
        Case(f"PUT {path}", {"template_name": "{name}"}, **FOR_OPERATORS)
        for path in (POOLS, POLICIES)
    ),
    Case(f"DELETE {POOLS}/{{pool_id}}", words={"pool_id": "release_id"}, **FOR_OPERATORS),
    Case("GET /metrics", **FOR_OPERATORS),
    Case(f"GET {NODES}", **FOR_OPERATORS),
    Case(f"GET {NODES}/{{node}}", words={"node": "name"}, **FOR_OPERATORS),
    *(
        Case(f"POST {NODES}/{{node}}:{action}", words={"node": "name"}, **FOR_OPERATORS)
        for action in ("drain", "resume", "forget")
    ),
    Case("POST /admin/api/v1/sandboxes/{sandbox_id}:move", **FOR_OPERATORS),
    Case("GET /admin/api/v1/sandboxes/{sandbox_id}/whereabouts", **FOR_OPERATORS),
]

LISTS = [
    listing("GET /v1/sandboxes", "sandbox_id", "?include_deleted=true"),
    listing("GET /v1/sandboxes", "sandbox_id"),
    listing("GET /v1/audit", "sandbox_id", "?output=true"),
    listing("GET /v1/audit", "sandbox_id", "?format=csv"),
    listing("GET /v1/snapshots", "snapshot_id"),
    listing("GET /v1/sandboxes", "sandbox_id", "?template={name}"),
    listing("GET /v1/usage", "sandbox_id", "?group_by=sandbox"),
    listing("GET /v1/webhooks", "webhook_id"),
    listing("GET /v1/volumes", "volume_id"),
    listing("E2B GET /volumes", "volume_id"),
    Case("GET /v1/volumes/{volume_id}"),
    Case("E2B GET /volumes/{volume_id}"),
    Case("GET /v1/events", stranger_gets=200),
    listing("GET /v1/templates", "name"),
    listing(f"GET {TEMPLATES}", "name"),
    listing(f"GET {RELEASES}", "release_id"),
    listing("E2B GET /sandboxes", "sandbox"),
    listing("E2B GET /v2/sandboxes", "sandbox"),
    listing("E2B GET /v2/sandboxes", "sandbox", "?template={name}"),
    listing("E2B GET /snapshots", "snapshot"),
    listing("E2B GET /snapshots", "snapshot", "?sandboxID={sandbox}"),
    listing("E2B GET /snapshots", "snapshot", "?name={snapshot}"),
    listing("E2B GET /snapshots", "snapshot_name", "?name={snapshot_name}"),
    listing("E2B GET /templates", "name"),
    listing("E2B GET /v2/templates", "name"),
]

READS = [
    *bare("GET", SANDBOX, "", "/stats", "/lifecycle-events", "/history", "/network-policy"),
    *bare("GET", SANDBOX, "/snapshots", "/snapshots/{snapshot_id}", "/processes", "/ports"),
    *bare("GET", SANDBOX, "/metrics-stream", "/usage", "/record", "/steps", "/steps/{step}"),
    *bare("GET", "", f"{SANDBOX}/sessions", SESSION, PROCESS, "/v1/templates/{name}"),
    *bare("GET", SANDBOX, "/state", "/audit", "/sessions/{session_id}/output"),
    *bare("GET", "/v1/operations/{operation_id}", "", "/events"),
    *bare("GET", TEMPLATE, "", "/base-snapshot-policy", "/builds"),
    *bare("GET", TEMPLATE, "/builds/{job_id}", "/builds/{job_id}/log"),
    *bare("E2B GET", "/sandboxes/{sandbox}", "", "/metrics", "/logs"),
    Case("E2B GET /v2/sandboxes/{sandbox}/logs"),
    *bare("E2B GET", "", "/v2/templates/{name}", "/templates/aliases/{name}"),
    *bare("E2B GET", "/templates/{name}", "/tags", "/builds", "/builds/{build}/status"),
    Case(
        "E2B GET /templates/{name}/builds/{build}/status",
        words={"name": "announced_name", "build": "announced"},
    ),
]

INSIDE = [
    Case(f"POST {SANDBOX}/files:mkdir", {"path": "/tmp/folder"}),
    Case(f"POST {SANDBOX}/files:changes_enable", {"roots": ["/tmp"]}),
    Case(f"PUT {SANDBOX}/files", "content", "?path=/tmp/file"),
    Case(f"GET {SANDBOX}/files", query="?path=/tmp/file"),
    Case(f"GET {SANDBOX}/diff", query="?from=0&to=0"),
    Case(f"POST {SANDBOX}/files:write", CONTENT),
    Case(f"POST {SANDBOX}/files:write_batch", {"entries": [CONTENT]}),
    Case(f"POST {SANDBOX}/files:stat", FILE),
    Case(f"POST {SANDBOX}/files:read", {**FILE, "length": 1}),
    Case(f"POST {SANDBOX}/files:list", {"path": "/tmp"}),
    Case(f"POST {SANDBOX}/files:rename", {"old_path": "/tmp/folder", "new_path": "/tmp/moved"}),
    Case(f"POST {SANDBOX}/files:remove", FILE),
    Case(f"POST {SANDBOX}/files:modified", {"window_seconds": 60}),
    Case(f"POST {SANDBOX}/files:changes_disable", {}),
    Case(f"POST {SANDBOX}/file-watch-sessions", {"path": "/tmp"}),
    Case(f"POST {SANDBOX}/commands", {"command": ["true"]}),
    Case(f"POST {SANDBOX}/process-sessions", {"command": ["true"]}),
    Case(f"POST {SANDBOX}/terminal-sessions", {}),
    Case(f"POST {SANDBOX}/port-sessions", {"port": PORT, "protocol": "http"}),
    Case(f"POST {SANDBOX}/protocol-sessions", {"port": PORT, "protocol": "cdp"}),
    *bare("POST", SANDBOX + "/ports/{port}", "/open", "/link", "/close"),
    Case(f"POST {SESSION}:attach"),
    Case(f"POST {PROCESS}:input", {"offset": 3, "data_base64": "YQ=="}),
    Case(f"POST {SESSION}:redact"),
    Case(f"POST {SANDBOX}/record:redact", {"source": "system"}),
    Case(f"POST {PROCESS}:signal", {"signal": 18}),
    Case(f"POST {PROCESS}:kill"),
    Case(f"DELETE {SESSION}"),
]

LIFECYCLE = [
    Case("POST /v1/sandboxes", {"snapshot": "{snapshot_id}"}),
    Case("E2B POST /sandboxes", {"templateID": "{snapshot}"}),
    Case("E2B POST /v2/sandboxes", {"templateID": "{snapshot_name}"}),
    Case("E2B POST /v2/sandboxes", {"templateID": "{name}"}),
    Case(f"PATCH {SANDBOX}", {"metadata": {"changed": "yes"}}),
    # The sandbox has a fuller policy than that.
    Case(f"POST {SANDBOX}:set_timeout", {"timeout": "3600s"}, owner_gets=412),
    *bare("POST", SANDBOX, ":pause", ":resume", ":suspend", ":restore", ":wake"),
    *bare("POST", SANDBOX, ":checkpoint", ":fork"),
    Case(f"POST {SANDBOX}:rollback", {"snapshot_name": "{snapshot_id}", "auto_restart": True}),
    Case(f"POST {SANDBOX}:rewind", {"step": 0}),
    Case(f"POST {SANDBOX}:upload", owner_gets=412),
    Case(f"GET {SANDBOX}/uploads", owner_gets=412),
    *bare("POST", SANDBOX, "/steps/{step}:pin", "/steps/{step}:unpin"),
    Case(f"DELETE {SANDBOX}/steps/{{step}}"),
    *bare("POST", SANDBOX, ":enable_snapshots", ":disable_snapshots"),
    Case("E2B POST /sandboxes/{sandbox}/timeout", {"timeout": 3600}),
    Case("E2B POST /sandboxes/{sandbox}/refreshes", {"duration": 3600}),
    Case("E2B PUT /sandboxes/{sandbox}/network", {"allow_internet_access": False}),
    Case("E2B PUT /sandboxes/{sandbox}/paused-retention", {"pausedRetentionSeconds": 3600}),
    *bare("E2B POST", "/sandboxes/{sandbox}", "/snapshots", "/fork", "/pause", "/resume"),
    *bare("E2B POST", "", "/sandboxes/{sandbox}/connect", "/v2/sandboxes/{sandbox}/connect"),
    Case(f"POST {SANDBOX}:start"),
    *bare("POST", SANDBOX, ":kill", ":stop"),
]

TEMPLATE_CHANGES = [
    Case(f"POST {TEMPLATES}", {"name": "{name}"}, stranger_gets=201, makes=True, owner_gets=409),
    Case("DELETE /admin/api/v1/build-cache", stranger_gets=204, makes=True),
    Case("E2B POST /v2/templates", {"alias": "{name}"}, stranger_gets=202, makes=True),
    Case("E2B POST /v3/templates", {"name": "{name}"}, stranger_gets=202, makes=True),
    Case(
        "E2B POST /v3/templates",
        {"name": "{snapshot_name}"},
        stranger_gets=202,
        makes=True,
        owner_gets=409,
    ),
    Case("E2B GET /templates/{name}/files/{hash}", stranger_gets=201, makes=True),
    Case(f"PATCH {TEMPLATE}", {"description": "changed"}),
    Case(f"PATCH {TEMPLATE}/base-snapshot-policy", {"ensure_base_snapshot": False}),
    Case(f"POST {TEMPLATE}/builds/{{job_id}}:cancel"),
    Case(f"PUT {RELEASES}/{{release_id}}/tag", {"tag": "moved"}),
    Case("E2B POST /templates/tags", {"target": "{name}", "tags": ["copied"]}),
    Case("E2B DELETE /templates/tags", {"name": "{name}", "tags": ["copied"]}),
    Case(f"DELETE {TEMPLATE}/tags/{{tag}}"),
    Case(f"DELETE {RELEASES}/{{release_id}}", words={"release_id": "untagged_id"}),
    Case(f"POST {TEMPLATE}/builds", {"recipe": {"origin": {"from_template": {"base": "{name}"}}}}),
    Case(
        "E2B POST /v2/templates/{name}/builds/{build}",
        {"fromTemplate": "absent"},
        words={"name": "announced_name", "build": "announced"},
    ),
]

SECRETS = [
    listing("GET /v1/secrets", "secret"),
    listing("E2B GET /secrets", "secret_id"),
    Case("E2B GET /secrets/{secret}"),
    Case("E2B POST /secrets/{secret}", {"value": "new"}, words={"secret": "secret_id"}),
    Case(
        "E2B POST /secrets",
        {"name": "{secret}", "value": "new"},
        stranger_gets=201,
        makes=True,
        owner_gets=409,
    ),
    Case(
        "PUT /v1/secrets/{name}",
        {"value": "new", "hosts": ["a.test"]},
        words={"name": "secret"},
        stranger_gets=200,
        makes=True,
    ),
    Case(f"POST {REFERENCES}", reference_request("{secret}"), stranger_gets=412),
    Case(f"DELETE {REFERENCES}/{{reference_id}}"),
    Case("DELETE /v1/secrets/{name}", words={"name": "secret"}),
    Case("E2B DELETE /secrets/{secret}", words={"secret": "secret_id"}),
]

# Of two routes that delete the same thing, each takes one of its own.
DELETES = [
    Case("POST /v1/webhooks", {"url": "none"}, stranger_gets=400, owner_gets=400),
    Case("DELETE /v1/webhooks/{webhook_id}"),
    Case("POST /v1/volumes", {"name": ""}, stranger_gets=400, owner_gets=400),
    Case("E2B POST /volumes", {"name": ""}, stranger_gets=400, owner_gets=400),
    Case("DELETE /v1/volumes/{volume_id}"),
    Case("E2B DELETE /volumes/{volume_id}", owner_gets=404),
    Case(f"POST {SANDBOX}/output:purge"),
    Case("POST /v1/output:purge", stranger_gets=200),
    Case(f"DELETE {SANDBOX}/snapshots/{{snapshot_id}}"),
    Case("E2B DELETE /templates/{name}", words={"name": "snapshot_name"}),
    Case(f"DELETE {SANDBOX}"),
    Case("E2B DELETE /sandboxes/{sandbox}", words={"sandbox": "second_sandbox"}),
    Case(f"DELETE {TEMPLATE}"),
    Case("E2B DELETE /templates/{name}", words={"name": "second_name"}),
]

CASES = [
    *NAMING_NOTHING,
    *WITH_OTHER_TOKENS,
    *TENANCY,
    *LISTS,
    *READS,
    *INSIDE,
    *LIFECYCLE,
    *TEMPLATE_CHANGES,
    *SECRETS,
    *DELETES,
]

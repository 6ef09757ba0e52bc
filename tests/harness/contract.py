"""Checks what the server sends against its OpenAPI document."""

import functools
import json
import re
from pathlib import Path

from jsonschema import Draft202012Validator

ROOT = Path(__file__).resolve().parents[2]


def _merge(document, part):
    both = {key for key in document.keys() & part.keys() if isinstance(part[key], dict)}
    return document | part | {key: _merge(document[key], part[key]) for key in both}


_PARTS = sorted((ROOT / "http/native/openapi").glob("*.json"))
DOCUMENT = functools.reduce(_merge, (json.loads(part.read_text()) for part in _PARTS))
DOCUMENT_TEXT = json.dumps(DOCUMENT)


def _forbid_undocumented_fields(node):
    return {"additionalProperties": False, **node} if "properties" in node else node


_COMPONENTS = json.loads(DOCUMENT_TEXT, object_hook=_forbid_undocumented_fields)["components"]


@functools.cache
def _validator(reference):
    return Draft202012Validator({"$ref": reference, "components": _COMPONENTS})


def _find_operation(method, target):
    path = re.sub(r"^(/api)?/v1", "", target.partition("?")[0])
    for template, operations in DOCUMENT["paths"].items():
        if re.fullmatch(re.sub(r"\{\w+\}", "[^/:]+", template), path):
            return operations.get(method.lower())
    return None


def check_schema(name, value):
    _validator(f"#/components/schemas/{name}").validate(value)


def check_answer(method, target, status, value):
    operation = _find_operation(method, target)
    if operation is None:
        if status >= 400:
            check_schema("DataPlaneError" if "error" in value else "Error", value)
        else:
            assert "openapi" in value, f"{method} {target} is not documented"
        return
    if status >= 400:
        name = operation["responses"]["default"]["$ref"].rpartition("/")[2]
        response = _COMPONENTS["responses"][name]
    else:
        assert str(status) in operation["responses"], f"{method} {target} may not give {status}"
        response = operation["responses"][str(status)]
    _validator(response["content"]["application/json"]["schema"]["$ref"]).validate(value)


def check_event(name, data):
    if "link" in data:
        check_schema("HistoryEvent", data)
        assert data["type"] == name
    elif name in _COMPONENTS["schemas"]["FleetEventType"]["enum"]:
        check_schema("FleetEvent", data)
        assert data["type"] == name
    elif name == "ready":
        assert data == {}
    elif name == "metrics":
        check_schema("Stats", data)
    elif name == "error" and "type" not in data:
        assert data.keys() == {"code", "message", "retryable"}
    elif name.startswith("operation."):
        check_schema("OperationEvent", data)
        assert data["event_type"] == name
    else:
        schemas = _COMPONENTS["schemas"]["SessionEvent"]["discriminator"]["mapping"]
        _validator(schemas[name]).validate(data)
        assert data["type"] == name

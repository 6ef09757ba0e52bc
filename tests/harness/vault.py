"""Secrets, and the settings by which SPACE and E2B use them."""

from urllib.parse import quote

from harness.api import unique
from harness.island import policy

REFERENCES = "/v1/credential-references"


def secret_path(name):
    return f"/v1/secrets/{quote(name, safe='')}"


def set_secret(api, name, value, *hosts, **fields):
    body = {"value": value, "hosts": hosts, **fields}
    return api.request("PUT", secret_path(name), body).expect(200)


def secrets_of(api):
    return {secret["name"]: secret for secret in api.get("/v1/secrets").expect(200)["data"]}


def reference_request(name):
    arn = f"arn:aws:secretsmanager:us-east-1:123456789012:secret:{name}"
    return {"provider": "aws_secrets_manager", "request_id": unique(), "secret_arn": arn}


def refer_to(api, name):
    made = api.post(REFERENCES, reference_request(name), key=unique()).expect(201)
    return made["credential_reference_id"]


def policy_with_rule(host, reference, header="authorization", **destination):
    rule = {
        "rule_id": "only",
        "destination": {"exact_host": host, **destination},
        "credential_header_bindings": [
            {"header_name": header, "credential_reference_id": reference}
        ],
        "supported_http_methods": ["GET"],
    }
    return policy({"domain": host}) | {"tls_interception": "on", "network_credential_rules": [rule]}

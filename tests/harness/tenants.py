"""Tokens of other tenants and roles."""

from collections import ChainMap

from harness.api import Api

TOKENS = "/admin/api/v1/tokens"


def api_with(server, token):
    """It follows the server across restarts."""
    own = {"SPACE_API_TOKEN": token, "E2B_API_KEY": token.replace("alk_", "e2b_")}
    return Api(ChainMap(own, server.settings))


def api_for(server, tenant, role="member", **fields):
    body = {"tenant": tenant, "role": role, **fields}
    return api_with(server, server.api.post(TOKENS, body).expect(201)["token"])


def set_limits(server, tenant, **limits):
    path = f"/admin/api/v1/tenants/{tenant}"
    return server.api.request("PATCH", path, {"limits": limits}).expect(200)

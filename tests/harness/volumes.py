"""Volumes, and mounts of them."""

from harness.api import Sandbox, unique

VOLUMES = "/v1/volumes"


class Volume:
    def __init__(self, api, name=None, **fields):
        self.api = api
        self.name = name or f"v{unique()}"
        made = api.post(VOLUMES, {"name": self.name, **fields}, key=unique()).expect(201)
        self.id = made["id"]
        self.path = f"{VOLUMES}/{self.id}"
        self.keeper = Sandbox(api, {"sandbox_id": made["keeper_id"]})

    def at(self, path="/data", **fields):
        """An entry of a create's `volumes`."""
        return {"volume": self.name, "path": path, **fields}

    def remove(self):
        return self.api.request("DELETE", self.path)

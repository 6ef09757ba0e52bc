"""What a backup's folder holds."""

import json


def entries_of(backup):
    """Its files by their paths, each with the paths of its blocks."""
    entries = {}
    for line in map(json.loads, (backup / "manifest.jsonl").read_text().splitlines()):
        if "path" in line:
            entry = entries[line["path"]] = line | {"blocks": []}
        elif "offset" in line and not line["within"]:
            entry["blocks"].append(backup / "blocks" / line["sha256"][:2] / line["sha256"])
    return entries

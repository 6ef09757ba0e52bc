"""Holds the folders' includes to the layering that the architecture describes."""

import os
import re
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
ANYTHING = ("",)

# What each folder may include besides its own files and base/, as path prefixes.
ALLOWED = {
    "base": (),
    "events": (),
    "projections": ("events/", "guest/protocol/"),
    "replay-tools": ("events/", "projections/"),
    "guest": (),
    "storage": ("events/",),
    "vmm-adapter": ("events/", "storage/", "guest/protocol/"),
    "images": (
        "events/",
        "guest/protocol/record.hpp",
        "guest/protocol/image_settings.hpp",
        "vmm-adapter/",
    ),
    "network": ("events/", "guest/protocol/", "vmm-adapter/"),
    "actors": ("events/", "projections/", "guest/protocol/", "vmm-adapter/", "images/", "network/"),
    "service": (
        "events/",
        "projections/",
        "replay-tools/",
        "guest/",
        "vmm-adapter/",
        "images/",
        "network/",
        "actors/",
    ),
    "cluster": (
        "events/",
        "projections/",
        "storage/",
        "vmm-adapter/",
        "images/",
        "actors/rules/",
        "actors/runners/cluster_seams.hpp",
        "actors/runners/held_disks.hpp",
        "service/",
    ),
    "http": (
        "events/",
        "service/",
        "cluster/node.hpp",
        "cluster/routing/peers.hpp",
        "images/build/",
    ),
    "server": (
        "events/",
        "vmm-adapter/",
        "images/",
        "network/egress_settings.hpp",
        "service/",
        "cluster/",
        "http/",
    ),
    "cmake": (),
    "cli": ANYTHING,
    "tests": ANYTHING,
    "bench": ANYTHING,
}

# What http/ may not reach, not even through the service layer's headers.
BELOW_THE_SERVICE_LAYER = (
    "actors/",
    "events/log/",
    "images/catalog/",
    "images/stock/",
    "network/",
    "projections/views.hpp",
    "storage/",
    "vmm-adapter/",
)

# Libraries, each with the only files that may reach it, directly or through other headers.
CONFINED = {
    "caf/": ("actors/entity/",),
    "rocksdb/": ("events/log/", "tests/"),
    "CLI/": ("cli/", "bench/", "tests/"),
    "boost/beast/http": (
        "http/",
        "network/http/",
        "vmm-adapter/firecracker/api_client.cpp",
        "cli/",
        "bench/",
        "tests/",
    ),
}

INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])([^>"]+)[>"]', re.MULTILINE)
DEFINITION = re.compile(r"(?:class|struct) (\w+)(?: final)?(?: : | \{)")


def read_sources():
    return {
        str(file.relative_to(ROOT)): file.read_text()
        for folder in ROOT.iterdir()
        if folder.is_dir() and not re.match(r"\.|build($|-)", folder.name)
        for file in folder.rglob("*.[ch]pp")
    }


def folder_of(path):
    return path.partition("/")[0]


def may_include(file, bracket, header, sources):
    folder = folder_of(file)
    if bracket == "<" and header not in sources:
        return True
    from_root = header == os.path.normpath(header) and folder_of(header) in ALLOWED
    # The agent is a program of its own, with none of the host's libraries.
    shared = () if folder == "guest" else ("base/",)
    return from_root and header.startswith((f"{folder}/", *shared, *ALLOWED[folder]))


def is_out_of_reach(file, header):
    if file.startswith("http/") and header.startswith(BELOW_THE_SERVICE_LAYER):
        return True
    return any(
        header.startswith(library) and not file.startswith(users)
        for library, users in CONFINED.items()
    )


def reachable_from(start, includes):
    reached, waiting = set(), list(start)
    while waiting:
        for _, header in includes.get(waiting.pop(), ()):
            if header not in reached:
                reached.add(header)
                waiting.append(header)
    return reached


def violations(sources):
    found = []
    includes = {file: INCLUDE.findall(text) for file, text in sources.items()}
    for file in sources:
        if folder_of(file) not in ALLOWED:
            found.append(f"{file} is in a folder with no rule")
            continue
        found += [
            f"{file} includes {header}"
            for bracket, header in includes[file]
            if not may_include(file, bracket, header, sources)
        ]
        found += [
            f"{file} reaches {header}"
            for header in sorted(reachable_from([file], includes))
            if is_out_of_reach(file, header)
        ]
    return found


def test_the_sources_follow_the_layout():
    sources = read_sources()
    assert "guest/protocol/framing.cpp" in sources
    assert violations(sources) == []


@pytest.mark.parametrize(
    ("file", "include"),
    [
        ("events/log.cpp", '"service/core.hpp"'),
        ("events/log.cpp", "<service/core.hpp>"),
        ("events/log.cpp", '"events/../service/core.hpp"'),
        ("events/log.cpp", '"log.hpp"'),
        ("guest/agent.cpp", '"events/ids.hpp"'),
        ("vmm-adapter/link.cpp", '"guest/agent.hpp"'),
        ("images/build.cpp", '"guest/protocol/framing.hpp"'),
        ("http/routes.cpp", '"images/templates.hpp"'),
        ("cluster/node.cpp", '"actors/runners/services.hpp"'),
        ("actors/runners/runners.cpp", '"service/caller.hpp"'),
        ("server/server.cpp", '"cli/commands.hpp"'),
        ("guest/agent.cpp", '"base/files.hpp"'),
        ("base/files.cpp", '"events/ids.hpp"'),
    ],
)
def test_a_planted_include_is_caught(file, include):
    sources = {"service/core.hpp": "", file: f"#include <string>\n#include {include}\n"}
    assert violations(sources) == [f"{file} includes {include[1:-1]}"]


def test_a_library_that_leaks_through_headers_is_caught():
    sources = {
        "server/server.cpp": '#include "service/core.hpp"',
        "service/core.hpp": '#include "actors/entity/handles.hpp"',
        "actors/entity/handles.hpp": "#include <caf/actor.hpp>",
    }
    assert violations(sources) == [
        "server/server.cpp reaches caf/actor.hpp",
        "service/core.hpp reaches caf/actor.hpp",
    ]


def test_what_the_service_layer_lets_through_to_http_is_caught():
    sources = {
        "http/routes.cpp": '#include "service/core.hpp"',
        "service/core.hpp": '#include "actors/runners/services.hpp"',
    }
    assert violations(sources) == ["http/routes.cpp reaches actors/runners/services.hpp"]


def test_a_folder_with_no_rule_is_caught():
    assert violations({"utils/misc.hpp": ""}) == ["utils/misc.hpp is in a folder with no rule"]


def types_defined_twice(sources):
    """The linker silently takes one's members for both. Private types are each file's own."""
    homes = defaultdict(list)
    for file, text in sources.items():
        namespaces = []
        for line in text.splitlines():
            if opened := re.fullmatch(r"namespace ?([\w:]*) \{", line):
                namespaces.append(opened[1])
            elif line.startswith("}  // namespace"):
                namespaces.pop()
            elif all(namespaces) and (found := DEFINITION.match(line)):
                homes["::".join([*namespaces, found[1]])].append(file)
    return {name: files for name, files in homes.items() if len(files) > 1}


def test_no_type_is_defined_twice():
    assert types_defined_twice(read_sources()) == {}


def test_a_type_that_is_defined_twice_is_caught():
    public = "namespace airlock {\nstruct Draft {\n};\n}  // namespace airlock"
    private = "namespace airlock {\nnamespace {\nclass Draft {\n};\n}  // namespace\n"
    sources = {"a.hpp": public, "b.cpp": private, "c.hpp": public}
    assert types_defined_twice(sources) == {"airlock::Draft": ["a.hpp", "c.hpp"]}

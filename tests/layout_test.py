"""Holds the folders' includes to the layering that the architecture describes."""

import os
import re
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
FACADE = "actors/core.hpp"
ANYTHING = ("",)

# What each folder may include besides its own files, as path prefixes.
ALLOWED = {
    "events": (),
    "projections": ("events/",),
    "guest": (),
    "storage": ("events/",),
    "vmm-adapter": ("events/", "storage/", "guest/protocol/"),
    "images": ("events/", "vmm-adapter/"),
    "network": ("events/", "vmm-adapter/"),
    "actors": (
        "events/",
        "projections/",
        "guest/",
        "vmm-adapter/",
        "images/",
        "network/",
        "replay-tools/",
    ),
    "cluster": (
        "events/",
        "projections/",
        "storage/",
        "vmm-adapter/",
        "images/",
        "replay-tools/",
        "actors/",
    ),
    "http": (FACADE, "events/", "projections/", "cluster/"),
    "replay-tools": ("events/", "projections/"),
    "cmake": (),
    "cli": ANYTHING,
    "tests": ANYTHING,
    "bench": ANYTHING,
}
MAY_USE_CAF = ("actors", "tests")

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
    if folder_of(header) == "caf":
        return folder in MAY_USE_CAF
    if bracket == "<" and header not in sources:
        return True
    if folder == "http" and re.fullmatch(r"actors/\w+_requests\.hpp", header):
        return True
    from_root = header == os.path.normpath(header) and folder_of(header) in ALLOWED
    return from_root and header.startswith((f"{folder}/", *ALLOWED[folder]))


def reachable_from(start, sources):
    reached, waiting = set(), list(start)
    while waiting:
        for _, header in INCLUDE.findall(sources.get(waiting.pop(), "")):
            if header not in reached:
                reached.add(header)
                waiting.append(header)
    return reached


def violations(sources):
    found = []
    for file, text in sources.items():
        if folder_of(file) not in ALLOWED:
            found.append(f"{file} is in a folder with no rule")
            continue
        found += [
            f"{file} includes {header}"
            for bracket, header in INCLUDE.findall(text)
            if not may_include(file, bracket, header, sources)
        ]
    facade = [FACADE, *(file for file in sources if file.endswith("_requests.hpp"))]
    leaked = [header for header in reachable_from(facade, sources) if folder_of(header) == "caf"]
    return found + [f"{FACADE} reaches {header}" for header in sorted(leaked)]


def test_the_sources_follow_the_layout():
    sources = read_sources()
    assert "guest/protocol/framing.cpp" in sources
    assert violations(sources) == []


@pytest.mark.parametrize(
    ("file", "include"),
    [
        ("events/log.cpp", '"actors/core.hpp"'),
        ("events/log.cpp", "<actors/core.hpp>"),
        ("events/log.cpp", '"events/../actors/core.hpp"'),
        ("events/log.cpp", '"log.hpp"'),
        ("guest/agent.cpp", '"events/ids.hpp"'),
        ("vmm-adapter/link.cpp", '"guest/agent.hpp"'),
        ("images/build.cpp", '"guest/protocol/framing.hpp"'),
        ("http/routes.cpp", '"actors/sandbox.hpp"'),
        ("cli/main.cpp", "<caf/all.hpp>"),
    ],
)
def test_a_planted_include_is_caught(file, include):
    sources = {FACADE: "", file: f"#include <string>\n#include {include}\n"}
    assert violations(sources) == [f"{file} includes {include[1:-1]}"]


def test_caf_behind_the_facade_is_caught():
    sources = {
        FACADE: '#include "actors/handles.hpp"',
        "actors/handles.hpp": "#include <caf/actor.hpp>",
    }
    assert violations(sources) == [f"{FACADE} reaches caf/actor.hpp"]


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

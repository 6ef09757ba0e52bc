"""Has BuildKit build a Dockerfile, from images that the host supplies."""

import json
import os
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import engine, host
from .host import Work
from .programs import MEMORY, WORK, BuildError, empty_folder, extract
from .progress import Progress

BUILDX = "/usr/libexec/docker/cli-plugins/docker-buildx"
HUB = "docker.io/library/"

# BuildKit may fetch no image itself. Its refusal names the next one that it needs.
POLICY = {
    "rules": [
        {"action": "DENY", "selector": {"identifier": "docker-image://*"}},
        {
            "action": "ALLOW",
            "selector": {"identifier": f"docker-image://{engine.STAND_IN_REPOSITORY}:*"},
        },
    ]
}
REFUSED_IMAGE = re.compile(r'"docker-image://([^"]+)" denied by policy')

STANDARD_SYNTAX = re.compile(
    r"^#\s*syntax\s*=\s*(docker\.io/)?docker/dockerfile\b.*$", re.IGNORECASE | re.MULTILINE
)
# A template may be named by the start of its digest, which BuildKit would refuse.
SHORT_DIGEST = re.compile(r"@sha256:([0-9a-f]{12,63})\b")
DIGEST_TAG = ":airlock-digest-"


@dataclass
class Build:
    text: str
    context: Path | None
    arguments: dict[str, str] = field(default_factory=dict)
    target: str = ""
    secrets: dict[str, str] = field(default_factory=dict)
    ignores_cache: bool = False
    # In the form of a .dockerignore file. With none, the context's own applies.
    ignored: str | None = None
    # Whether the same input can give another result, with no change to a base.
    has_remote_source: bool = False


def _tagged(text: str) -> str:
    return SHORT_DIGEST.sub(rf"{DIGEST_TAG}\1", text)


def _options_for(build: Build) -> list[str]:
    options = ["--network=host", "--progress=plain", "--provenance=false"]
    options += [f"--build-arg={name}={_tagged(value)}" for name, value in build.arguments.items()]
    options += [f"--target={build.target}"] if build.target else []
    options += ["--no-cache"] if build.ignores_cache else []
    folder = empty_folder(MEMORY / "secrets")
    for number, (name, value) in enumerate(build.secrets.items()):
        (folder / str(number)).write_text(value)
        options.append(f"--secret=id={name},src={folder / str(number)}")
    return options


def _attempt(build: Build, text: str, options: list[str]) -> Progress:
    folder = empty_folder(WORK / "dockerfile")
    (folder / "Dockerfile").write_text(text)
    if build.ignored is not None:
        (folder / "Dockerfile.dockerignore").write_text(f"#\n{build.ignored}")
    (folder / "policy.json").write_text(json.dumps(POLICY))
    context = build.context or empty_folder(WORK / "no-context")
    environment = os.environ | {
        "EXPERIMENTAL_BUILDKIT_SOURCE_POLICY": str(folder / "policy.json"),
        "BUILDX_GIT_INFO": "false",
    }
    argv = [
        BUILDX,
        "build",
        *options,
        f"--file={folder}/Dockerfile",
        f"--iidfile={WORK}/id",
        context,
    ]
    progress = Progress(text, list(build.secrets.values()))
    with subprocess.Popen(
        argv, stderr=subprocess.PIPE, env=environment, text=True, errors="replace"
    ) as buildx:
        for line in buildx.stderr or ():
            progress.take(line.rstrip("\n"))
    if buildx.returncode != 0 and not progress.error:
        progress.error = f"BuildKit has ended with {buildx.returncode}"
    return progress


def find_image(reference: str, written: str) -> Work:
    """`written` has the name as the user gave it, which tells a template from Docker Hub's image."""
    name = reference.removeprefix(HUB).replace(DIGEST_TAG, "@sha256:")
    repository = re.split("[:@]", name)[0]
    names_host = re.search(rf"(docker\.io|library)/{re.escape(repository)}(?![\w./-])", written)
    may_be_template = "/" not in name and not names_host
    return host.find_base(name if may_be_template else reference, may_be_template=may_be_template)


def _last_base(build: Build) -> str | None:
    """The image of the last stage, where that is plain to see. It saves BuildKit one refusal."""
    stages = re.findall(r"(?im)^\s*FROM\s+(\S+)(?:[ \t]+AS[ \t]+(\S+))?", build.text)
    if build.target or not stages or "<<" in build.text:
        return None
    name: str = stages[-1][0]
    is_image = name.lower() not in {"scratch", *(alias.lower() for _, alias in stages[:-1])}
    return name if is_image and re.fullmatch(r"[a-z0-9][\w./:-]*", name) else None


def run_build(docker: engine.Engine, build: Build) -> str:
    """Returns the image's id."""
    whole = re.sub(r"(?im)^\s*(FROM|ARG|COPY)\s.*", lambda line: _tagged(line[0]), build.text)
    # The built-in frontend serves most files, and needs no registry.
    text = STANDARD_SYNTAX.sub("#", whole, count=1)
    options = _options_for(build)
    supplied = set()

    def supply(reference: str) -> None:
        supplied.add(reference)
        image = find_image(reference, " ".join([build.text, *build.arguments.values()]))
        if image["value"].get("OnBuild") and not build.context:
            raise BuildError("a base has ONBUILD, so the build needs a context")
        short = reference.removeprefix(HUB).removeprefix("docker.io/").removesuffix(":latest")
        options.append(f"--build-context={short}=docker-image://{docker.lend(image)}")

    if plain := _last_base(build):
        supply(plain)
    while (progress := _attempt(build, text, options)).error:
        refused = REFUSED_IMAGE.search(progress.error)
        if refused and refused[1] not in supplied:
            supply(refused[1])
        elif text != whole and "dockerfile parse error" in progress.error:
            host.say(f"Trying the frontend that the file names, after: {progress.error}")
            text = whole
        else:
            raise BuildError(progress.failure())
    build.has_remote_source = progress.has_remote_source
    return (WORK / "id").read_text()


def fetch_context(file: host.File, folder: Path) -> Path:
    extract(host.fetch(file, WORK / "archive"), folder, "--same-permissions", "--no-same-owner")
    (WORK / "archive").unlink()
    return folder


def build(request: Any) -> Work:
    with engine.running(request) as docker:
        asked = Build(
            text=request["source"],
            context=request["context"] and fetch_context(request["context"], WORK / "context"),
            arguments=request["arguments"],
            target=request["target"],
            secrets=request["placeholders"] | request["secrets"],
            ignores_cache=request["ignores_cache"],
            ignored="",  # The client has left them out.
        )
        image = docker.store(run_build(docker, asked))
    value = {"config": image["value"], "is_repeatable": not asked.has_remote_source}
    return Work(layers=image["layers"], value=value)

"""Has BuildKit build a Dockerfile, from images that the host supplies."""

import json
import os
import re
import subprocess
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from . import engine, host
from .host import Work
from .programs import MEMORY, WORK, BuildError, empty_folder, extract
from .progress import Progress, instructions_in

BUILDX = "/usr/libexec/docker/cli-plugins/docker-buildx"
HUB = "docker.io/library/"

REFUSED_IMAGE = re.compile(r'"docker-image://([^"]+)" denied by policy')

DIRECTIVES = re.compile(r"(?:#[ \t]*\w+[ \t]*=.*\n)*")
STANDARD_FRONTEND = re.compile(r"(docker\.io/)?docker/dockerfile\b")
NEWEST_FRONTEND = "docker/dockerfile:1"
UNKNOWN_OPTION = re.compile(r"unknown flag|unexpected key")
# This BuildKit takes such a mode without a word, with any frontend, and gives a wrong one.
MODE_NOT_IN_OCTAL = re.compile(r"(COPY|ADD) (--\S+ )*--chmod=(?![\"']?[0-7]+[\"']? )")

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
    # Under a name that it has seen, BuildKit would keep each file whose size and time are the same.
    context = empty_folder(WORK / "link") / uuid.uuid4().hex
    context.symlink_to(build.context or empty_folder(WORK / "no-context"))
    return [*options, str(context)]


def _policy_for(supplied: dict[str, str]) -> Any:
    """BuildKit may fetch no image itself. Its refusal names the next one that it needs."""

    def rule(action: str, image: str) -> dict[str, Any]:
        return {"action": action, "selector": {"identifier": f"docker-image://{image}"}}

    rules = [rule("DENY", "*"), rule("ALLOW", f"{engine.STAND_IN_REPOSITORY}:*")]
    for asked, lent in supplied.items():
        rules.append(rule("CONVERT", asked) | {"updates": {"identifier": f"docker-image://{lent}"}})
    return {"rules": rules}


def _attempt(build: Build, text: str, options: list[str], supplied: dict[str, str]) -> Progress:
    folder = empty_folder(WORK / "dockerfile")
    (folder / "Dockerfile").write_text(text)
    if build.ignored is not None:
        (folder / "Dockerfile.dockerignore").write_text(f"#\n{build.ignored}")
    (folder / "policy.json").write_text(json.dumps(_policy_for(supplied)))
    environment = os.environ | {
        "EXPERIMENTAL_BUILDKIT_SOURCE_POLICY": str(folder / "policy.json"),
        "BUILDX_GIT_INFO": "false",
    }
    argv = [BUILDX, "build", f"--file={folder}/Dockerfile", f"--iidfile={WORK}/id", *options]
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
    """`written` has the name as it was typed, which tells a template from Docker Hub's image."""
    name = reference.removeprefix(HUB).replace(DIGEST_TAG, "@sha256:")
    repository = re.split("[:@]", name)[0]
    names_host = re.search(rf"(docker\.io|library)/{re.escape(repository)}(?![\w./-])", written)
    may_be_template = "/" not in name and not names_host
    return host.find_base(name if may_be_template else reference, may_be_template=may_be_template)


def full_name(image: str) -> str:
    """As BuildKit writes it."""
    first, _, rest = image.removeprefix("docker.io/").partition("/")
    if not rest:
        image = HUB + first
    elif first != "localhost" and not re.search("[.:]", first):
        image = f"docker.io/{first}/{rest}"
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"


def _last_base(build: Build) -> str | None:
    """The image of the last stage, where that is plain to see. It saves BuildKit one refusal."""
    stages = [one.split() for one in instructions_in(build.text) if one.startswith("FROM ")]
    if build.target or not stages or "<<" in build.text or "`" in build.text:
        return None
    name = stages[-1][1]
    is_image = name.lower() not in {"scratch", *(stage[-1].lower() for stage in stages[:-1])}
    return full_name(name) if is_image and re.fullmatch(r"[a-z0-9][\w./:-]*", name) else None


def _take_frontend_out(text: str) -> tuple[str, str]:
    """Returns the text with no `# syntax` line, and the frontend that it named."""
    head = next(DIRECTIVES.finditer(text))[0]
    lines = head.splitlines(keepends=True)
    # Any other line would end the directives, and the lines must keep their numbers.
    kept = [line for line in lines if re.match(r"(?i)#\s*escape", line)]
    named = re.search(r"(?im)^#\s*syntax\s*=\s*(\S+)", head)
    rest = "#\n" * (len(lines) - len(kept)) + text.removeprefix(head)
    return "".join(kept) + rest, named[1] if named else ""


def run_build(
    docker: engine.Engine, build: Build, find_own: Callable[[str], str | None] = lambda _: None
) -> str:
    """Returns the image's id. `find_own` gives Docker's name for an image that this task builds."""
    tagged = re.sub(r"(?im)^\s*(FROM|ARG|COPY)\s.*", lambda line: _tagged(line[0]), build.text)
    text, named = _take_frontend_out(tagged)
    if any(MODE_NOT_IN_OCTAL.match(one) for one in instructions_in(text)):
        raise BuildError("--chmod needs a number, such as 755; or use RUN chmod")
    supplied: dict[str, str] = {}

    def supply(reference: str) -> str:
        if own := find_own(reference):
            return own
        image = find_image(reference, " ".join([build.text, *build.arguments.values()]))
        if image["value"].get("OnBuild") and not build.context:
            raise BuildError("a base has ONBUILD, so the build needs a context")
        return docker.lend(image)

    def attempt(frontend: str) -> Progress:
        chosen = [f"--build-arg=BUILDKIT_SYNTAX={frontend}"] if frontend else []
        while True:
            progress = _attempt(build, text, chosen + _options_for(build), supplied)
            refused = REFUSED_IMAGE.search(progress.error)
            if not refused or refused[1] in supplied:
                return progress
            supplied[refused[1]] = supply(refused[1])

    def attempt_with_newer_frontend(reason: str) -> Progress:
        frontend = named or NEWEST_FRONTEND
        host.say(f"Using the frontend {frontend}: {reason}")
        try:
            supplied[full_name(frontend)] = supply(full_name(frontend))
        except BuildError as error:
            raise BuildError(f"{reason}; and a newer frontend cannot be had: {error}") from error
        return attempt(frontend)

    if plain := _last_base(build):
        supplied[plain] = supply(plain)
    # The built-in frontend serves most files, and needs no registry.
    if named and not STANDARD_FRONTEND.match(named):
        progress = attempt(named)
    else:
        progress = attempt("")
        may_be_newer = named or UNKNOWN_OPTION.search(progress.error)
        if progress.error and not progress.has_begun and may_be_newer:
            progress = attempt_with_newer_frontend(progress.failure())
    if progress.error:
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

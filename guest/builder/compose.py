"""Turns a Compose project into one layer, with its files and the image of each service."""

import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

from . import compose_up, dockerfile, engine, host, layers
from .host import Work
from .programs import WORK, BuildError, empty_folder, run

COMPOSE = "/usr/libexec/docker/cli-plugins/docker-compose"


def _read_project(folder: Path, request: Any) -> Any:
    settings = [f"{name}={value}" for name, value in request["arguments"].items()]
    text = run(
        *("env", "--", *settings, COMPOSE, "--project-directory", folder),
        *("--file", folder / request["source"], "config", "--format=json"),
        failure=f"{request['source']} is not valid",
    )
    return json.loads(text)


def _build_of(section: Any, project: Any, request: Any) -> dockerfile.Build:
    context = Path(section["context"])
    file = context / section.get("dockerfile", "Dockerfile")
    if "dockerfile_inline" not in section and not file.is_file():
        raise BuildError("its Dockerfile must lie in the Compose file's folder, or below it")
    secrets = request["placeholders"] | request["secrets"]
    for secret in section.get("secrets", []):
        source = project["secrets"][secret["source"]]
        if "file" in source:
            secrets[secret.get("target", secret["source"])] = Path(source["file"]).read_text()
    own_ignored = Path(f"{file}.dockerignore")
    return dockerfile.Build(
        text=section.get("dockerfile_inline") or file.read_text("utf-8-sig", "replace"),
        context=context,
        arguments={name: value for name, value in section.get("args", {}).items() if value},
        target=section.get("target", ""),
        secrets=secrets,
        ignores_cache=request["ignores_cache"],
        ignored=own_ignored.read_text() if own_ignored.is_file() else None,
    )


def _save(docker: engine.Engine, image: str, tag: str, target: Path) -> None:
    """Writes the image as one layer, since Docker has only stand-ins for those of its base."""
    config, folders = docker.folders_of(image)
    view, parts = empty_folder(WORK / "view"), empty_folder(WORK / "parts")
    # The option of a mount has room for few long paths.
    links = empty_folder(WORK / "l")
    for number, folder in enumerate([empty_folder(WORK / "nothing"), *folders]):
        (links / str(number)).symlink_to(folder)
    lower = ":".join(str(number) for number in range(len(folders), -1, -1))
    run("env", "-C", links, "mount", "-t", "overlay", "-o", f"lowerdir={lower}", "overlay", view)
    try:
        options = ("--numeric-owner", "--xattrs", "--xattrs-include=*")
        run("tar", "--create", "--file", parts / "layer", *options, "--directory", view, ".")
    finally:
        run("umount", view)
    with (parts / "layer").open("rb") as content:
        digest = hashlib.file_digest(content, "sha256").hexdigest()
    (parts / "layer").rename(parts / digest)
    for name, text in engine.image_files(tag, config, [digest]).items():
        (parts / name).write_bytes(text)
    run(
        "tar",
        "--create",
        "--file",
        target,
        "--directory",
        parts,
        *(part.name for part in parts.iterdir()),
    )


def _add_images(docker: engine.Engine, project: Any, request: Any, folder: Path) -> dict[str, Any]:
    """Returns each service's settings for the override file."""
    overrides = {}
    saved: set[str] = set()
    # One service may use the image that another builds.
    for name, service in sorted(project["services"].items(), key=lambda one: "build" not in one[1]):
        host.say(f"Service {name}")
        tag = service.get("image", f"{project['name']}-{name}".lower())
        tag = tag.replace(
            "@sha256:", "-" if ":" in tag.partition("@")[0].rpartition("/")[2] else ":"
        )
        tag += "" if ":" in tag.rpartition("/")[2] else ":latest"
        overrides[name] = {"image": tag, "pull_policy": "never"}
        if tag in saved:
            continue
        try:
            if "build" in service:
                image = dockerfile.run_build(docker, _build_of(service["build"], project, request))
            else:
                image = docker.lend(dockerfile.find_image(service["image"], service["image"]))
            _save(docker, image, tag, folder / f"{len(saved)}.tar")
        except BuildError as error:
            raise BuildError(f"service {name}: {error}") from error
        saved.add(tag)
    return overrides


def compose(request: Any) -> Work:
    root = WORK / "root"
    folder = dockerfile.fetch_context(
        request["context"], root / compose_up.PROJECT.relative_to("/")
    )
    own = empty_folder(root / compose_up.OWN.relative_to("/"))
    project = _read_project(folder, request)
    with engine.running(request) as docker:
        overrides = _add_images(docker, project, request, own)
    (own / "override.json").write_text(json.dumps({"services": overrides}))
    shutil.copyfile(compose_up.__file__, own / "up.py")
    # Commands run as `user`, who may want to edit the project.
    run("chown", "--recursive", "--no-dereference", "1000:1000", folder)
    variables = request["arguments"] | {
        "COMPOSE_FILE": f"{compose_up.PROJECT / request['source']}:{compose_up.OWN}/override.json"
    }
    config = {
        "Env": [f"{name}={value}" for name, value in variables.items()],
        "User": "user",
        "WorkingDir": str(compose_up.PROJECT),
    }
    value = {
        "config": config,
        "start": f"python3 {compose_up.OWN}/up.py",
        "ready": f"test -e {compose_up.READY}",
    }
    return Work(layers=layers.store_folder(root), value=value)

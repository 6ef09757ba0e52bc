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
WIDER = "give a folder that has both it and the Compose file as the build's context"


def _read_project(folder: Path, request: Any) -> Any:
    settings = [f"{name}={value}" for name, value in request["arguments"].items()]
    text = run(
        *("env", "--", *settings, COMPOSE),
        *("--file", folder / request["source"], "config", "--format=json"),
        failure=f"{request['source']} is not valid",
    )
    # It prints a file that it could read again, with each dollar sign doubled.
    project = json.loads(text.replace(b"$$", b"$"))
    for name, service in project["services"].items():
        paths = [one["source"] for one in service.get("volumes", []) if one["type"] == "bind"]
        for path in map(Path, [*paths, service.get("build", {}).get("context", "/")]):
            if path.is_relative_to(WORK.parent) and not path.is_relative_to(folder):
                raise BuildError(f"service {name} uses a folder above the project's; {WIDER}")
    return project


def _build_of(section: Any, project: Any, request: Any) -> dockerfile.Build:
    context = Path(section["context"])
    file = context / section.get("dockerfile", "Dockerfile")
    if "dockerfile_inline" not in section and not file.is_file():
        raise BuildError(f"its Dockerfile is not in the project's folder; {WIDER}")
    secrets = request["placeholders"] | request["secrets"]
    for secret in section.get("secrets", []):
        source = project["secrets"][secret["source"]]
        if "file" in source:
            secrets[secret.get("target", secret["source"])] = Path(source["file"]).read_text()
    own_ignored = Path(f"{file}.dockerignore")
    return dockerfile.Build(
        text=section.get("dockerfile_inline") or file.read_text("utf-8-sig", "replace"),
        context=context,
        arguments={name: one for name, one in section.get("args", {}).items() if one is not None},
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


def _tag_of(project: Any, name: str) -> str:
    tag: str = project["services"][name].get("image", f"{project['name']}-{name}".lower())
    tag = tag.replace("@sha256:", "-" if ":" in tag.partition("@")[0].rpartition("/")[2] else ":")
    return dockerfile.full_name(tag)


def _add_images(docker: engine.Engine, project: Any, request: Any, folder: Path) -> dict[str, Any]:
    """Returns each service's settings for the override file."""
    services = project["services"]
    tags = {name: _tag_of(project, name) for name in services}
    builders = {tags[name]: name for name in services if "build" in services[name]}
    built: dict[str, str | None] = {}

    def build(tag: str) -> str | None:
        """One service may run, or build on, the image that another builds."""
        if tag in builders and tag not in built:
            built[tag] = None  # A build on its own name means the registry's image.
            asked = _build_of(services[builders[tag]]["build"], project, request)
            image = dockerfile.run_build(docker, asked, build)
            built[tag] = docker.allow_as_base(image, f"service-{list(builders).index(tag)}")
        return built.get(tag)

    for number, (tag, name) in enumerate({tag: name for name, tag in tags.items()}.items()):
        host.say(f"Service {name}")
        try:
            written = services[name].get("image", "")
            image = build(tag) or docker.lend(dockerfile.find_image(written, written))
            _save(docker, image, tag, folder / f"{number}.tar")
        except BuildError as error:
            raise BuildError(f"service {name}: {error}") from error
    return {name: {"image": tag, "pull_policy": "never"} for name, tag in tags.items()}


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
        "WorkingDir": str((compose_up.PROJECT / request["source"]).parent),
    }
    value = {
        "config": config,
        "start": f"python3 {compose_up.OWN}/up.py",
        "ready": f"test -e {compose_up.READY}",
    }
    return Work(layers=layers.store_folder(root), value=value)

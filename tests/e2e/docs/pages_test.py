"""The manual's links lead somewhere, and the commands, flags and files that it names exist."""

import functools
import re

from harness.contract import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
CODE_BLOCK = re.compile(r"^```.*?^```$", re.DOTALL | re.MULTILINE)
SOURCE_PATH = re.compile(r"`((?:[a-z0-9-]+/)+\w+\.(?:cpp|hpp|py|js|sh)|scripts/[\w.-]+)[` ]")
# Up to the end of the command, or to the arguments of a program that it runs.
COMMAND = re.compile(r"(?:^|[`(]|sudo |=\S+ )airlock ([a-z].*?)(?= -- |[`|#)&>;]|$)", re.MULTILINE)


def prose_of(page):
    return CODE_BLOCK.sub("", page.read_text())


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    """Each relative link, as the file that it leads to and its anchor."""
    for link in re.findall(r"\]\(([^)\s]+)\)", prose_of(page)):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


def test_every_link_resolves():
    broken = [
        f"{page.relative_to(ROOT)}: {target.name}#{anchor}"
        for page in PAGES
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert not broken, "\n".join(broken)


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {target for target, _ in links_of(index)}
    assert set(ROOT.glob("docs/**/*.md")) - listed == {index}


def test_every_source_file_that_is_named_exists():
    named = {path for page in PAGES for path in SOURCE_PATH.findall(prose_of(page))}
    assert len(named) > 20
    assert [path for path in named if not (ROOT / path).exists()] == []


def test_every_command_and_flag_that_is_shown_exists(workspace):
    @functools.cache
    def help_of(*command):
        return workspace.run(*command, "--help").stdout.decode()

    def has_subcommand(command, word):
        listed = rf"(?m)^  ([\w-]+, )*{re.escape(word)}[ ,]"
        return word[0].isalpha() and re.search(listed, help_of(*command))

    unknown = []
    for page in PAGES:
        for line in COMMAND.findall(page.read_text().replace("\\\n", " ")):
            words = line.split()
            command = []
            while words and has_subcommand(command, words[0]):
                command.append(words.pop(0))
            # The flags of `exec` cannot be told from those of its program.
            flags = [] if command == ["exec"] else re.findall(r" (--[a-z-]+)", line)
            if not command or set(flags) - set(re.findall(r"--[a-z-]+", help_of(*command))):
                unknown.append(f"{page.relative_to(ROOT)}: airlock {line}")
    assert not unknown, "\n".join(unknown)

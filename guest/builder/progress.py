"""Passes BuildKit's progress on to the build's log, and finds the cause of a failure in it."""

import os
import re

from . import host

MASKED_BYTES_MIN = 4
# Each line is `#N …`, and the first of each N is a step's title.
STEP_LINE = re.compile(r"#(\d+) (.*)")
INSTRUCTION_TITLE = re.compile(r"(\[[^]]*\d+/\d+\]) (\w+) (.*)")
REMOTE_SOURCE = re.compile(r"\[[^]]*\] ADD .*(://|git@)|https?://|git://")


def instructions_in(text: str) -> list[str]:
    joined = re.sub(r"\\[ \t]*\n", "", re.sub(r"(?m)^[ \t]*(#.*)?\n", "", text))
    split = (line.split() for line in joined.splitlines())
    return [" ".join([words[0].upper(), *words[1:]]) for words in split if words]


class Progress:
    def __init__(self, text: str, secrets: list[str]) -> None:
        self._instructions = instructions_in(text)
        self._secrets = [line for secret in secrets for line in secret.splitlines()]
        self._is_shown: dict[str, bool] = {}
        self._titles: dict[str, str] = {}
        self._line_number = ""
        self.error = ""
        self.has_remote_source = False

    @property
    def has_begun(self) -> bool:
        """Whether BuildKit has understood the file, and got to its steps."""
        return bool(self._titles)

    def _masked(self, text: str) -> str:
        for secret in self._secrets:
            if len(secret) >= MASKED_BYTES_MIN:
                text = text.replace(secret, "***")
        return text

    def take(self, line: str) -> None:
        if step := STEP_LINE.fullmatch(line):
            self._take_step(step[1], step[2])
        elif place := re.fullmatch(r"Dockerfile:(\d+)", line):
            self._line_number = place[1]
        elif line.startswith("ERROR: ") or self.error:
            self.error += line.removeprefix("ERROR: ").removeprefix("failed to solve: ") + " "

    def _as_written(self, expanded: str) -> str:
        """BuildKit fills variables into a title. They may be secret, and a log cannot be erased."""
        shared = {one: os.path.commonprefix([one, expanded]) for one in self._instructions}  # noqa: RUF071
        if expanded in shared:
            return expanded
        longest = max(shared.values(), key=len, default="")
        fitting = [one for one in shared if one.startswith(f"{longest}$")]
        return fitting[0] if len(fitting) == 1 else f"{longest or expanded.partition(' ')[0]}..."

    def _take_step(self, number: str, text: str) -> None:
        if number not in self._is_shown:
            self.has_remote_source |= bool(REMOTE_SOURCE.match(text))
            title = INSTRUCTION_TITLE.fullmatch(text)
            self._is_shown[number] = bool(title)
            if title:
                written = self._as_written(" ".join([title[2], *title[3].split()]))
                self._titles[text] = f"{title[1]} {written}"
        if self._is_shown[number]:
            host.say(f"#{number} {self._masked(self._titles.get(text, text))}")

    def failure(self) -> str:
        cause = re.sub(
            r"^dockerfile parse error on line \d+: ", "", self._masked(self.error.strip())
        )
        return f"Dockerfile line {self._line_number}: {cause}" if self._line_number else cause

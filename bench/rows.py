"""One measurement beside its floor, and whether it meets its target."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Target:
    bound: float
    at_least: bool = False
    of_ratio: bool = True  # Otherwise it bounds the figure itself.

    def holds_for(self, value: float) -> bool:
        return value >= self.bound if self.at_least else value <= self.bound


@dataclass
class Row:
    name: str
    unit: str = ""
    samples: Sequence[float] = ()  # Empty if it could not run, and then a note says why.
    floor: Sequence[float] = ()
    against: str = ""  # What the floor is.
    target: Target | None = None
    notes: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # Any one misses, whatever the figures say.

    def p99(self, samples: Sequence[float]) -> float | None:
        """The nearest rank, towards the bad end: for a rate that is the slow one."""
        if len(samples) < 2:
            return None
        ordered = sorted(samples, reverse=self.unit.endswith("/s"))
        return ordered[math.ceil(0.99 * len(ordered)) - 1]

    @property
    def ratio(self) -> float | None:
        ours, floor = p50(self.samples), p50(self.floor)
        return ours / floor if ours is not None and floor else None

    @property
    def verdict(self) -> str:
        if not self.samples:
            return "not run"
        if self.faults:
            return "missed"
        if not self.target:
            return "reported"
        value = self.ratio if self.target.of_ratio else p50(self.samples)
        if value is None:
            return "no floor"
        return "met" if self.target.holds_for(value) else "missed"


def p50(samples: Sequence[float]) -> float | None:
    return statistics.median(samples) if samples else None


def take_turns(rounds: int, *measures: Callable[[], float] | None) -> list[list[float]]:
    """The samples of each measure, which all meet the same noise. None gives no samples."""
    samples: list[list[float]] = [[] for _ in measures]
    for _ in range(rounds):
        for taken, measure in zip(samples, measures, strict=True):
            if measure:
                taken.append(measure())
    return samples

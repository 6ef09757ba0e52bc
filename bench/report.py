"""Rows and the hardware, as tables and as JSON."""

import os
import platform
import shutil
from pathlib import Path

from programs import BUILD, output_of
from rows import Row, Target, p50

COLUMNS = ("p50", "p99", "n", "Floor p50", "Floor p99", "Floor is", "Ratio", "Target", "Verdict")


def hardware() -> dict[str, object]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    disk = shutil.which("findmnt") and output_of("findmnt", "-fno", "FSTYPE", "-T", BUILD).strip()
    return {
        "cpus": len(os.sched_getaffinity(0)),
        "cpu": next(models, platform.machine()),
        "memory_gib": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30),
        "linux": platform.release(),
        "filesystem": disk or "unknown",
        "load_at_start": round(os.getloadavg()[0], 2),
    }


def _amount(value: float | None, unit: str = "") -> str:
    if value is None:
        return ""
    return f"{value:,.0f} {unit}".strip() if abs(value) >= 100 else f"{value:.3g} {unit}".strip()


def _target_text(target: Target | None, unit: str) -> str:
    if not target:
        return ""
    bound = _amount(target.bound, "" if target.of_ratio else unit)
    return f"{'≥' if target.at_least else '≤'} {bound}"


def cells_of(row: Row) -> list[str]:
    return [
        row.name,
        _amount(p50(row.samples), row.unit),
        _amount(row.p99(row.samples), row.unit),
        str(len(row.samples) or ""),
        _amount(p50(row.floor), row.unit),
        _amount(row.p99(row.floor), row.unit),
        row.against if row.floor else "",
        "" if row.ratio is None else f"{row.ratio:.{3 if row.ratio < 0.1 else 2}f}",
        _target_text(row.target, row.unit),
        "MISSED" if row.verdict == "missed" else row.verdict,
    ]


def table_text(title: str, rows: list[Row]) -> str:
    """Markdown, aligned for a terminal."""
    cells = [[title, *COLUMNS], *map(cells_of, rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    lines = ["| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in cells]
    remarks = [(row.name, "; ".join(row.faults + row.notes)) for row in rows]
    notes = [f"- {name}: {remark}" for name, remark in remarks if remark]
    return "\n".join(lines + (["", *notes] if notes else []))


def row_json(row: Row) -> dict[str, object]:
    def figures(samples: list[float]) -> dict[str, object]:
        return {"p50": p50(samples), "p99": row.p99(samples), "samples": samples}

    return {
        "name": row.name,
        "unit": row.unit,
        **figures(list(row.samples)),
        "floor": {"name": row.against, **figures(list(row.floor))} if row.floor else None,
        "ratio": row.ratio,
        "target": vars(row.target) if row.target else None,
        "verdict": row.verdict,
        "faults": row.faults,
        "notes": row.notes,
    }

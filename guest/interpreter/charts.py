"""Reads the data of common charts back from a matplotlib figure."""

import math
import re
from typing import Any

from matplotlib import collections, container, dates, patches

Chart = dict[str, Any]

POINTS_MAX = 100_000
UNIT = re.compile(r"\s[(\[]([^()\[\]]+)[)\]]\s*$")


def number(value: Any) -> float | None:
    return float(value) if math.isfinite(value) else None


def scale_of(axis: Any) -> str:
    converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
    kind = type(converter).__name__
    if "Date" in kind:
        return "datetime"
    return "categorical" if "Category" in kind else str(axis.get_scale())


def positions(axis: Any, values: Any) -> list[Any]:
    if scale_of(axis) == "datetime":
        return [dates.num2date(value).isoformat() for value in values]
    return [number(value) for value in values]


def label_of(artist: Any, fallback: str) -> str:
    label = artist.get_label()
    return fallback if not label or label.startswith("_") else str(label)


def tick_label_at(axis: Any, position: float) -> str:
    """The label of the tick that a bar or a box belongs to, or else the position."""
    ticks = zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=False)
    distance, text = min(
        ((abs(tick - position), label.get_text()) for tick, label in ticks), default=(1, "")
    )
    is_named = type(axis.get_major_locator()).__name__ in ("FixedLocator", "StrCategoryLocator")
    return str(text) if is_named and distance <= 0.5 else f"{position:g}"


def axis_titles(axes: Any) -> Chart:
    titles: Chart = {}
    for name, label in (("x", axes.get_xlabel()), ("y", axes.get_ylabel())):
        unit = UNIT.search(label)
        titles |= {f"{name}_label": label or None, f"{name}_unit": unit and unit[1]}
    return titles


def point_chart(kind: str, axes: Any, series: list[tuple[str, Any]]) -> Chart | None:
    if sum(len(points) for _, points in series) > POINTS_MAX:
        return None
    chart: Chart = {"type": kind, "elements": [], **axis_titles(axes)}
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        chart[f"{name}_scale"] = scale_of(axis)
        chart[f"{name}_ticks"] = positions(axis, axis.get_ticklocs())
        chart[f"{name}_tick_labels"] = [label.get_text() for label in axis.get_ticklabels()]
    for label, points in series:
        across, up = positions(axes.xaxis, points[:, 0]), positions(axes.yaxis, points[:, 1])
        chart["elements"].append({"label": label, "points": list(zip(across, up, strict=True))})
    return chart


def line_chart(axes: Any) -> Chart | None:
    series = [
        (label_of(line, f"Line {index}"), line.get_xydata())
        for index, line in enumerate(axes.lines)
    ]
    return point_chart("line", axes, series) if series else None


def scatter_chart(axes: Any) -> Chart | None:
    series = [
        (label_of(group, f"Group {index}"), group.get_offsets())
        for index, group in enumerate(axes.collections)
        if isinstance(group, collections.PathCollection)
    ]
    return point_chart("scatter", axes, series) if series else None


def bar_chart(axes: Any) -> Chart | None:
    groups = [group for group in axes.containers if isinstance(group, container.BarContainer)]
    elements = []
    for index, group in enumerate(groups):
        name = label_of(group, f"Group {index}")
        for bar, value in zip(group, group.datavalues, strict=True):
            if group.orientation == "horizontal":
                label = tick_label_at(axes.yaxis, bar.get_y() + bar.get_height() / 2)
            else:
                label = tick_label_at(axes.xaxis, bar.get_x() + bar.get_width() / 2)
            elements.append({"label": label, "group": name, "value": number(value)})
    return {"type": "bar", "elements": elements, **axis_titles(axes)} if elements else None


def pie_chart(axes: Any) -> Chart | None:
    elements = [
        {
            "label": wedge.get_label(),
            "angle": number(abs(wedge.theta2 - wedge.theta1)),
            "radius": number(wedge.r),
        }
        for wedge in axes.patches
        if isinstance(wedge, patches.Wedge)
    ]
    return {"type": "pie", "elements": elements} if elements else None


def box_chart(axes: Any) -> Chart | None:
    """A box is drawn as two whiskers, perhaps two caps, the median, and marks for the outliers."""
    drawn = [line for line in axes.lines if not label_of(line, "")]
    strokes = [
        line for line in drawn if line.get_linestyle() != "None" and len(line.get_xydata()) == 2
    ]
    if axes.containers or len(strokes) < 3:
        return None
    cap = strokes[2].get_xydata()
    place, value = (0, 1) if cap[0, 1] == cap[1, 1] else (1, 0)
    stems = {*strokes[0].get_xydata()[:, place], *strokes[1].get_xydata()[:, place]}
    if len(stems) != 1 or not math.isclose(cap[:, place].mean(), stems.pop(), abs_tol=1e-9):
        return None
    whiskers = [line for line in strokes if len(set(line.get_xydata()[:, place])) == 1]
    starts = [drawn.index(whisker) for whisker in whiskers[::2]]
    elements = []
    for start, end in zip(starts, [*starts[1:], len(drawn)], strict=True):
        parts = drawn[start:end]
        low, high, *across = (line.get_xydata() for line in parts if line in strokes)
        marks = [line.get_xydata() for line in parts if line.get_linestyle() == "None"]
        elements.append(
            {
                "label": tick_label_at((axes.xaxis, axes.yaxis)[place], low[0, place]),
                "min": number(low[1, value]),
                "first_quartile": number(low[0, value]),
                "median": number(across[2 if len(across) > 2 else 0][0, value]),
                "third_quartile": number(high[0, value]),
                "max": number(high[1, value]),
                "outliers": [number(point[value]) for point in marks[-1]] if marks else [],
            }
        )
    return {"type": "box_and_whisker", "elements": elements, **axis_titles(axes)}


def chart_of_axes(axes: Any) -> Chart:
    found = (read(axes) for read in (pie_chart, bar_chart, box_chart, scatter_chart, line_chart))
    chart = next(filter(None, found), None)
    return (chart or {"type": "unknown", "elements": []}) | {"title": axes.get_title() or None}


def chart_of(figure: Any) -> Chart:
    charts = [chart_of_axes(axes) for axes in figure.axes if axes.get_label() != "<colorbar>"]
    title = figure.texts[0].get_text() if figure.texts else None
    if len(charts) == 1:
        return charts[0] | {"title": charts[0]["title"] or title}
    return {"type": "superchart", "title": title, "elements": charts}

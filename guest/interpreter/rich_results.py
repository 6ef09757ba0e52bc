"""The fields of a result that E2B's SDKs know, and Jupyter does not."""

import json
import sys
from typing import Any

FRAME_CELLS_MAX = 100_000


def is_instance(value: object, module: str, name: str) -> bool:
    """Imports nothing: a value cannot come from a module that is not loaded."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def columns_of(frame: Any) -> dict[str, Any]:
    options = {"date_format": "iso", "double_precision": 15, "default_handler": str}
    return {
        str(name): json.loads(column.to_json(orient="values", **options))
        for name, column in frame.items()
    }


def added_fields(value: object) -> dict[str, Any]:
    """Raises if the value has no such form after all."""
    if isinstance(value, str):
        return {"text": value}
    if isinstance(value, dict | list):
        return {"json": json.loads(json.dumps(value, allow_nan=False))}
    if is_instance(value, "pandas", "DataFrame"):
        frame: Any = value
        return {"data": columns_of(frame)} if frame.size <= FRAME_CELLS_MAX else {}
    if is_instance(value, "matplotlib.figure", "Figure"):
        from .charts import chart_of

        return {"chart": chart_of(value)}
    return {}


def warm_up() -> None:
    """Shows a data frame and a plot, so that all that this takes is loaded."""
    import pandas
    from IPython.display import display
    from matplotlib import pyplot

    frame = pandas.DataFrame({"x": [1, 2], "y": [0.5, 1.5]})
    display(frame)
    frame.plot(title="Warm")
    pyplot.show()

"""Prints the page that the example serves."""

import os

import inflection  # type: ignore[import-not-found]


def page() -> str:
    return f"<h1>{inflection.titleize(os.environ['GREETING'])}</h1>"


if __name__ == "__main__":
    print(page())

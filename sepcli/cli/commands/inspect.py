"""`sepcli inspect`."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click

from sepcli.cli.common import inputs_argument
from sepcli.runtime.atomic import get_display_name
from sepcli.runtime.reporting import FailureCollector

_MAX_ROWS = 40
_MAX_ITEMS = 8
_MAX_WIDTH = 60


@click.command("inspect")
@inputs_argument
@click.option("--json", "as_json", is_flag=True, help="Print everything, as one line of JSON for each input.")
@click.option("--datasets", is_flag=True, help="List the HDF5 datasets too.")
def command(inputs: tuple[Path, ...], as_json: bool, datasets: bool) -> None:
    """Show what a file holds, and what made it.

    INPUTS are any of sepcli's HDF5 files, result directories, or - for standard input.

    \b
      sepcli inspect sd.h5
    """
    from sepcli.workflows.inspect import summarise_file

    failures = FailureCollector()
    for path in inputs:
        if summary := failures.attempt(
            get_display_name(path), partial(summarise_file, path, datasets=datasets or as_json)
        ):
            click.echo(json.dumps(summary) if as_json else "\n".join(_format_summary(summary)))
    failures.finish(len(inputs))


def _format_value(value: Any) -> str:
    if isinstance(value, dict) and "shape" in value:
        values = _format_value(value.get("values", []))
        truncated = values if len(values) <= _MAX_WIDTH else f"{values[:_MAX_WIDTH]}..."
        return f"{value['type']} {value['shape']}  {truncated}"
    if isinstance(value, dict):
        return "  ".join(f"{key} {_format_value(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_format_value, value[:_MAX_ITEMS])) + (
            ", ..." if len(value) > _MAX_ITEMS else ""
        )
    if value is None:
        return "none"
    if isinstance(value, float):
        return f"{value:.6g}"
    return "".join(
        character if character.isprintable() else ascii(character)[1:-1] for character in str(value)
    )


def _format_rows(rows: dict[str, Any], indent: str) -> Iterator[str]:
    visible_rows = list(rows.items())[: _MAX_ROWS if len(indent) > 2 else None]
    width = max((len(name) for name, _ in visible_rows), default=0)
    for name, value in visible_rows:
        if isinstance(value, dict) and len(indent) == 2:
            yield f"{indent}{name} ({len(value)})"
            yield from _format_rows(value, indent * 2)
        else:
            yield f"{indent}{_format_value(name):{width}}  {_format_value(value)}".rstrip()
    if len(rows) > len(visible_rows):
        yield f"{indent}and {len(rows) - len(visible_rows)} more; --json lists all"


def _format_summary(summary: dict[str, Any]) -> Iterator[str]:
    yield _format_value(summary["file"])
    yield from _format_rows(
        {name: value for name, value in summary.items() if name not in ("file", "reports")}, "  "
    )

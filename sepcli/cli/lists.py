"""An option's value that is a list."""

from typing import Any

import click


class CommaList(click.ParamType):
    """Values of one type with commas between them, as a tuple."""

    name = "list"

    def __init__(self, item: click.ParamType) -> None:
        self._item = item

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[Any, ...]:
        parts = [part.strip() for part in value.split(",")] if isinstance(value, str) else value
        return tuple(self._item.convert(part, param, ctx) for part in parts)

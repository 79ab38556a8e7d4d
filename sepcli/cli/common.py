"""Options that subcommands share. Like every module that `--help` loads, it imports no numerical library."""

import logging
import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sepcli.runtime.reporting import log
from sepcli.runtime.shards import Shard


class _NonEmptyPath(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "":  # as from an unset shell variable; `Path` would make it the working directory
            self.fail("the path is empty", param, ctx)
        return super().convert(value, param, ctx)


class FiniteFloat(click.FloatRange):
    """A float within optional bounds. Unlike `click.FloatRange`, it refuses NaN and infinities."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number", param, ctx)
        return number


PATH = _NonEmptyPath(path_type=Path, allow_dash=True, readable=False)
"""A file, a directory or `-`. The code that opens it reports what is wrong with it."""
MAX_JOBS = 1024
Decorator = Callable[[Callable[..., Any]], Any]


def available_cores() -> int:
    """The cores that this process may use: its affinity, within Slurm's allocation."""
    cores = os.process_cpu_count() or 1
    allocated = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    return max(1, min(cores, int(allocated))) if allocated.isdecimal() else cores


def _parse_shard(_context: click.Context, _parameter: click.Parameter, text: str | None) -> Shard | None:
    if text is None:
        return None
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and 1 <= int(index) <= int(count) <= Shard.MAX_COUNT):
        raise click.BadParameter(f"{text!r} is not I/N with 1 <= I <= N <= {Shard.MAX_COUNT}, such as 3/10")
    return Shard(int(index), int(count))


def _set_quiet(_context: click.Context, _parameter: click.Parameter, quiet: bool) -> None:
    if quiet:
        log.setLevel(logging.ERROR)


def options(*decorators: Decorator) -> Decorator:
    """Several options as one decorator, listed in the help in this order."""

    def decorate(function: Callable[..., Any]) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def output_option(help: str, *, required: bool = False) -> Decorator:
    """`output: Path | None`."""
    return click.option("-o", "--output", type=PATH, required=required, help=help)


inputs_argument = click.argument("inputs", nargs=-1, required=True, type=PATH)
jobs_option = click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1, MAX_JOBS),
    default=available_cores,
    show_default="every core that the process may use",
    metavar="N",
    help="Threads.",
)
quiet_option = click.option(
    "-q", "--quiet", is_flag=True, expose_value=False, callback=_set_quiet, help="Log errors only."
)
seed_option = click.option(
    "--seed", type=click.IntRange(min=0), default=0, metavar="N", help="Seed of the random choices."
)
shard_option = click.option(
    "--shard", callback=_parse_shard, metavar="I/N", help="Do only part I of N, counting from 1."
)
overwrite_option = click.option(
    "--overwrite", is_flag=True, help="Also replace files that sepcli did not write, or that were edited."
)
force_option = click.option("--force", is_flag=True, help="Redo work that is up to date.")

"""The input and output options that `separate` and `algonquin` share."""

import functools
import re
from collections.abc import Callable
from typing import Any

import click

from sepcli.cli import common
from sepcli.cli.reading import reading_options, stream_id_option, take_reading

_TIME = re.compile(r"(\d{1,9}:){0,2}(\d{1,9}\.?\d*|\.\d+)")
_BATCH_FIELDS = ("inputs", "output", "end", "encoding", "kaldi", "shard", "force", "overwrite", "jobs")


def _parse_time(_context: click.Context, _parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    if not _TIME.fullmatch(text):
        raise click.BadParameter(f"{text!r} is not a time such as 90, 1:30 or 0:01:30.5")
    return sum(float(part) * 60**exponent for exponent, part in enumerate(reversed(text.split(":"))))


def batch_options(function: Callable[..., Any]) -> Any:
    """Adds the inputs, `-o` and the options about files and jobs. `function` gets them as `batch: Batch`."""

    @common.options(
        common.inputs_argument,
        common.output_option(
            "A directory, or a file that ends in .h5. By default HDF5 goes to standard output."
        ),
        click.option("--start", callback=_parse_time, metavar="TIME", help="Begin here, in seconds or M:SS."),
        click.option("--end", callback=_parse_time, metavar="TIME", help="Stop here."),
        click.option(
            "--encoding",
            type=click.Choice(["float", "pcm16", "pcm24", "pcm32"], case_sensitive=False),
            help="Of the tracks. The default, float, never clips.",
        ),
        click.option(
            "--kaldi", is_flag=True, help="Make the directory a Kaldi data directory of 16-bit audio."
        ),
        reading_options,
        stream_id_option,
        common.shard_option,
        common.force_option,
        common.overwrite_option,
        common.jobs_option,
        common.quiet_option,
    )
    @functools.wraps(function)
    def call_with_batch(**options: Any) -> Any:
        from sepcli.workflows.batch import Batch

        values = {name: options.pop(name) for name in _BATCH_FIELDS}
        batch = Batch(reading=take_reading(options), start=options.pop("start") or 0.0, **values)
        return function(batch=batch, **options)

    return call_with_batch

"""`sepcli compare`."""

from pathlib import Path
from typing import Any

import click

from sepcli.cli import common
from sepcli.cli.lists import CommaList
from sepcli.cli.scoring_options import build_table_options, get_requested_format
from sepcli.metrics.measures import TITLES
from sepcli.runtime.atomic import STREAM


@click.command("compare")
@common.inputs_argument
@build_table_options(
    "The rows of --csv, with each system's provenance.", "A row for each measure, group and system."
)
@click.option(
    "--measures",
    type=CommaList(click.Choice(list(TITLES), case_sensitive=False)),
    default=(),
    metavar="KEY,...",
    help="Keys of score --json. By default the first improvement, the word measures and der.",
)
@click.option(
    "--by",
    multiple=True,
    metavar="CONDITION",
    help="Group by this condition, or by speaker. By default by every condition.",
)
@click.option("--partial", is_flag=True, help="Compare on the mixtures that every system has.")
@common.options(common.overwrite_option, common.quiet_option)
def command(
    inputs: tuple[Path, ...], output: Path | None, as_json: bool, as_csv: bool, **options: Any
) -> None:
    """Compare systems: paired differences, confidence intervals and p-values.

    INPUTS are two or more files from score --json or --csv. The first is the baseline.

    \b
      sepcli compare baseline.json system.json
      sepcli compare a.json b.json c.json --measures sdr,stoi --by speaker
    """
    from sepcli.workflows.scoring.compare import compare_scores

    compare_scores(inputs, output=output or STREAM, format=get_requested_format(as_json, as_csv), **options)

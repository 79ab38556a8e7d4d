"""`sepcli plot`."""

from typing import Any

import click

from sepcli.cli import common
from sepcli.cli.scoring_options import reference_options
from sepcli.metrics.measures import TITLES


@click.command("plot")
@common.inputs_argument
@common.output_option(
    "A directory; or a .html file for the page alone, or a .png, .svg or .pdf for the main picture.",
    required=True,
)
@reference_options
@click.option(
    "--id", "ids", multiple=True, metavar="ID", help="Show this result, speaker or recording. Repeatable."
)
@click.option("--worst", type=int, default=12, metavar="N", help="How many results to show.")
@click.option(
    "--measure",
    type=click.Choice(list(TITLES), case_sensitive=False),
    metavar="KEY",
    help="The key of score --json to rank and draw by. By default si_sdr_improvement, or else der.",
)
@click.option(
    "--start", type=float, metavar="S", help="Draw from here. By default from 0, or around the first overlap."
)
@click.option(
    "--length",
    type=float,
    metavar="S",
    help="Draw at most this much. By default 12 s of spectrograms, and all the turns.",
)
@click.option(
    "--frame", type=float, metavar="S", help="When to draw a posterior. By default, where both are loud."
)
@click.option(
    "--format",
    type=click.Choice(["png", "svg", "pdf"], case_sensitive=False),
    default="png",
    help="Of the pictures.",
)
@common.options(common.overwrite_option, common.jobs_option, common.quiet_option)
def command(**options: Any) -> None:
    """Draw results, scores, models or turns, and write a page for listening to results.

    INPUTS are results, files from score --json or --csv, model files, or RTTM files.

    \b
      sepcli plot out --reference ref -o plots
      sepcli plot si.json sd.json -o scores.png
    """
    from sepcli.workflows.scoring.plot import plot_files

    plot_files(**options)

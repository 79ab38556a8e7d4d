"""`sepcli score`."""

from pathlib import Path
from typing import Any

import click

from sepcli.cli import common
from sepcli.cli.common import PATH
from sepcli.cli.lists import CommaList
from sepcli.cli.scoring_options import build_table_options, get_requested_format, reference_options
from sepcli.metrics.measures import DEFAULT_MEASURES, MEASURES
from sepcli.runtime.atomic import STREAM


@click.command("score")
@click.argument("inputs", nargs=-1, type=PATH)
@reference_options
@build_table_options("Every score, with the means. The default for a shard.", "A row for each source.")
@click.option("--each", is_flag=True, help="Give each mixture a row in the table.")
@click.option(
    "--measures",
    type=CommaList(click.Choice([*MEASURES, "si-sdr"], case_sensitive=False)),
    default=",".join(DEFAULT_MEASURES),
    metavar="NAME,...",
    help="Signal measures, which need reference tracks; der, which needs reference turns; and pesq.",
)
@click.option(
    "--by", multiple=True, metavar="COLUMN", help="Also group by this recipe column, or by speaker."
)
@click.option(
    "--collar",
    type=common.FiniteFloat(min=0),
    default=0,
    metavar="S",
    help="DER ignores this much time around each reference boundary, half on each side.",
)
@click.option(
    "--keep-order", is_flag=True, help="Score s1 against s1, and so on, instead of in the best order."
)
@click.option("--overlaps", is_flag=True, help="Score signals only where the reference's turns overlap.")
@click.option("--turns", type=PATH, metavar="FILE.rttm", help="Score signals only where these turns overlap.")
@click.option(
    "--unseparated", is_flag=True, help="Score the mixtures themselves, as a baseline. Takes no INPUTS."
)
@click.option(
    "--recogniser",
    type=PATH,
    metavar="MODEL|pocketsphinx",
    help="A phone or word model, or pocketsphinx, to transcribe the tracks. By default the report's words are scored.",
)
@click.option("--grammar", type=PATH, metavar="FILE.jsgf", help="The recogniser's grammar.")
@click.option(
    "--partial", is_flag=True, help="Score what has both a result and a reference, even if some is missing."
)
@common.options(
    common.shard_option, common.force_option, common.overwrite_option, common.jobs_option, common.quiet_option
)
def command(
    output: Path | None, as_json: bool, as_csv: bool, measures: tuple[str, ...], **options: Any
) -> None:
    """Measure results against their references, or merge score files.

    INPUTS are result directories, HDF5 results, RTTM files, or - for standard input; or else files from --json.

    \b
      sepcli score out --reference ref
      sepcli score out --reference turns.rttm --collar 0.5
      sepcli score out --reference ref --shard 1/2 -o 1.json
      sepcli score 1.json 2.json
    """
    from sepcli.workflows.scoring.score import score_results

    score_results(
        measures=[name.replace("-", "_") for name in measures],
        output=output or STREAM,
        format=get_requested_format(as_json, as_csv),
        **options,
    )

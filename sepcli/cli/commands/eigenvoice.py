"""`sepcli eigenvoice`."""

from pathlib import Path

import click

from sepcli.cli import common
from sepcli.cli.common import PATH


@click.command("eigenvoice")
@common.inputs_argument
@common.output_option("The eigenvoice file, or with --place the speaker set. By default, standard output.")
@click.option(
    "--dimensions", type=click.IntRange(1), metavar="N", help="Keep this many. [default: 16; all under weiss]"
)
@click.option(
    "--share", type=common.FiniteFloat(0, 1, min_open=True), help="Keep this share of the variance instead."
)
@click.option(
    "--place", is_flag=True, help="Place the speakers of feature files in the space, and write their models."
)
@click.option("--model", type=PATH, help="The eigenvoices for --place. [default: the built-in ones]")
@common.options(common.overwrite_option, common.jobs_option, common.quiet_option)
def command(
    inputs: tuple[Path, ...],
    output: Path | None,
    dimensions: int | None,
    share: float | None,
    place: bool,
    model: Path | None,
    overwrite: bool,
    jobs: int,
) -> None:
    """Find the space of voices, for speakers without a model.

    INPUTS are speaker sets, or - for standard input; with --place they are feature files.

    \b
      sepcli eigenvoice sd.h5 -o ev.h5
      sepcli eigenvoice --place feats.h5 --model ev.h5 -o placed.h5
    """
    from sepcli.workflows.training.eigenvoice import project_speakers, train_eigenvoices

    if (place and (dimensions or share)) or (model and not place):
        raise click.UsageError("give one of --dimensions, --share and --place; --model goes with --place")
    if place:
        project_speakers(inputs, output, model=model, overwrite=overwrite, jobs=jobs)
    else:
        train_eigenvoices(inputs, output, dimensions=dimensions, share=share, overwrite=overwrite, jobs=jobs)

"""`sepcli train-sd`."""

from pathlib import Path
from typing import Any

import click

from sepcli.cli import common, training
from sepcli.cli.common import PATH


@click.command("train-sd")
@common.inputs_argument
@common.output_option("The speaker set. By default it goes to standard output.")
@click.option(
    "--model", type=PATH, help="The model to start from. [default: a given set's, or the built-in one]"
)
@click.option(
    "--update",
    type=click.Choice(["own", "map", "means"]),
    help="Give each speaker states of their own, or adapt the model's by MAP, or only its means. "
    "[default: own; map for phones and words; means under the weiss preset]",
)
@click.option(
    "--states", type=training.SIZE, metavar="N", help="A speaker's own Gaussians, at most. [default: 512]"
)
@training.training_options
def command(inputs: tuple[Path, ...], output: Path | None, **options: Any) -> None:
    """Train a model for each speaker, all in one file.

    INPUTS are feature files, or - for standard input. The speakers of any speaker sets among them are kept,
    unless the features have them too. With statistics files among them, one step is made.

    \b
      sepcli train-sd feats.h5 --model si.h5 -o sd.h5
      sepcli train-sd newcomer.h5 sd.h5 -o more.h5

    \b
    In two jobs, each with half of the speakers:
      sepcli train-sd feats.h5 --model si.h5 --shard 1/2 -o sd.1.h5
      sepcli train-sd feats.h5 --model si.h5 --shard 2/2 -o sd.2.h5
      sepcli train-sd sd.1.h5 sd.2.h5 -o sd.h5
    """
    from sepcli.workflows.training.train_sd import train_speaker_dependent

    job = training.take_training_job(options)
    train_speaker_dependent(inputs, output, job=job, **options)

"""The options that `train-si` and `train-sd` share."""

from dataclasses import fields
from typing import TYPE_CHECKING, Any

import click

from sepcli.cli import common
from sepcli.cli.common import PATH

if TYPE_CHECKING:
    from sepcli.workflows.training.em import TrainingJob

MAX_GAUSSIANS = 4096
SIZE = click.IntRange(1, MAX_GAUSSIANS)

training_options = common.options(
    click.option(
        "--steps", type=click.IntRange(1, 1000), metavar="N", help="EM steps. The default suits the model."
    ),
    click.option(
        "--accumulate", is_flag=True, help="Write the statistics of one EM step instead of a model."
    ),
    click.option(
        "--sum", "only_sum", is_flag=True, help="Add up the statistics files given, and write the sum."
    ),
    click.option("--from", "previous", type=PATH, help="The last step's model, when going a step at a time."),
    common.shard_option,
    common.seed_option,
    common.force_option,
    common.overwrite_option,
    common.jobs_option,
    common.quiet_option,
)


def take_training_job(options: dict[str, Any]) -> TrainingJob:
    """Remove the fields of a `TrainingJob` from a command's keyword arguments, and return them as one."""
    from sepcli.workflows.training.em import TrainingJob

    return TrainingJob(**{field.name: options.pop(field.name) for field in fields(TrainingJob)})

"""The options and the body that `separate` and `algonquin` share."""

from dataclasses import fields
from typing import TYPE_CHECKING, Any

import click

from sepcli.cli import batch as batches
from sepcli.cli import common
from sepcli.cli.common import PATH
from sepcli.cli.lists import CommaList

if TYPE_CHECKING:
    from sepcli.workflows.batch import Batch

MAX_CANDIDATES = 512
SPEAKER_COUNT = click.IntRange(1, 32)


def _check_pair(_context: click.Context, _parameter: click.Parameter, values: Any) -> Any:
    if values is not None and len(values) != 2:
        raise click.BadParameter("give two values with a comma between them")
    return values


def _check_names(_context: click.Context, _parameter: click.Parameter, names: Any) -> Any:
    if names is not None and (not names or "" in names):
        raise click.BadParameter("give names with commas between them")
    return names


separating_options = common.options(
    click.option(
        "--model",
        type=PATH,
        help="A speaker set, eigenvoices or one model. [default: the built-in eigenvoices]",
    ),
    click.option(
        "--speakers",
        type=CommaList(click.STRING),
        callback=_check_names,
        metavar="A,B,...",
        help="Who speaks, in the order of the tracks. `other` is an unknown speaker, and `noise` a noise estimated "
        "from the recording. [default: found from the model]",
    ),
    click.option(
        "--speakers-from",
        type=PATH,
        metavar="LIST.csv",
        help="The same for each mixture, from the columns mixture_ID, speaker_1_ID and speaker_2_ID.",
    ),
    click.option(
        "--turns",
        type=PATH,
        help="Who speaks when: RTTM, TextGrid or Audacity labels, or a directory of them.",
    ),
    click.option(
        "--keep-turns", is_flag=True, help="Use --turns exactly, and look for no other speech or overlap."
    ),
    click.option(
        "--num-speakers", type=SPEAKER_COUNT, metavar="N", help="How many people speak. [default: estimated]"
    ),
    click.option(
        "--min-speakers", type=SPEAKER_COUNT, metavar="N", help="At least this many speak. [default: 1]"
    ),
    click.option(
        "--max-speakers", type=SPEAKER_COUNT, metavar="N", help="At most this many speak. [default: 8]"
    ),
    click.option(
        "--diarizer", type=PATH, metavar="FILE", help="A diarization network. [default: the built-in one]"
    ),
    click.option(
        "--segmentation",
        metavar="pyannote|PATH",
        help="Detect speech and overlap with pyannote's segmentation-3.0, downloaded or from a copy. "
        "It is better on meetings.",
    ),
    click.option(
        "--gains-db",
        type=CommaList(common.FiniteFloat(-200, 200)),
        callback=_check_pair,
        metavar="A,B",
        help="Each talker's gain against their model. [default: estimated]",
    ),
    click.option(
        "--effort",
        type=click.Choice(["low", "medium", "high"]),
        default="high",
        help="Quality against speed: medium searches and corrects the mask once instead of averaging several, "
        "and low leaves out the network that corrects it.",
    ),
    click.option("--save-models", type=PATH, help="Write the voices as adapted, as a speaker set."),
    click.option(
        "--search",
        type=click.Choice(["forward-backward", "viterbi", "frames"]),
        help="Over pairs of states; frames ignores the dynamics. [default: forward-backward, or the paper's]",
    ),
    click.option(
        "--estimate",
        type=click.Choice(["soft", "hard", "posterior"]),
        help="A mask; the best pair's choice in each bin; or the posterior mean. [default: soft, or the paper's]",
    ),
    click.option(
        "--candidates",
        type=click.IntRange(0, MAX_CANDIDATES),
        metavar="N",
        help="Gaussians of each talker that a frame keeps; 0 for all. [default: 16; 32 for Viterbi or under a preset]",
    ),
    click.option(
        "--scale",
        type=common.FiniteFloat(1e-3, 1e3),
        metavar="X",
        help="Weight of the likelihoods against the transitions. [default: 1]",
    ),
    click.option(
        "--rounds",
        type=click.IntRange(0, 100),
        metavar="N",
        help="Of adaptation to the recording. [default: as many as the voices need]",
    ),
    click.option(
        "--keep-rounds", is_flag=True, help="Keep each round's estimates of a short clip, for plot."
    ),
    click.option(
        "--adapt-channel/--no-adapt-channel",
        default=None,
        help="Follow the recording's channel, noise and drifting level. [default: on, except under a preset]",
    ),
    click.option(
        "--equal-gains/--free-gains",
        default=None,
        help="Give both talkers one gain. [default: free, except under the algonquin preset]",
    ),
    batches.batch_options,
)


def run_separation(batch: Batch, **arguments: Any) -> None:
    """Pass the parsed `separating_options` to the workflow."""
    from sepcli.workflows.separate import RecordingOptions, separate_files

    options = RecordingOptions(
        **{field.name: arguments.pop(field.name) for field in fields(RecordingOptions)}
    )
    separate_files(batch, options, **arguments)

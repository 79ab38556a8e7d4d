"""`sepcli mix`."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from sepcli.cli import common
from sepcli.cli.common import PATH
from sepcli.cli.lists import CommaList
from sepcli.cli.reading import reading_options, speaker_depth_option, take_reading
from sepcli.formats.recipes import MAX_RATIO_DB

_PAIRS = ("any", "same-talker", "same-sex", "different-sex")
_SECONDS = common.FiniteFloat(0, 3600)
_OPTIONS_BY_MODE = {
    "a recipe": ("noise_root", "clean"),
    "a corpus": ("count", "ratios", "pairs", "sexes", "others", "challenge", "conversation", "seed"),
    "--conversation": ("length", "turn", "overlap"),
}


@click.command("mix")
@common.inputs_argument
@common.output_option("The reference directory: mix/, s1/, s2/ and recipe.csv.", required=True)
@click.option(
    "--root", type=PATH, help="Where the recipe's paths start. By default its directory, or else this one."
)
@click.option(
    "--pad", is_flag=True, help="Pad the shorter source with silence, instead of cutting the longer."
)
@click.option(
    "--rate", type=click.IntRange(4000, 384_000), metavar="HZ", help="By default, the sources' lowest."
)
@click.option(
    "--transcripts",
    type=PATH,
    help="A table or directory of transcripts. By default, those beside the audio.",
)
@click.option("--noise-root", type=PATH, help="Where a recipe's noise paths start, if not at the root.")
@click.option("--clean", is_flag=True, help="Leave out a recipe's noise.")
@click.option(
    "-n",
    "--count",
    type=click.IntRange(1, 10**6),
    metavar="N",
    help="Mixtures to draw. By default 100 pairs, 1 conversation, or 20 in each cell of the challenge.",
)
@click.option(
    "--ratios",
    type=CommaList(common.FiniteFloat(-MAX_RATIO_DB, MAX_RATIO_DB)),
    metavar="DB,...",
    help="The first source against the second, taken in turn. By default 0, or the challenge's six.",
)
@click.option(
    "--pairs",
    type=CommaList(click.Choice(_PAIRS, case_sensitive=False)),
    metavar="KIND,...",
    help=f"Who is paired, taken in turn: {', '.join(_PAIRS)}. By default any two speakers.",
)
@click.option(
    "--sexes", metavar="TABLE|initial", help="The speakers' sexes, if the corpus does not give them."
)
@click.option(
    "--with", "others", type=PATH, multiple=True, help="Draw the second source from here, such as noises."
)
@click.option("--challenge", is_flag=True, help="Draw the 2006 challenge's mixtures from the GRID corpus.")
@click.option("--conversation", is_flag=True, help="Draw conversations, and write their turns to turns.rttm.")
@click.option(
    "--length", type=common.FiniteFloat(1, 48 * 3600), default=300, metavar="S", help="Of a conversation."
)
@click.option(
    "--turn", type=CommaList(_SECONDS), default="6,12", metavar="S,S", help="Shortest and longest turn."
)
@click.option(
    "--overlap", type=CommaList(_SECONDS), default="1,3", metavar="S,S", help="Least and most overlap."
)
@speaker_depth_option
@reading_options
@common.options(
    common.seed_option,
    common.shard_option,
    common.force_option,
    common.overwrite_option,
    common.jobs_option,
    common.quiet_option,
)
def command(inputs: tuple[Path, ...], output: Path, **options: Any) -> None:
    """Make test mixtures, with the references to score them against.

    INPUTS is a LibriMix-style recipe (.csv, .tsv or -), or a corpus to draw from at random.

    \b
      sepcli mix recipe.csv --root speech/ -o ref
      sepcli mix speech/ --count 50 --ratios -3,0,3 -o ref
      sepcli mix speech/ --conversation --length 60 -o ref
    """
    from sepcli.workflows.mix import Sampling, is_recipe, make_mixtures

    _check_modes(is_recipe(inputs), options["conversation"])
    reading = take_reading(options)
    sampling = Sampling(**{field.name: options.pop(field.name) for field in fields(Sampling)})
    make_mixtures(inputs, output, sampling=sampling, reading=reading, **options)


def _check_modes(is_recipe: bool, is_conversation: bool) -> None:
    """Refuse an option that was given for a mode that ignores it."""
    context = click.get_current_context()
    flags = {parameter.name: parameter.opts[-1] for parameter in context.command.params}
    is_active = {"a recipe": is_recipe, "a corpus": not is_recipe, "--conversation": is_conversation}
    for mode, names in _OPTIONS_BY_MODE.items():
        for name in names:
            if not is_active[mode] and context.get_parameter_source(name) is not ParameterSource.DEFAULT:
                raise click.UsageError(f"{flags[name]} is only for {mode}")

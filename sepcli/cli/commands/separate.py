"""`sepcli separate`."""

from pathlib import Path
from typing import Any

import click

from sepcli.cli import separating
from sepcli.cli.common import PATH


@click.command("separate")
@click.option("--grammar", type=PATH, metavar="FILE.jsgf", help="What either talker may say.")
@click.option(
    "--interaction",
    type=click.Choice(["log-add", "max"]),
    help="How two Gaussians explain a frame. [default: log-add, or the paper's]",
)
@click.option(
    "--beam",
    type=click.IntRange(1, 100_000),
    metavar="N",
    help="Pairs that Viterbi keeps. [default: 200; more under a grammar]",
)
@separating.separating_options
def command(grammar: Path | None, **options: Any) -> None:
    """Give each voice a track, with a factorial HMM.

    INPUTS are recordings, folders of them or feature files, or - for standard input.

    \b
      sepcli separate call.mp3 -o out
      sepcli separate mix.wav --model sd.h5 --speakers ann,bob -o out
    """
    if grammar:
        from sepcli.formats.jsgf import read_grammar

        if options["search"] not in (None, "viterbi") or options["turns"]:
            raise click.UsageError(
                "--grammar searches whole sentences by Viterbi; leave out --search and --turns"
            )
        options.update(grammar=read_grammar(grammar), grammar_path=grammar)
    separating.run_separation(**options)

"""`sepcli algonquin`."""

from pathlib import Path
from typing import Any

import click

from sepcli.cli import common, separating
from sepcli.cli.common import PATH


@click.command("algonquin")
@click.option(
    "--psi",
    type=common.FiniteFloat(1e-4, 100),
    metavar="X",
    help="The error variance ψ. [default: 0.3; 0.1 under its preset]",
)
@click.option(
    "--learn-psi",
    type=PATH,
    metavar="TRAINING",
    help="Learn ψ for each band from mixtures of this training audio, a folder or a feature file.",
)
@click.option(
    "--iterations", type=click.IntRange(1, 100), metavar="N", help="Linearisations of a pair. [default: 4]"
)
@click.option(
    "--pairs",
    type=click.IntRange(0, separating.MAX_CANDIDATES**2),
    metavar="N",
    help="Pairs of candidates that a frame linearises; 0 for all. [default: 32; 128 under a preset]",
)
@click.option("--exact", is_flag=True, help="Linearise every pair of Gaussians, which is very slow.")
@separating.separating_options
def command(learn_psi: Path | None, exact: bool, **options: Any) -> None:
    """Give each voice a track and a posterior, with Algonquin.

    The result also holds the mean and variance of each source's log spectrum. INPUTS are recordings, folders of
    them or feature files, or - for standard input.

    \b
      sepcli algonquin mix.wav --model sd.h5 --speakers f,m -o out
      sepcli algonquin noisy.wav --speakers other,noise -o out
    """
    if exact:
        if options["pairs"] or options["candidates"]:
            raise click.UsageError("--exact keeps all pairs; leave out --pairs and --candidates")
        options.update(pairs=0, candidates=0)
    if learn_psi:
        if options["psi"]:
            raise click.UsageError("give --psi or --learn-psi, not both")
        options["psi"] = _learned_psi(learn_psi, options)
    separating.run_separation(algonquin=True, **options)


def _learned_psi(training: Path, options: dict[str, Any]) -> tuple[float, ...]:
    from sepcli.corpus import corpus
    from sepcli.separation.inference.algonquin import learn_psi
    from sepcli.storage import models

    analysis = models.read_voices(options["model"])[0]
    entries = corpus.find_entries([training], options["batch"].reading, analysis)
    return tuple(learn_psi([entry.open for entry in entries], analysis).tolist())

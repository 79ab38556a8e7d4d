"""`sepcli featurize`."""

from pathlib import Path
from typing import Any

import click

from sepcli.cli import common
from sepcli.cli.common import PATH
from sepcli.cli.reading import reading_options, speaker_depth_option, stream_id_option, take_reading

_ANALYSIS_OPTIONS = ("rate", "window_ms", "hop_ms", "fft_ms", "preemphasis", "low_hz", "pool_above_hz")


@click.command("featurize")
@common.inputs_argument
@common.output_option("The feature file. By default it goes to standard output.")
@click.option(
    "--preset", type=click.Choice(["default", "weiss", "algonquin"]), help="A paper's exact settings."
)
@click.option("--like", type=PATH, metavar="MODEL", help="Take the settings of this model or feature file.")
@click.option("--rate", type=int, metavar="HZ", help="Analyse up to half this rate, whatever the audio's.")
@click.option("--window-ms", type=common.FiniteFloat(min=0), help="Duration of the Hann window.")
@click.option("--hop-ms", type=common.FiniteFloat(min=0), help="Time between frames.")
@click.option("--fft-ms", type=common.FiniteFloat(min=0), help="Pad the window with zeros to this duration.")
@click.option("--preemphasis", type=common.FiniteFloat(min=0), help="Pre-emphasis coefficient, from 0 to 1.")
@click.option("--low-hz", type=common.FiniteFloat(min=0), help="Leave out the bins below this.")
@click.option("--pool-above-hz", type=common.FiniteFloat(min=0), help="Pool the bins above this in bands.")
@click.option(
    "--transcripts",
    type=PATH,
    help="A table of transcripts, or a directory of labels. By default, those beside the audio.",
)
@click.option(
    "--group-by",
    default="speaker",
    metavar="speaker|sex|folder|initial|TABLE",
    help="What counts as one speaker. A table has a speaker and a label in each row.",
)
@click.option(
    "--turns",
    type=PATH,
    help="Enrol the people of conversations from where they speak alone, by these RTTM, TextGrid or Audacity labels.",
)
@speaker_depth_option
@reading_options
@stream_id_option
@common.options(
    common.shard_option, common.force_option, common.overwrite_option, common.jobs_option, common.quiet_option
)
def command(inputs: tuple[Path, ...], output: Path | None, **options: Any) -> None:
    """Turn recordings into a feature file.

    INPUTS are directories of speakers, a directory for each speaker, audio files, lists of files, Kaldi data
    directories, or - for standard input.

    \b
      sepcli featurize speech/ -o feats.h5
      sepcli featurize ann/ bob/ -o feats.h5
    """
    from sepcli.workflows.featurize import extract_features

    settings = {name: options.pop(name) for name in _ANALYSIS_OPTIONS}
    reading = take_reading(options)
    extract_features(inputs, output, settings=settings, reading=reading, **options)

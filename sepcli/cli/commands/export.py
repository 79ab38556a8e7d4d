"""`sepcli export`."""

from pathlib import Path

import click

from sepcli.cli import common
from sepcli.cli.lists import CommaList
from sepcli.workflows.export_choices import ENCODINGS, FORMATS


def _split_names(values: tuple[str, ...]) -> list[str]:
    return [name.strip() for value in values for name in value.split(",")]


def _parse_renames(
    _context: click.Context, _parameter: click.Parameter, values: tuple[str, ...]
) -> dict[str, str]:
    new_names: dict[str, str] = {}
    for pair in _split_names(values):
        old_name, _, new_name = map(str.strip, pair.partition("="))
        if not (old_name and new_name):
            raise click.BadParameter(f"{pair!r} is not OLD=NEW, such as voice1=Ann")
        if new_names.setdefault(old_name, new_name) != new_name:
            raise click.BadParameter(f"{old_name} is renamed twice")
    return new_names


@click.command("export")
@common.inputs_argument
@common.output_option("The directory to write into.", required=True)
@click.option(
    "--format",
    "formats",
    type=CommaList(click.Choice(FORMATS, case_sensitive=False)),
    default="tracks",
    metavar="FORMAT,...",
    help=f"One or more of {', '.join(FORMATS)}.",
)
@click.option(
    "--rename",
    multiple=True,
    callback=_parse_renames,
    metavar="OLD=NEW,...",
    help="OLD is a speaker, or a track such as s1. Speakers with the same new name are merged.",
)
@click.option(
    "--only", multiple=True, metavar="NAME,...", help="Export only these speakers, by their new names."
)
@click.option(
    "--encoding",
    type=click.Choice(ENCODINGS, case_sensitive=False),
    default="wav",
    help="Of tracks and clips. WAV is floating point, and never clips.",
)
@common.options(common.overwrite_option, common.jobs_option, common.quiet_option)
def command(
    inputs: tuple[Path, ...],
    output: Path,
    formats: tuple[str, ...],
    rename: dict[str, str],
    only: tuple[str, ...],
    encoding: str,
    overwrite: bool,
    jobs: int,
) -> None:
    """Export a result as named tracks, clips, labels or a Kaldi data directory.

    INPUTS are results of separate: directories, HDF5 files, or - for standard input.

    \b
      sepcli export out --rename voice1=Ann,voice2=Bob --encoding flac -o tracks
      sepcli export out --format textgrid -o labels
      sepcli export out --format clips --only Ann -o clips
    """
    if encoding != "wav" and not {"tracks", "clips"} & set(formats):
        raise click.UsageError("--encoding is only for the formats tracks and clips")
    from sepcli.workflows.export import export_results

    export_results(
        inputs,
        output,
        formats=formats,
        rename=rename,
        only=_split_names(only),
        encoding=encoding,
        overwrite=overwrite,
        jobs=jobs,
    )

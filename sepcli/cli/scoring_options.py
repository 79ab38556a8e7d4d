"""Options that `score`, `compare` and `plot` share."""

import click

from sepcli.cli.common import PATH, Decorator, options, output_option

reference_options = options(
    click.option(
        "-r",
        "--reference",
        type=PATH,
        help="A directory with s1/ and s2/ (from sepcli mix, LibriMix or wsj0-2mix), or RTTM turns.",
    ),
    click.option(
        "--mixtures",
        metavar="NAME",
        help="The reference's directory of mixtures, such as mix_both. By default mix, or else mix_clean.",
    ),
    click.option(
        "--recipe", type=PATH, help="The conditions and transcripts. By default the reference's recipe.csv."
    ),
)


def build_table_options(json_help: str, csv_help: str) -> Decorator:
    """`output`, `as_json` and `as_csv`."""
    return options(
        output_option("Write here; .json and .csv choose the format. By default it is standard output."),
        click.option("--json", "as_json", is_flag=True, help=json_help),
        click.option("--csv", "as_csv", is_flag=True, help=csv_help),
    )


def get_requested_format(as_json: bool, as_csv: bool) -> str | None:
    if as_json and as_csv:
        raise click.UsageError("give --json or --csv, not both")
    return "json" if as_json else "csv" if as_csv else None

"""The options that say how audio inputs are read."""

from typing import TYPE_CHECKING, Any

import click

from sepcli.cli.common import options
from sepcli.errors import SepcliError
from sepcli.runtime import atomic

if TYPE_CHECKING:
    from sepcli.corpus.corpus import CorpusOptions

reading_options = options(
    click.option(
        "--channel",
        type=click.IntRange(min=1),
        metavar="N",
        help="Read only this channel, counting from 1. By default the live channels are averaged.",
    ),
    click.option(
        "--raw-rate",
        type=click.IntRange(1, 10_000_000),
        metavar="HZ",
        help="Read files without an audio extension as headerless 16-bit PCM at this rate.",
    ),
    click.option(
        "--raw-byte-order",
        type=click.Choice(["little", "big"], case_sensitive=False),
        default="little",
        help="Byte order of headerless PCM.",
    ),
    click.option("--allow-commands", is_flag=True, help="Run the shell commands in a Kaldi wav.scp."),
)


def _check_stream_id(context: click.Context, _parameter: click.Parameter, id: str | None) -> str | None:
    try:
        return id if id is None else atomic.check_id(id)
    except SepcliError as error:
        raise click.BadParameter(str(error), context) from None


stream_id_option = click.option(
    "--id",
    "stream_id",
    callback=_check_stream_id,
    metavar="NAME",
    help="The id of piped audio. In `ann/01`, the speaker is `ann`. [default: stdin]",
)
speaker_depth_option = click.option(
    "--speaker-depth",
    type=click.IntRange(0, 32),
    metavar="N",
    help="0 if each input directory is a speaker, 1 if its subdirectories are, and so on. [default: detected]",
)


def take_reading(given: dict[str, Any]) -> CorpusOptions:
    """Remove this module's options from a command's keyword arguments, and return them as one value."""
    from sepcli.corpus.corpus import CorpusOptions
    from sepcli.files.audio import AudioOptions
    from sepcli.files.decoding import RawFormat

    rate, byte_order = given.pop("raw_rate"), given.pop("raw_byte_order")
    audio = AudioOptions(given.pop("channel"), RawFormat(rate, byte_order) if rate else None)
    stream_id = given.pop("stream_id", None)
    if stream_id and sum(map(atomic.is_stream, click.get_current_context().params["inputs"])) != 1:
        raise click.UsageError("--id names piped audio, so exactly one input must be - or a pipe")
    return CorpusOptions(
        audio, given.pop("allow_commands"), stream_id or "stdin", given.pop("speaker_depth", None)
    )

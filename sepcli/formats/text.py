"""Decode users' text files."""

import re
from pathlib import Path

from sepcli.errors import SepcliError

MAX_TEXT_BYTES = 256 * 2**20
"""The transcripts of 10,000 hours of speech fit in about half of this."""


def read_text(path: Path, limit: int = MAX_TEXT_BYTES, *, encoding: str = "UTF-8") -> str:
    """The text of a file of at most `limit` bytes, without its byte-order mark."""
    try:
        with path.open("rb") as file:
            data = b"" if path.stat().st_size > limit else file.read(limit + 1)
            if len(data) > limit or file.read(1):
                raise SepcliError(
                    f"{path}: larger than the {limit / 2**20:g} MB allowed for this kind of text"
                )
        text = data.decode(encoding).removeprefix("\ufeff")
    except OSError as error:
        raise SepcliError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise SepcliError(f"{path}, line {line}: not {encoding} text; save the file as UTF-8") from error
    if "\0" in text:
        raise SepcliError(f"{path}: holds NUL bytes, so is not UTF-8 text; save the file as UTF-8")
    return text


def read_lines(path: Path, limit: int = MAX_TEXT_BYTES) -> list[str]:
    """Every line of a text file, empty ones too, without its Unix, Windows or Mac line end."""
    lines = re.split(r"\r\n|\r|\n", read_text(path, limit))
    return lines if lines[-1] else lines[:-1]

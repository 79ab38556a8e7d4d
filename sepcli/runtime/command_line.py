"""The command line that HDF5 files record, with the directories removed from its paths."""

import re
import shlex
from collections.abc import Sequence
from pathlib import PurePath

_MAX_LENGTH = 10_000
_OPTION_PREFIX = re.compile(r"--[\w-]+=|-[a-zA-Z]+(?=[/.~])|")
_SHARD = re.compile(r"\d+/\d+")
_command_line = "sepcli.api"


def set_command_line(arguments: Sequence[str]) -> None:
    """Record the `arguments` of `sepcli`. A program that imports sepcli does not have its own recorded."""
    global _command_line
    text = shlex.join(["sepcli", *map(_strip_directories, arguments)])
    _command_line = text.encode(errors="backslashreplace").decode()[:_MAX_LENGTH]


def get_command_line() -> str:
    return _command_line


def _strip_directories(argument: str) -> str:
    if "/" not in argument:
        return argument
    prefix = match[0] if (match := _OPTION_PREFIX.match(argument)) else ""
    value = argument.removeprefix(prefix)
    return argument if _SHARD.fullmatch(value) else prefix + PurePath(value).name

"""Validates a Python caller's arguments against a workflow's type annotations, as click does for commands."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from math import inf, isfinite
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from types import NoneType
from typing import Any, TypeAliasType, Union, get_args, get_origin

from sepcli.errors import UsageError
from sepcli.features.presets import PRESET_TABLE
from sepcli.formats.recipes import MAX_RATIO_DB
from sepcli.models.source import TOPOLOGIES
from sepcli.runtime.shards import Shard

type PathArgument = str | PathLike[str]
type PathArguments = PathArgument | Iterable[PathArgument]

_RANGES = {
    **dict.fromkeys(("jobs", "steps", "dimensions", "count", "channel"), (1, inf)),
    **dict.fromkeys(("seed", "start", "end", "collar", "worst", "overlap", "speaker_depth"), (0, inf)),
    **dict.fromkeys(("states", "gaussians"), (1, 4096)),
    "share": (1e-9, 1),
    "rate": (4000, 384_000),
    "ratios": (-MAX_RATIO_DB, MAX_RATIO_DB),
}
_CHOICES: dict[str, Collection[str]] = {
    "preset": PRESET_TABLE,
    "topology": TOPOLOGIES,
    "update": ("own", "map", "means"),
    "pairs": ("any", "same-talker", "same-sex", "different-sex"),
}
_DESCRIPTIONS = {
    bool: "True or False",
    int: "an integer",
    float: "a finite number",
    str: "a string",
    Path: "a path",
    Shard: "a pair (index, count)",
}


def convert_path(name: str, value: Any) -> Path:
    if not isinstance(value, str | PathLike) or value == "":
        raise UsageError(f"{name}={value!r} must be a path")
    return Path(value)


def convert_paths(name: str, value: Any) -> tuple[Path, ...]:
    """One path, or a non-empty iterable of paths."""
    values = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not values:
        raise UsageError(f"{name}={value!r} must have at least one path")
    return tuple(convert_path(name, item) for item in values)


def pop_arguments(
    target: Callable[..., Any], options: dict[str, Any], excluded: Collection[str] = ()
) -> dict[str, Any]:
    """Remove from `options` the parameters of the function or dataclass `target`, and return them converted."""
    return {
        name: _convert_value(name, options.pop(name), parameter.annotation)
        for name, parameter in inspect.signature(target).parameters.items()
        if name in options and name not in excluded and parameter.kind != parameter.VAR_KEYWORD
    }


def call_workflow[Result](
    workflow: Callable[..., Result], options: dict[str, Any], /, **arguments: Any
) -> Result:
    """Call `workflow` with the converted `arguments` and the caller's `options`, which must all be its parameters."""
    keywords = pop_arguments(workflow, options, arguments)
    for name, value in options.items():
        raise UsageError(f"{name}={value!r} is not an option of this function")
    return workflow(**arguments, **keywords)


def _convert_value(name: str, value: Any, annotation: Any) -> Any:
    types = _list_alternatives(annotation)
    if value is None and NoneType in types:
        return None
    if Path in types or any(get_origin(each) is PathLike for each in types):
        return convert_path(name, value)
    if Shard in types:
        return _convert_shard(name, value)
    if type_ := next((each for each in types if get_origin(each)), None):
        if get_origin(type_) is Mapping:
            if not isinstance(value, Mapping):
                raise UsageError(f"{name}={value!r} must be a mapping")
            return value
        values = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        return tuple(_convert_value(name, item, get_args(type_)[0]) for item in values)
    return _convert_scalar(name, value, types[0])


def _list_alternatives(annotation: Any) -> list[Any]:
    if isinstance(annotation, TypeAliasType):
        return _list_alternatives(annotation.__value__)
    if get_origin(annotation) is Union:
        return [each for member in get_args(annotation) for each in _list_alternatives(member)]
    return [annotation]


def _convert_shard(name: str, value: Any) -> Shard:
    match value:
        case (int(index), int(count)) if 1 <= index <= count <= Shard.MAX_COUNT:
            return Shard(index, count)
    raise UsageError(f"{name}={value!r} must be {_DESCRIPTIONS[Shard]}, with index from 1 to count")


def _convert_scalar(name: str, value: Any, type_: Any) -> Any:
    is_number = type_ in (int, float)
    expected_type = {int: Integral, float: Real}.get(type_, type_)
    if not isinstance(value, expected_type) or (
        is_number and (isinstance(value, bool) or not isfinite(value))
    ):
        raise UsageError(f"{name}={value!r} must be {_DESCRIPTIONS.get(type_, f'a {type_.__name__}')}")
    if name in _CHOICES and value not in _CHOICES[name]:
        raise UsageError(f"{name}={value!r} must be one of {', '.join(map(repr, _CHOICES[name]))}")
    if not is_number:
        return value
    low, high = _RANGES.get(name, (-inf, inf))
    if not low <= float(value) <= high:
        bounds = f"at least {low:g}" if high == inf else f"from {low:g} to {high:g}"
        raise UsageError(f"{name}={value!r} must be {bounds}")
    return type_(value)

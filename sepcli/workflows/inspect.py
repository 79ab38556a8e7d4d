"""`sepcli inspect`: a summary of one of sepcli's files, as JSON values."""

from collections import Counter
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from sepcli.models.source import SourceModel
from sepcli.models.voices import Eigenvoices, Speakers
from sepcli.runtime import atomic
from sepcli.storage import hdf5, models
from sepcli.storage.features import FeatureIndex
from sepcli.storage.results import read_results

Summary = dict[str, Any]
_MAX_VALUES = 64
"""A dataset's values are shown if it has no more than this."""
_MAX_DEPTH = 8
_INTERNAL_ATTRIBUTES = ("stamp", "shard_of", "run", "step_of", "has_trailer", "system")


def summarise_file(path: Path, *, datasets: bool = False) -> Summary:
    """The root attributes, the main facts for the file's kind and, if `datasets`, a list of those."""
    if path != atomic.STREAM and path.is_dir():
        return {"file": str(path), "kind": "result", **_summarise_result(path)}
    with hdf5.read(path) as file:
        attributes = {
            _convert_to_json(k): _convert_to_json(v)
            for k, v in file.attrs.items()
            if k not in _INTERNAL_ATTRIBUTES
        }
        summary: Summary = {"file": atomic.get_display_name(path), "kind": None, **attributes}
        summary["bands"] = hdf5.read_analysis(file).bands
        if summary["kind"] == "features":
            summary |= _summarise_features(FeatureIndex(path))
        elif summary["kind"] == "result":
            summary |= _summarise_result(path)
        elif summary["kind"] == "statistics":
            summary |= _summarise_statistics(file)
        elif summary["kind"] in models.KINDS:
            summary |= _summarise_voices(path, file)
        summary["megabytes"] = round(atomic.get_seekable_path(path).stat().st_size / 1e6, 2)
        return summary | ({"datasets": _list_datasets(file)} if datasets else {})


def _convert_to_json(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return _convert_to_json(value.tolist())
    if isinstance(value, list | tuple):
        return list(map(_convert_to_json, value))
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    value = value.item() if isinstance(value, np.generic) else value
    is_json = isinstance(value, str | int) or (isinstance(value, float) and np.isfinite(value))
    return value if is_json else str(value)


def _list_datasets(group: h5py.Group, depth: int = 0) -> Summary:
    """Each dataset's shape and type, by its path."""
    datasets: Summary = {}
    for item in group.values() if depth < _MAX_DEPTH else ():
        if isinstance(item, h5py.Group):
            datasets |= _list_datasets(item, depth + 1)
        elif isinstance(item, h5py.Dataset):
            type_name = "string" if h5py.check_string_dtype(item.dtype) else item.dtype.name
            is_small = item.ndim <= 1 and item.size <= _MAX_VALUES and not item.external
            values = {"values": _convert_to_json(item[()])} if is_small else {}
            datasets[_convert_to_json(item.name[1:])] = {
                "shape": list(item.shape),
                "type": type_name,
                **values,
            }
    return datasets


def _summarise_features(index: FeatureIndex) -> Summary:
    speakers, rates = index.text["speakers"], index.numbers["rates"]
    durations = (index.numbers["samples"] / rates).tolist()
    seconds = dict.fromkeys(sorted(speakers), 0.0)
    for speaker, duration in zip(speakers, durations, strict=True):
        seconds[speaker] += duration
    counts = Counter(speakers)
    return {
        "utterances": len(speakers),
        "with_transcripts": sum(transcript is not None for transcript in index.transcripts),
        "seconds": round(sum(durations), 2),
        "audio_rates": np.unique(rates).tolist(),
        "speakers": {
            name: {"utterances": counts[name], "seconds": round(seconds[name], 2)} for name in seconds
        },
    }


def _summarise_model(model: SourceModel) -> Summary:
    summary = {"topology": model.topology, "states": len(model.means), "gaussians": model.gaussians}
    return summary | ({"units": len(set(model.units))} if model.units else {})


def _summarise_voices(path: Path, file: h5py.File) -> Summary:
    voices = models.read_voices(path)[1]
    summary = _summarise_model(models.base_model(voices))
    if isinstance(voices, Speakers):
        summary["speakers"] = {
            name: {
                "role": "own" if "own" in file[group] else "aligned",
                **_summarise_model(voices.models[name]),
            }
            for name, (_, group) in models.locate_speakers(path, file).items()
        }
    elif isinstance(voices, Eigenvoices):
        summary["dimensions"] = len(voices.variances)
        summary["share_of_variance"] = round(float(voices.variances.sum()) / voices.total_variance, 4)
        summary["training_speakers"] = len(voices.names)
    return summary


def _summarise_statistics(file: h5py.File) -> Summary:
    from sepcli.storage.statistics import read_statistics  # imports numba, which the other kinds do not need

    summaries = {}
    for index, key in enumerate(hdf5.read_strings(file["keys"])):
        statistics = read_statistics(file, index)
        frame_count, likelihood = int(statistics.totals[0]), statistics.likelihood_per_frame
        summaries[key] = {"frames": frame_count, "log_likelihood_per_frame": likelihood}
    return {"models": summaries}


def _summarise_result(path: Path) -> Summary:
    results = read_results([path], whole=False)
    track_counts = Counter(name for result in results for name in result.report.get("speakers", ()))
    inputs = {result.id: result.state.get_input() for result in results if result.state}
    return {
        "recordings": len(results),
        "with_warnings": sum(bool(result.report.get("warnings")) for result in results),
        "seconds": round(sum(result.seconds() for result in results), 2),
        "system": next((result.system.to_json() for result in results if result.system), None),
        "speakers": {name: {"tracks": count} for name, count in sorted(track_counts.items())},
        "inputs": {id: record.path or record.name for id, record in inputs.items() if record},
        "reports": [result.report for result in results],
    }

"""Results of other programs: Asteroid's and SpeechBrain's tracks, and any diarizer's RTTM files."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sepcli.corpus.discovery import find_audio_files
from sepcli.corpus.entry import check_unique
from sepcli.errors import SepcliError
from sepcli.features.recording import Recording
from sepcli.files.audio import open_audio
from sepcli.metrics.segments import read_block, resample_recording
from sepcli.numeric.arrays import Array
from sepcli.runtime.manifest import list_kinds
from sepcli.runtime.reporting import log
from sepcli.storage.references import Reference, is_rttm, read_turn_files
from sepcli.storage.results import REPORT, Result, open_in_directory

SIGNATURE_RATE = 2000
SIGNATURE_SHAPE = (64, 1024)
"""The first 33 s at `SIGNATURE_RATE` are folded into rows, and the rows are summed."""
MIN_SIGNATURE_CORRELATION = 0.99


@dataclass(frozen=True)
class _Layout:
    track_pattern: str
    """Matches a track's relative path, without its extension."""
    mixture_template: str | None = None
    """The tool's copy of the mixture. It identifies the mixture where `id` is only a row number."""


_LAYOUTS = (
    _Layout(r"(?P<id>.+)_est(?P<number>\d+)"),  # asteroid-infer
    _Layout(r"(?P<id>.+)/s(?P<number>\d+)_estimate", "{}/mixture.wav"),  # Asteroid's eval.py
    _Layout(r"(?P<id>(.+/)?item.+)_source(?P<number>\d+)hat", "{}_mix.wav"),  # SpeechBrain's recipes
)


def is_foreign_result(path: Path) -> bool:
    """Whether `path` is an RTTM file, or a directory that does not have the layout of a sepcli result."""
    if not path.is_dir():
        return is_rttm(path)
    return not ((path / REPORT).exists() or (path / "s1").exists() or "result" in list_kinds(path))


def read_foreign_results(path: Path, references: Mapping[str, Reference]) -> list[Result]:
    """The results at `path`. Those that are named by row number get the id of the matching reference."""
    audio_paths = list(find_audio_files(path)) if path.is_dir() else []
    for layout in _LAYOUTS:
        tracks: dict[str, list[tuple[int, Path]]] = defaultdict(list)
        for audio_path in audio_paths:
            if match := re.fullmatch(
                layout.track_pattern, audio_path.relative_to(path).with_suffix("").as_posix()
            ):
                tracks[match["id"]].append((int(match["number"]), audio_path))
        if not tracks:
            continue
        check_unique((f"{id}, track {number}", file) for id in tracks for number, file in tracks[id])
        log.warning(f"{path}: Asteroid and SpeechBrain rescale their tracks, which changes snr and level_db")
        ids = {id: id for id in tracks}
        if layout.mixture_template and references:
            copies = {id: path / layout.mixture_template.format(id) for id in tracks}
            ids = _identify_mixtures(copies, references)
        return [
            open_in_directory(path, {"id": ids[id]}, [file for _, file in sorted(tracks[id])])
            for id in tracks
        ]
    if turns := read_turn_files(path):
        return [
            replace(open_in_directory(path, {"id": id}), tracks=list, turns=spans.copy)
            for id, spans in turns.items()
        ]
    raise SepcliError(
        f"{path}: has no {REPORT}, s1/, RTTM turns, or tracks with Asteroid's or SpeechBrain's names, "
        "so is not a result; make one with sepcli separate"
    )


def _compute_signature(recording: Recording) -> Array:
    """A unit vector that depends on the waveform, but not on its gain or sample rate."""
    resampled = resample_recording(recording, SIGNATURE_RATE)
    signature = read_block([resampled], 0, int(np.prod(SIGNATURE_SHAPE))).reshape(SIGNATURE_SHAPE).sum(axis=0)
    return signature / (np.linalg.norm(signature) or 1)


def _identify_mixtures(copies: Mapping[str, Path], references: Mapping[str, Reference]) -> dict[str, str]:
    """For each key of `copies`, the id of the reference whose mixture has the same waveform."""
    mixtures = ((id, reference.open_mixture()) for id, reference in references.items())
    signatures = {id: _compute_signature(mixture) for id, mixture in mixtures if mixture}
    reference_ids, matrix = list(signatures), np.reshape([*signatures.values()], (-1, SIGNATURE_SHAPE[1]))
    ids = {}
    for name, path in copies.items():
        correlations = matrix @ _compute_signature(open_audio(path))
        if correlations.max(initial=0) < MIN_SIGNATURE_CORRELATION:
            raise SepcliError(
                f"{path}: matches no mixture of the reference; check --reference and --mixtures"
            )
        ids[name] = reference_ids[correlations.argmax()]
    check_unique((ids[name], path) for name, path in copies.items())
    return ids

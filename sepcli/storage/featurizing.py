"""Making a feature file.

A killed writer leaves HDF5 unreadable, so samples and frames first go to a plain file with a journal, from
which a second run resumes. They are copied into HDF5 at the end.
"""

import os
from collections.abc import Sequence
from pathlib import Path
from threading import Lock

import h5py
import numpy as np

from sepcli.corpus.entry import Entry
from sepcli.features.analysis import FeatureConfig
from sepcli.features.bands import compute_log_power
from sepcli.features.recording import Recording, Samples
from sepcli.files.audio import iterate_block_ranges
from sepcli.files.stored import FULL_SCALE, Stored, StoredRecording
from sepcli.numeric.arrays import Array
from sepcli.runtime import atomic, journal
from sepcli.runtime.fingerprints import compute_fingerprint
from sepcli.runtime.journal import Record
from sepcli.runtime.parallel import ordered_map
from sepcli.runtime.shards import Shard
from sepcli.storage import hdf5
from sepcli.storage.features import AUDIO_DATASETS, FEATURE_TYPE, format_transcript

_BLOCK_SAMPLES = 1 << 20
_COPY_BYTES = 1 << 22


def _write_at(descriptor: int, data: Array, offset: int) -> None:
    remaining = data.data.cast("B")
    while remaining:
        size = os.pwrite(descriptor, remaining, offset)
        remaining, offset = remaining[size:], offset + size


def _compute_frames(recording: Recording, analysis: FeatureConfig, start: int, stop: int) -> Array:
    """[stop - start, D] Frames are read with enough on either side to fill their windows."""
    framing = analysis.get_framing(recording.rate)
    margin = framing.window // framing.hop + 1
    first = max(0, start - margin)
    samples = recording.read(first * framing.hop, min(recording.length, (stop + margin) * framing.hop))
    return np.ascontiguousarray(
        compute_log_power(samples, recording.rate, analysis)[start - first : stop - first], FEATURE_TYPE
    )


class FeatureWriter:
    """Call `add_entry` for each entry, from any thread, then `finish` and `discard_workspace`."""

    def __init__(self, output: Path | None, analysis: FeatureConfig, *, resume: bool = True) -> None:
        self._output, self._analysis = output, analysis
        self._workspace = atomic.open_workspace(output, resume=resume)
        self._data, self._journal = self._workspace / "data", self._workspace / "journal.jsonl"
        self._descriptor = os.open(self._data, os.O_RDWR | os.O_CREAT, 0o666)
        size = os.fstat(self._descriptor).st_size
        self._records = {
            id: record for id, record in journal.read(self._journal).items() if record["end"] <= size
        }
        self._end = max((record["end"] for record in self._records.values()), default=0)
        self._lock = Lock()

    def add_entry(self, entry: Entry, audio_fingerprint: str, jobs: int = 1) -> Record:
        """Analyse the entry, unless an interrupted run has. The record gives its `rate` and `samples`."""
        fingerprint = compute_fingerprint(audio_fingerprint, self._analysis)
        if self._records.get(entry.id, {}).get("stamp") != fingerprint:
            with atomic.attach_filename_to_errors(self._output or self._workspace.parent):
                record = {"id": entry.id, "stamp": fingerprint, **self._store_features(entry.open(), jobs)}
            with self._lock:
                journal.append_records(self._journal, [record])
                self._records[entry.id] = record
        return self._records[entry.id]

    def _reserve_bytes(self, size: int) -> int:
        with self._lock:
            self._end += size
            return self._end - size

    def _store_audio(self, recording: Recording, bits: int) -> int | None:
        """The offset of the stored samples, or None if `bits` cannot represent them exactly."""
        dtype, offset = AUDIO_DATASETS[bits][1], 0
        for start, stop in iterate_block_ranges(recording.length, _BLOCK_SAMPLES):
            samples = recording.read(start, stop)
            if bits == 16:
                scaled = samples * np.float32(FULL_SCALE)
                samples = scaled.clip(-FULL_SCALE, FULL_SCALE - 1).astype(dtype)
                if not np.array_equal(samples, scaled):
                    return None
            if not start:
                offset = self._reserve_bytes(recording.length * dtype.itemsize)
            _write_at(self._descriptor, np.ascontiguousarray(samples, dtype), offset + start * dtype.itemsize)
        return offset

    def _store_features(self, recording: Recording, jobs: int) -> Record:
        rate, length, bands = recording.rate, recording.length, self._analysis.bands
        if length <= _BLOCK_SAMPLES:
            recording = Samples(recording.read(0, length), rate)
        bits, audio_at = next(
            (bits, at) for bits in AUDIO_DATASETS if (at := self._store_audio(recording, bits)) is not None
        )
        if length > _BLOCK_SAMPLES:  # our copy is quicker to read than the original is to decode
            recording = StoredRecording(
                Stored(self._data, audio_at, AUDIO_DATASETS[bits][1]), 0, length, rate
            )
        framing = self._analysis.get_framing(rate)
        frames, row = framing.count_frames(length), bands * FEATURE_TYPE.itemsize
        mean_at = self._reserve_bytes((1 + frames) * row)

        def store_block(span: tuple[int, int]) -> Array:
            values = _compute_frames(recording, self._analysis, *span)
            _write_at(self._descriptor, values, mean_at + (1 + span[0]) * row)
            return np.exp(values).sum(axis=0, dtype=np.float64)

        total = sum(
            ordered_map(
                store_block, iterate_block_ranges(frames, 4 * _BLOCK_SAMPLES // framing.fft_size), jobs
            )
        )
        _write_at(self._descriptor, np.asarray(total / frames, FEATURE_TYPE), mean_at)
        offsets = {"audio_at": audio_at, "mean_at": mean_at, "end": mean_at + (1 + frames) * row}
        return {"rate": rate, "samples": length, "bits": bits, "frames": frames, **offsets}

    def finish(self, entries: Sequence[Entry], shard: Shard | None, fingerprint: str, jobs: int = 1) -> None:
        """Write the file, with those `entries` that `add_entry` has done. `fingerprint` identifies the whole job."""
        records = [self._records[entry.id] for entry in entries]
        frames, rates, samples, bits = (
            np.array([record[key] for record in records], np.int64)
            for key in ("frames", "rate", "samples", "bits")
        )
        frame_starts, sample_starts = np.cumsum(frames) - frames, np.zeros_like(samples)
        bands, row = self._analysis.bands, self._analysis.bands * FEATURE_TYPE.itemsize
        with hdf5.create(self._output, "features", self._analysis, shard) as file:
            file.attrs["stamp"] = fingerprint
            means_at = _allocate_dataset(file, "mean_power", (len(records), bands), FEATURE_TYPE)
            frames_at = _allocate_dataset(file, "log_power", (int(frames.sum()), bands), FEATURE_TYPE)
            audio_at = {}
            for size, (name, dtype) in AUDIO_DATASETS.items():
                lengths = samples[bits == size]
                sample_starts[bits == size] = np.cumsum(lengths) - lengths
                audio_at[size] = _allocate_dataset(file, name, (lengths.sum(),), dtype)
            file.update(frames=frames, frame_starts=frame_starts, rates=rates)
            file.update(samples=samples, sample_starts=sample_starts, sample_bits=bits)
            file["ids"] = hdf5.encode_strings(entry.id for entry in entries)
            file["names"] = hdf5.encode_strings(entry.name for entry in entries)
            file["speakers"] = hdf5.encode_strings(entry.speaker for entry in entries)
            file["transcripts"] = hdf5.encode_strings(
                format_transcript(entry.transcript) for entry in entries
            )
            file["stamps"] = hdf5.encode_strings(record["stamp"] for record in records)

            def copy_utterance(index: int) -> None:
                record, width = records[index], int(bits[index]) // 8
                for source, target, size in (
                    (record["mean_at"], means_at + index * row, row),
                    (record["mean_at"] + row, frames_at + frame_starts[index] * row, record["frames"] * row),
                    (
                        record["audio_at"],
                        audio_at[record["bits"]] + sample_starts[index] * width,
                        record["samples"] * width,
                    ),
                ):
                    for start, stop in iterate_block_ranges(size, _COPY_BYTES):
                        data = os.pread(self._descriptor, stop - start, source + start)
                        _write_at(file.descriptor, np.frombuffer(data, np.uint8), target + start)

            for _ in ordered_map(copy_utterance, range(len(records)), jobs):
                pass

    def discard_workspace(self) -> None:
        """Delete what was kept for resuming."""
        os.close(self._descriptor)
        atomic.remove_path(self._workspace)


def _allocate_dataset(file: h5py.File, name: str, shape: tuple[int, ...], dtype: np.dtype) -> int:
    """Create a contiguous dataset, and return its offset in the file."""
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    return file.create_dataset(name, shape, dtype, dcpl=properties, fill_time="never").id.get_offset() or 0

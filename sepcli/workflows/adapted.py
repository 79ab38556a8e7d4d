"""The voices that separation has adapted or learned, saved as a speaker set."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from sepcli.errors import SepcliError
from sepcli.models.source import SourceModel
from sepcli.runtime import atomic
from sepcli.runtime.fingerprints import compute_fingerprint
from sepcli.separation.adaptation.inventory import SpeakerInventory
from sepcli.separation.outcome import Block, Separation
from sepcli.storage import hdf5, models
from sepcli.storage.guard import OutputGuard
from sepcli.training.enrolment import adapt_base_to_model
from sepcli.workflows.batch import Batch


class AdaptedModels:
    """Each recording's voices wait in a file of their own, so memory does not grow with their number."""

    def __init__(self, path: Path, inventory: SpeakerInventory, batch: Batch, guard: OutputGuard) -> None:
        if path.resolve() == (batch.output or atomic.STREAM).resolve():
            raise SepcliError(f"{path}: is also the result's output; give --save-models another name")
        guard.check_hdf5_file(path, "speakers", batch.shard)
        self._shard = batch.shard
        self._path, self._inventory = path, inventory
        self._folder = atomic.open_workspace(path, resume=False)  # its lock excludes other shards
        self._parts: dict[str, Path] = {}

    def keeping(self, id: str, separation: Separation) -> Separation:
        """The separation, which now hands over its models once it is done."""

        def blocks() -> Iterator[Block]:
            yield from separation.blocks
            part = self._folder / compute_fingerprint(id)
            self._write(part, ((name, self._roles(model)) for name, model in separation.models.items()))
            self._parts[id] = part

        return replace(separation, blocks=blocks())

    def write(self) -> None:
        """A voice has its track's name or, if there are several recordings, `<id>/<name>`."""

        def voices() -> Iterator[tuple[str, dict[str, SourceModel]]]:
            for id, part in sorted(self._parts.items()):
                speakers = models.read_speakers([part])[1]
                for name in speakers.models:
                    yield (
                        f"{id}/{name}" if len(self._parts) > 1 else name,
                        models.get_models_by_role(speakers, name),
                    )

        if self._parts:
            self._write(self._path, voices())
        atomic.remove_path(self._folder)

    def _roles(self, model: SourceModel) -> dict[str, SourceModel]:
        if model.means.shape == self._inventory.base.means.shape and not self._inventory.speakers:
            return {"aligned": model}
        return {
            "own": model,
            "aligned": adapt_base_to_model(self._inventory.base, model, self._inventory.analysis),
        }

    def _write(self, path: Path, voices: Iterable[tuple[str, dict[str, SourceModel]]]) -> None:
        with hdf5.create(path, "speakers", self._inventory.analysis) as file:
            if self._shard:
                file.attrs[hdf5.WRITER_SHARD] = [self._shard.index, self._shard.count]
            models.write_speakers(file, self._inventory.base, voices)

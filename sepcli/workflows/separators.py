"""Builds a `Separator` from speaker models, networks and settings."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from sepcli.errors import SepcliError
from sepcli.features.analysis import FeatureConfig
from sepcli.features.bands import compute_log_power
from sepcli.features.recording import Samples
from sepcli.models.network import NetworkRole
from sepcli.models.source import SourceModel
from sepcli.models.voices import Eigenvoices, Speakers
from sepcli.numeric.arrays import Array
from sepcli.runtime import atomic
from sepcli.separation.adaptation.inventory import SpeakerInventory
from sepcli.separation.diarization.embeddings import attach_embedding
from sepcli.separation.separator import Separator
from sepcli.separation.settings import Settings
from sepcli.storage import hdf5, models
from sepcli.storage.guard import OutputGuard
from sepcli.storage.networks import read_network, read_pyannote_network
from sepcli.storage.refiner import read_refiner
from sepcli.training.enrolment import adapt_base_to_model, create_speaker_trainer
from sepcli.training.utterance import Utterance
from sepcli.workflows.arguments import PathArgument, convert_path


def load_separator(model: PathArgument | None, **settings: Any) -> Separator:
    path = _convert_path("model", model)
    analysis, voices = models.read_voices(path)
    if settings.get("grammar") and not models.base_model(voices).units:
        name = atomic.get_display_name(path) if path else "the built-in model"
        raise SepcliError(f"{name}: has no words for a grammar; train it with --topology words or phones")
    return _build_separator(voices, analysis, **settings)


def enrol_separator(speakers: Mapping[str, Iterable[tuple[Array, int]]], **settings: Any) -> Separator:
    if not (isinstance(speakers, Mapping) and speakers):
        raise SepcliError("speakers must map at least one name to a list of (samples, rate) pairs")
    analysis, eigenvoices, trained = FeatureConfig(), _read_built_in_eigenvoices(), {}
    network = read_network(NetworkRole.DIARIZER, _convert_path("diarizer", settings.get("diarizer")))
    for name, recordings in speakers.items():
        pairs = list(recordings) if isinstance(recordings, Iterable) else []
        if not pairs or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
            raise SepcliError(
                f"speakers[{name!r}] must be a list of (samples, rate) pairs, with at least one"
            )
        checked = (Samples.from_array(*pair) for pair in pairs)
        utterances = [
            Utterance.from_log_power(name, name, compute_log_power(x.samples, x.rate, analysis))
            for x in checked
        ]
        model = create_speaker_trainer(utterances, analysis, eigenvoices).train()
        trained[name] = attach_embedding(model, utterances, analysis, network)
    return _build_separator(Speakers(eigenvoices.mean, trained, {}), analysis, **settings)


def save_speakers(separator: Separator, output: Path, *, overwrite: bool = False) -> None:
    """Write the enrolled speakers of `separator` as a speaker set."""
    if not (isinstance(separator, Separator) and (speakers := separator.inventory.speakers)):
        raise SepcliError("separator must have enrolled speakers; use enrol, or load a speaker set")
    analysis = separator.inventory.analysis

    def collect_models(name: str) -> dict[str, SourceModel]:
        if name in speakers.aligned:
            return models.get_models_by_role(speakers, name)
        model = speakers.models[name]
        return {"own": model, "aligned": adapt_base_to_model(speakers.base, model, analysis)}

    OutputGuard(overwrite=overwrite).check_hdf5_file(output, "speakers")
    with hdf5.create(output, "speakers", analysis) as file:
        models.write_speakers(file, speakers.base, ((name, collect_models(name)) for name in speakers.models))


def _build_separator(
    voices: SourceModel | Speakers | Eigenvoices,
    analysis: FeatureConfig,
    *,
    diarizer: PathArgument | None = None,
    segmentation: PathArgument | None = None,
    **options: Any,
) -> Separator:
    is_default_analysis = analysis == FeatureConfig()
    if is_default_analysis and options.get("effort") != "low":
        options.setdefault("refiner", read_refiner())
    settings = Settings.from_preset(analysis, **options)
    has_learned_states = isinstance(voices, Speakers) and not voices.base.units
    inventory = SpeakerInventory(
        voices, analysis, _read_built_in_eigenvoices if is_default_analysis and has_learned_states else None
    )
    network = read_network(NetworkRole.DIARIZER, _convert_path("diarizer", diarizer))
    return Separator(
        inventory, settings, network, read_pyannote_network(segmentation) if segmentation else None
    )


def _convert_path(name: str, value: PathArgument | None) -> Path | None:
    return None if value is None else convert_path(name, value)


def _read_built_in_eigenvoices() -> Eigenvoices:
    voices = models.read_voices(None)[1]
    assert isinstance(voices, Eigenvoices)
    return voices

"""Train or fine-tune a network on feature files: python -m recipes.train --help"""

import logging
from collections import defaultdict
from pathlib import Path

import click
import soxr
import torch

from recipes.networks.export import export_network, import_network
from recipes.networks.layers import SAMPLE_RATE
from recipes.simulation.conversations import SLOT_COUNT
from recipes.simulation.corpus import Store, Stream, write_store
from recipes.training.diarization import DiarizationTask
from recipes.training.trainer import Trainer
from sepcli.cli.common import PATH, FiniteFloat
from sepcli.errors import SepcliError
from sepcli.features.analysis import FeatureConfig
from sepcli.formats.rttm import get_by_recording_id
from sepcli.formats.turns import read_turns
from sepcli.models.network import NetworkRole
from sepcli.runtime.fingerprints import compute_fingerprint, hash_file
from sepcli.storage import hdf5
from sepcli.storage.features import read_features
from sepcli.storage.guard import OutputGuard
from sepcli.storage.networks import read_network, write_network

MAX_NARROWBAND_RATE = 8000
MIN_SPEAKER_COUNT = 2
PEAK_LEARNING_RATES = {"cpu": 7e-4, "cuda": 2e-3}
FINE_TUNING_FACTOR = 0.25  # of the learning rate
BUILT_IN = "built-in"


def read_entry(entry):
    """The samples of one utterance at SAMPLE_RATE, and whether it is narrowband."""
    recording = entry.open()
    samples = soxr.resample(recording.read(0, recording.length), recording.rate, SAMPLE_RATE)
    return samples, recording.rate <= MAX_NARROWBAND_RATE


def generate_speaker_streams(paths, role):
    """Yield a `Stream` and its utterances for each speaker of each feature file."""
    for corpus_index, path in enumerate(paths):
        speakers = defaultdict(list)
        for entry in read_features([path]).list_entries():
            speakers[entry.speaker].append(entry)
        for entries in speakers.values():
            utterances, is_narrowband = zip(*map(read_entry, entries), strict=True)
            yield Stream(role, corpus_index, all(is_narrowband)), utterances


def generate_conversation_streams(conversations):
    """Likewise for each recording of `conversations`, pairs of a feature file and its turns."""
    for corpus_index, (path, turns_path) in enumerate(conversations):
        all_turns = read_turns(turns_path)
        for entry in read_features([path]).list_entries():
            if not (turns := get_by_recording_id(all_turns, entry.name)):
                raise SepcliError(f"{turns_path}: has no turns for {entry.name} of {path}")
            if len(labels := sorted({turn.label for turn in turns})) > SLOT_COUNT:
                raise SepcliError(
                    f"{turns_path}: {entry.name} has {len(labels)} speakers; cut it to {SLOT_COUNT}"
                )
            samples, is_narrowband = read_entry(entry)
            end_s = len(samples) / SAMPLE_RATE
            spans = [(labels.index(turn.label), max(turn.start, 0), min(turn.end, end_s)) for turn in turns]
            yield Stream("conversation", corpus_index, is_narrowband, turns=spans), [samples]


def prepare_store(directory, speech, validation, noise, conversations):
    """The audio of all feature files, which is copied into `directory` unless it is there."""
    if not (directory / "streams.json").exists():
        directory.mkdir(parents=True, exist_ok=True)
        sources = (
            generate_speaker_streams(speech, "speech"),
            generate_speaker_streams([validation], "validation"),
            generate_speaker_streams(noise, "noise"),
            generate_conversation_streams(conversations),
        )
        write_store(directory, (item for source in sources for item in source))
    store = Store(directory)
    for role, path in (("speech", speech[0]), ("validation", validation)):
        if (count := len(store.select_streams(role))) < MIN_SPEAKER_COUNT:
            raise SepcliError(f"{path}: has {count} speaker; training needs at least {MIN_SPEAKER_COUNT}")
    return store


@click.command(context_settings={"show_default": True})
@click.argument("role", type=click.Choice([NetworkRole.DIARIZER.value]))
@click.argument("speech", nargs=-1, required=True, type=PATH)
@click.option("-o", "--output", required=True, type=PATH, help="The network file.")
@click.option("--validation", required=True, type=PATH, help="Features of speakers who are not in SPEECH.")
@click.option("--noise", multiple=True, type=PATH, help="Features of noise recordings.")
@click.option(
    "--conversations", multiple=True, nargs=2, type=PATH, metavar="FEATURES TURNS", help="Real conversations."
)
@click.option(
    "--weight",
    "weights",
    multiple=True,
    type=FiniteFloat(1e-6),
    help="One for each of SPEECH. [default: equal]",
)
@click.option("--from", "initial", metavar=f"FILE|{BUILT_IN}", help="Fine-tune this network.")
@click.option(
    "--minutes", default=60.0, type=FiniteFloat(0.001), help="Training time, earlier runs included."
)
@click.option("--device", type=click.Choice(["cpu", "cuda"]), help="[default: cuda if there is one]")
@click.option("--credits", type=click.File(encoding="utf-8"), help="A text file that credits the audio.")
def main(role, speech, output, validation, noise, conversations, weights, initial, minutes, device, credits):
    """Train the network ROLE on SPEECH, feature files of single-speaker recordings from `sepcli featurize`.

    The audio and a checkpoint are kept in OUTPUT.training/, and the same command resumes from them.
    """
    if weights and len(weights) != len(speech):
        raise click.UsageError(f"--weight is given {len(weights)} times for {len(speech)} feature files")
    if device == "cuda" and not torch.cuda.is_available():
        raise click.UsageError("--device cuda: PyTorch finds no GPU")
    role, device = NetworkRole(role), device or ("cuda" if torch.cuda.is_available() else "cpu")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("recipes").setLevel(logging.INFO)
    torch.set_default_device(device)
    torch.backends.cudnn.benchmark = True
    try:
        inputs = [*speech, validation, *noise, *(path for pair in conversations for path in pair)]
        OutputGuard(inputs).check_hdf5_file(output, "network")
        start = initial and read_network(role, None if initial == BUILT_IN else Path(initial))
        fingerprint = compute_fingerprint(
            role, start, [hash_file(path) if path.is_file() else str(path) for path in inputs]
        )
        directory = output.with_name(f"{output.name}.training") / fingerprint
        task = DiarizationTask(prepare_store(directory, speech, validation, noise, conversations), weights)
        if start:
            task.load_network(import_network(start).state_dict())
        rate = PEAK_LEARNING_RATES[device] * (FINE_TUNING_FACTOR if start else 1)
        Trainer(task, directory / "checkpoint.pt").fit(60 * minutes, rate)
        with hdf5.create(output, "network", FeatureConfig()) as file:
            write_network(
                file, export_network(role, task.network.state_dict()), credits.read() if credits else ""
            )
    except (SepcliError, OSError) as error:
        raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()

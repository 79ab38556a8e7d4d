"""The stable Python interface. docs/python.md has examples.

A function that works on files takes its command's options as keywords, with `_` for `-`. Each function imports
its workflow when it is called, so importing this module is fast.
"""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pathlib import Path

    from sepcli.corpus.corpus import CorpusOptions
    from sepcli.numeric.arrays import Array
    from sepcli.separation.separator import Separator
    from sepcli.storage.comparisons import Comparison
    from sepcli.storage.scores import ScoreReport
    from sepcli.workflows.arguments import PathArgument, PathArguments


def load(model: PathArgument | None = None, **settings: Any) -> Separator:
    """Return a separator with the speaker models in the file `model`, or with the built-in ones.

    `settings` are `algonquin`, `effort`, `diarizer`, `segmentation` and the fields of `Settings`. Their defaults are
    those of `sepcli separate`.
    """
    from sepcli.workflows.separators import load_separator

    return load_separator(model, **settings)


def enrol(speakers: Mapping[str, Iterable[tuple[Array, int]]], **settings: Any) -> Separator:
    """Return a separator for `speakers`, each with single-speaker recordings as mono samples and their rate."""
    from sepcli.workflows.separators import enrol_separator

    return enrol_separator(speakers, **settings)


def save(separator: Separator, output: PathArgument, **options: Any) -> None:
    """Write the separator's enrolled speakers as a speaker set, for `load` and `--model`. Takes `overwrite`."""
    from sepcli.workflows.arguments import call_workflow, convert_path
    from sepcli.workflows.separators import save_speakers

    call_workflow(save_speakers, options, separator=separator, output=convert_path("output", output))


def separate(inputs: PathArguments, output: PathArgument, **options: Any) -> None:
    """`sepcli separate`, or `sepcli algonquin` with `algonquin=True`. Also takes the settings of `load`."""
    from sepcli.formats.jsgf import read_grammar
    from sepcli.models.grammar import Grammar
    from sepcli.workflows.arguments import convert_path, pop_arguments
    from sepcli.workflows.batch import Batch
    from sepcli.workflows.separate import RecordingOptions, separate_files

    arguments = {**_convert_files(inputs, output), "reading": _pop_corpus_options(options)}
    batch = Batch(**arguments, **pop_arguments(Batch, options, arguments))
    recording_options = RecordingOptions(**pop_arguments(RecordingOptions, options))
    if not isinstance(options.get("grammar"), Grammar | None):
        path = convert_path("grammar", options["grammar"])
        options.update(grammar=read_grammar(path), grammar_path=path)
    paths = pop_arguments(separate_files, options, ("batch", "options"))
    separate_files(batch, recording_options, **paths, **options)


def featurize(inputs: PathArguments, output: PathArgument, **options: Any) -> None:
    """`sepcli featurize`: write the features of audio files, corpora or Kaldi data directories."""
    from sepcli.features.analysis import FeatureConfig
    from sepcli.workflows.arguments import call_workflow, pop_arguments
    from sepcli.workflows.featurize import extract_features

    settings, reading = pop_arguments(FeatureConfig, options, ["preset"]), _pop_corpus_options(options)
    call_workflow(
        extract_features, options, **_convert_files(inputs, output), settings=settings, reading=reading
    )


def train_si(inputs: PathArguments, output: PathArgument, **options: Any) -> None:
    """`sepcli train-si`: train a speaker-independent model on feature files."""
    from sepcli.workflows.training.train_si import train_speaker_independent

    _run_training(train_speaker_independent, inputs, output, options)


def train_sd(inputs: PathArguments, output: PathArgument, **options: Any) -> None:
    """`sepcli train-sd`: train a model for each speaker of the feature files."""
    from sepcli.workflows.training.train_sd import train_speaker_dependent

    _run_training(train_speaker_dependent, inputs, output, options)


def train_eigenvoices(inputs: PathArguments, output: PathArgument, **options: Any) -> None:
    """`sepcli eigenvoice`: compute the eigenvoices of speaker sets."""
    from sepcli.workflows.arguments import call_workflow
    from sepcli.workflows.training import eigenvoice

    call_workflow(eigenvoice.train_eigenvoices, options, **_convert_files(inputs, output))


def project_speakers(inputs: PathArguments, output: PathArgument, **options: Any) -> None:
    """`sepcli eigenvoice --place`: project the speakers of feature files onto the eigenvoices `model`."""
    from sepcli.workflows.arguments import call_workflow
    from sepcli.workflows.training import eigenvoice

    call_workflow(eigenvoice.project_speakers, options, **_convert_files(inputs, output))


def mix(inputs: PathArguments, output: PathArgument, **options: Any) -> None:
    """`sepcli mix`: render a recipe's mixtures, or sample new ones from a corpus. `--with` is `others`."""
    from sepcli.workflows.arguments import call_workflow, pop_arguments
    from sepcli.workflows.mix import Sampling, make_mixtures

    sampling, reading = Sampling(**pop_arguments(Sampling, options)), _pop_corpus_options(options)
    call_workflow(
        make_mixtures, options, **_convert_files(inputs, output), sampling=sampling, reading=reading
    )


def score(inputs: PathArguments = (), reference: PathArgument | None = None, **options: Any) -> ScoreReport:
    """`sepcli score`: score results against `reference`. Nothing is written without `output`."""
    from sepcli.workflows.arguments import call_workflow, convert_paths
    from sepcli.workflows.scoring.score import score_results

    paths = () if inputs == () else convert_paths("inputs", inputs)
    return call_workflow(score_results, options | {"reference": reference}, inputs=paths)


def compare(systems: PathArguments | Mapping[str, ScoreReport], **options: Any) -> Comparison:
    """`sepcli compare`: compare score files, or named reports of `score`, with the first."""
    from sepcli.workflows.arguments import call_workflow, convert_paths
    from sepcli.workflows.scoring.compare import compare_scores

    converted = systems if isinstance(systems, Mapping) else convert_paths("systems", systems)
    return call_workflow(compare_scores, options, systems=converted)


def plot(inputs: PathArguments, output: PathArgument, **options: Any) -> list[Path]:
    """`sepcli plot`: plot results, models or scores, and return the paths written."""
    from sepcli.workflows.arguments import call_workflow
    from sepcli.workflows.scoring.plot import plot_files

    return call_workflow(plot_files, options, **_convert_files(inputs, output))


def export(inputs: PathArguments, output: PathArgument, **options: Any) -> list[Path]:
    """`sepcli export`: write results as tracks, clips or labels, and return the paths. `--format` is `formats`."""
    from sepcli.workflows.arguments import call_workflow
    from sepcli.workflows.export import export_results

    files = _convert_files(inputs, output)
    return call_workflow(export_results, options, results=files["inputs"], output=files["output"])


def inspect(path: PathArgument, **options: Any) -> dict[str, Any]:
    """`sepcli inspect`: return the summary of an HDF5 file. Takes `datasets`."""
    from sepcli.workflows.arguments import call_workflow, convert_path
    from sepcli.workflows.inspect import summarise_file

    return call_workflow(summarise_file, options, path=convert_path("path", path))


def _convert_files(inputs: PathArguments, output: PathArgument) -> dict[str, Any]:
    from sepcli.workflows.arguments import convert_path, convert_paths

    return {"inputs": convert_paths("inputs", inputs), "output": convert_path("output", output)}


def _pop_corpus_options(options: dict[str, Any]) -> CorpusOptions:
    from sepcli.corpus.corpus import CorpusOptions
    from sepcli.files.audio import AudioOptions
    from sepcli.workflows.arguments import pop_arguments

    audio = AudioOptions(**pop_arguments(AudioOptions, options))
    return CorpusOptions(audio, **pop_arguments(CorpusOptions, options, ["audio"]))


def _run_training(
    workflow: Any, inputs: PathArguments, output: PathArgument, options: dict[str, Any]
) -> None:
    from sepcli.workflows.arguments import call_workflow, pop_arguments
    from sepcli.workflows.training.em import TrainingJob

    job = TrainingJob(**pop_arguments(TrainingJob, options))
    call_workflow(workflow, options, **_convert_files(inputs, output), job=job)

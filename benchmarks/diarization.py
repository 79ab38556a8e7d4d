"""Diarization with nothing given: python benchmarks/diarization.py SPEECH WORK CORPORA [SECTION ...]

`words` needs PyTorch and transformers; the peer's rows need the `hub` extra.
"""

import sys
from pathlib import Path

import harness
import numpy as np
import soundfile
import soxr
from simulated_turns import write_conversations

from sepcli.formats.rttm import read_rttm
from sepcli.metrics.diarization import DiarizationErrors, compute_diarization_errors
from sepcli.metrics.words import count_permuted_word_errors
from sepcli.numeric.assignment import solve_assignment

SI_SDR_RANGE_DB = (-10, 30)
WHISPER_MODEL = "openai/whisper-base"
WHISPER_RATE = 16_000
WHISPER_WINDOW_S = 28
WORDS_CALL_STEP = 9  # every ninth call is transcribed
SYSTEMS = {
    "default": (),
    "`--num-speakers 2`": ("--num-speakers", 2),
    "`--segmentation pyannote`": ("--segmentation", "pyannote"),
}


def read_turns(directory, id):
    """The turns of one recording; none if it was not diarized."""
    path = next(
        (path for path in (directory / f"turns/{id}.rttm", directory / f"{id}.rttm") if path.exists()), None
    )
    return read_rttm(path).get(id, []) if path and path.stat().st_size else []


def read_tracks(directory, id):
    paths = sorted(directory.glob(f"s[0-9]*/{id}.wav"))
    return np.array([soundfile.read(path)[0] for path in paths]), soundfile.info(paths[0]).samplerate


def compute_si_sdr(sources, tracks):
    """[sources, tracks] in dB, clipped."""
    energies = np.outer(np.square(sources).sum(axis=1), np.square(tracks).sum(axis=1))
    correlations = np.square(sources @ tracks.T) / (energies + 1e-30)
    return np.clip(10 * np.log10((correlations + 1e-9) / (1 - correlations + 1e-9)), *SI_SDR_RANGE_DB)


def evaluate_tracks(result, reference):
    """% of utterances mostly on their own track, mean SI-SDR, % of recordings with two speakers, and DER in %."""
    hits, si_sdrs, has_two_speakers, errors = [], [], [], DiarizationErrors()
    for id in sorted(path.stem for path in (reference / "mix").iterdir()):
        (sources, rate), (tracks, _) = read_tracks(reference, id), read_tracks(result, id)
        scores = compute_si_sdr(sources, tracks)
        mapping = solve_assignment(scores)
        si_sdrs += [scores[pair] for pair in mapping.items()]
        turns, hypothesis = read_turns(reference, id), read_turns(result, id)
        spans = [slice(round(turn.start * rate), round(turn.end * rate)) for turn in turns]
        labels = sorted({turn.label for turn in turns})
        energies = np.zeros((len(labels), len(sources)))
        for turn, span in zip(turns, spans, strict=True):
            energies[labels.index(turn.label)] += np.square(sources[:, span]).sum(axis=1)
        source_indices = solve_assignment(energies)
        for turn, span in zip(turns, spans, strict=True):
            index = source_indices[labels.index(turn.label)]
            shares = tracks[:, span] @ sources[index, span]
            hits.append(shares[mapping[index]] > shares.sum() / 2)
        has_two_speakers.append(len({turn.label for turn in hypothesis}) == 2)
        errors += compute_diarization_errors(turns, hypothesis)
    return 100 * np.mean(hits), np.mean(si_sdrs), 100 * np.mean(has_two_speakers), 100 * errors.error_rate


def run_systems(inputs, name, labels=SYSTEMS):
    for index, label in enumerate(labels):
        harness.run_sepcli("separate", *inputs, *SYSTEMS[label], "-o", WORK / f"{name}-{index}")
        yield label, WORK / f"{name}-{index}"


def print_track_table(name, reference):
    rows = [
        [label, *evaluate_tracks(result, reference)]
        for label, result in run_systems([reference / "mix"], name)
    ]
    harness.print_table([name, "On their own track, %", "SI-SDR, dB", "Two speakers, %", "DER, %"], rows)


def calls():
    print_track_table("calls", CORPORA / "test/calls")


def turns():
    if not (WORK / "turns").exists():
        write_conversations(CORPORA / "valid/librispeech", WORK / "turns")
    print_track_table("turns", WORK / "turns")


def meetings():
    paths, rows = sorted((SPEECH / "meeting").glob("*.flac")), []
    for label, result in run_systems(paths, "meetings", ("default", "`--segmentation pyannote`")):
        errors = DiarizationErrors()
        for path in paths:
            errors += compute_diarization_errors(
                read_turns(path.parent, path.stem), read_turns(result, path.stem)
            )
        parts = errors.miss_s, errors.false_alarm_s, errors.confusion_s
        rows.append([label, 100 * errors.error_rate, *(100 * part / errors.speech_s for part in parts)])
    harness.print_table(["meetings", "DER, %", "Miss", "False alarm", "Confusion"], rows)


def transcribe_turns(recognizer, samples, rate, spans):
    """The words of `spans`, which are joined into as few of Whisper's windows as possible."""
    windows = [np.zeros(0)]
    for span in spans:
        clip = soxr.resample(
            samples[max(0, round((span.start - 0.1) * rate)) : round((span.end + 0.1) * rate)],
            rate,
            WHISPER_RATE,
        )
        if len(windows[-1]) + len(clip) > WHISPER_WINDOW_S * WHISPER_RATE:
            windows.append(np.zeros(0))
        windows[-1] = np.concatenate([windows[-1], clip, np.zeros(WHISPER_RATE // 10)])
    options = {"language": "en", "max_new_tokens": 140}
    texts = [recognizer(x[: 30 * WHISPER_RATE], generate_kwargs=options)["text"] for x in windows if len(x)]
    return recognizer.tokenizer.normalize(" ".join(texts)).split()


def words():
    from transformers import pipeline

    recognizer, reference = pipeline("automatic-speech-recognition", WHISPER_MODEL), CORPORA / "test/calls"
    ((_, result),) = run_systems([reference / "mix"], "calls", ["default"])
    reports, error_counts, word_count = (
        harness.read_reports(result),
        {"true channels and turns": 0, "sepcli": 0},
        0,
    )
    for id in sorted(reports)[::WORDS_CALL_STEP]:
        expected = [
            recognizer.tokenizer.normalize((reference / f"s{n}/{id}.txt").read_text()).split() for n in (1, 2)
        ]
        word_count += sum(map(len, expected))
        for label, directory in zip(error_counts, (reference, result), strict=True):
            (tracks, rate), spans, hypotheses = read_tracks(directory, id), read_turns(directory, id), []
            for name in {span.label for span in spans}:
                own = [span for span in spans if span.label == name]
                energies = sum(
                    np.square(tracks[:, round(s.start * rate) : round(s.end * rate)]).sum(axis=1) for s in own
                )
                index = reports[id]["speakers"].index(name) if directory == result else energies.argmax()
                hypotheses.append(transcribe_turns(recognizer, tracks[index], rate, own))
            error_counts[label] += sum(count_permuted_word_errors(expected, hypotheses))
    harness.print_table(
        ["Whisper on", "Word errors, %"], [[k, 100 * v / word_count] for k, v in error_counts.items()]
    )


if __name__ == "__main__":
    CORPORA = Path(sys.argv.pop(3))
    SPEECH, WORK = harness.get_directories()
    harness.run(calls, turns, meetings, words)

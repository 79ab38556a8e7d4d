"""Transcribe the clips of `sepcli export --format clips` with Whisper, one line per turn."""

import argparse
from pathlib import Path

import soxr

from sepcli.files.audio import read_audio
from sepcli.formats.tables import read_table

WHISPER_RATE = 16_000
WHISPER_WINDOW_S = 30
MIN_CLIP_S = 0.25
"""Whisper invents words for shorter clips."""


def load_recognizer(model, language):
    """Returns a function from samples at `WHISPER_RATE` to text."""
    from transformers import pipeline

    whisper = pipeline("automatic-speech-recognition", model=model)

    def recognize(samples):
        is_long = (
            len(samples) > WHISPER_WINDOW_S * WHISPER_RATE
        )  # Whisper needs timestamps to go past a window
        output = whisper(samples, return_timestamps=is_long, generate_kwargs={"language": language})
        return " ".join(output["text"].split())

    return recognize


def format_time(seconds):
    minutes, tenths = divmod(round(10 * seconds), 600)
    return f"{minutes // 60}:{minutes % 60:02d}:{tenths / 10:04.1f}"


def transcribe_clips(manifest, recognize):
    """Yields the transcript's lines, with a heading for each recording."""
    recording = None
    for row in read_table(manifest, ["path", "recording", "speaker", "start", "end"]).rows:
        if row.get_text("recording") != recording:
            recording = row.get_text("recording")
            yield f"# {recording}"
        samples, rate = read_audio(manifest.parent / row.get_text("path"))
        if len(samples) >= MIN_CLIP_S * rate and samples.any():
            text = recognize(soxr.resample(samples.copy(), rate, WHISPER_RATE))
            start, end = (format_time(row.get_number(column)) for column in ("start", "end"))
            yield f"[{start} - {end}] {row.get_text('speaker')}: {text}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path, help="clips.csv")
    parser.add_argument(
        "--model", default="openai/whisper-base", help="A name on the Hugging Face hub, or a directory."
    )
    parser.add_argument(
        "--language", default="en", help="Whisper cannot detect it reliably from a short clip."
    )
    arguments = parser.parse_args()
    for line in transcribe_clips(arguments.manifest, load_recognizer(arguments.model, arguments.language)):
        print(line, flush=True)


if __name__ == "__main__":
    main()

"""Made the demo's synthetic speech and its recipe. The demo itself does not run this.

pip install piper-tts huggingface_hub soundfile soxr && python synthesise.py
"""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperConfig, PiperVoice

HERE = Path(__file__).parent
RATE = 16_000
VOICES = {"ann": "ljspeech", "bob": "john"}
TEST_SENTENCES = 4
RATIOS_DB = (0, 3, -3, 0)


def load(voice):
    stem = f"en/en_US/{voice}/medium/en_US-{voice}-medium.onnx"
    model, config = (hf_hub_download("rhasspy/piper-voices", name) for name in (stem, f"{stem}.json"))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    return PiperVoice(session=session, config=PiperConfig.from_dict(json.loads(Path(config).read_text())))


def synthesize_sentence(voice, sentence, path):
    """Write the sentence at an RMS of -26 dB, with its text beside it."""
    speech = np.concatenate([chunk.audio_float_array for chunk in voice.synthesize(sentence)])
    speech = soxr.resample(speech, voice.config.sample_rate, RATE)
    path.parent.mkdir(parents=True, exist_ok=True)
    with soundfile.SoundFile(path, "w", RATE, 1, "PCM_16") as file:
        file.comment = "Synthetic speech, made with Piper"
        file.write(speech * (0.05 / speech.std()))
    path.with_suffix(".txt").write_text(sentence + "\n")


def main():
    sentences = (HERE / "sentences.txt").read_text().splitlines()
    for turn, (speaker, name) in enumerate(VOICES.items()):
        voice, own = load(name), sentences[turn::2]
        for part, chosen in (("enrol", own[:-TEST_SENTENCES]), ("test", own[-TEST_SENTENCES:])):
            for number, sentence in enumerate(chosen, 1):
                synthesize_sentence(voice, sentence, HERE / part / speaker / f"{number:02}.flac")
    rows = [
        "mixture_ID,source_1_path,source_1_gain,source_2_path,source_2_gain,"
        "speaker_1_ID,speaker_1_sex,speaker_2_ID,speaker_2_sex,ratio_dB"
    ]
    for number, ratio in enumerate(RATIOS_DB, 1):
        gain = 10 ** (ratio / 40)
        sources = f"test/ann/{number:02}.flac,{gain:.4f},test/bob/{number:02}.flac,{1 / gain:.4f}"
        rows.append(f"demo-{number},{sources},ann,F,bob,M,{ratio}")
    (HERE / "recipe.csv").write_text("\n".join(rows) + "\n")


if __name__ == "__main__":
    main()

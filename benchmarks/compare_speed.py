"""Time `sepcli compare` on 3,000 mixtures: python benchmarks/compare_speed.py WORK

The scores are random, since the time does not depend on them. Utterances repeat as in Libri2Mix's test set.
"""

import os
import sys
from pathlib import Path

import harness
import numpy as np

from sepcli.metrics.measures import DEFAULT_SIGNAL_MEASURES, IMPROVEMENTS
from sepcli.metrics.summary import MixtureScores, classify_speaker_pair
from sepcli.storage.scores import ScoreReport

MIXTURE_COUNT, UTTERANCE_COUNT, SPEAKER_COUNT = 3000, 2620, 40
KEYS = [key for name in DEFAULT_SIGNAL_MEASURES for key in (name, IMPROVEMENTS.get(name)) if key]


def build_report(pairs, rng):
    mixtures = []
    for index, pair in enumerate(pairs):
        speakers, sexes = [str(n % SPEAKER_COUNT) for n in pair], ["FM"[n % 2] for n in pair]
        sources = [
            {"source": f"s{n + 1}", "speaker": speakers[n], "sex": sexes[n], "utterance": str(pair[n])}
            | dict.fromkeys(KEYS, rng.normal(10, 4))
            for n in range(2)
        ]
        conditions = {
            "sex_pair": "".join(sorted(sexes)),
            "talkers": classify_speaker_pair(speakers, sexes),
            "ratio_db": str(3 * (index % 3 - 1)),
        }
        mixtures.append(MixtureScores(f"{index:04}", sources, conditions))
    return ScoreReport(mixtures, {})


def main():
    work, rng = Path(sys.argv[1]), np.random.default_rng(0)
    work.mkdir(parents=True, exist_ok=True)
    pairs = [rng.choice(UTTERANCE_COUNT, 2, replace=False).tolist() for _ in range(MIXTURE_COUNT)]
    paths = [work / "baseline.json", work / "system.json"]
    for path in paths:
        path.write_text(build_report(pairs, rng).format_json())
    cases = {
        "default": [],
        "every signal measure": ["--measures", ",".join(KEYS)],
        "by speaker": ["--by", "speaker"],
    }
    rows = [
        [name, *harness.run_sepcli("compare", *paths, *options, "-o", os.devnull)]
        for name, options in cases.items()
    ]
    harness.print_table(["`compare`", "seconds", "core-seconds", "MB"], rows)


if __name__ == "__main__":
    main()

"""python tables.py SYSTEM.json...: Markdown tables of each measure, by talker condition and by ratio."""

import json
import sys
from pathlib import Path

MEASURES = {
    "keyword_accuracy": ('Letters and digits of the track that says "white", %', "{:.1%}"),
    "keyword_accuracy_best": ("Letters and digits of the better track, %", "{:.1%}"),
    "word_error_rate": ("Word error rate, %", "{:.1%}"),
    "si_sdr_improvement": ("SI-SDR improvement, dB", "{:.1f}"),
}
PAPER = {"si": "23", "adapted": "36", "sd": "48"}
"""Weiss and Ellis's figure 2: mean keyword accuracy on the challenge's own test set."""


def compute_columns(scores):
    groups = scores["groups"]
    ratios = sorted(groups.get("ratio_db", {}).items(), key=lambda item: -float(item[0]))
    return {"all": scores["mean"], **groups.get("talkers", {}), **{f"{r} dB": means for r, means in ratios}}


def format_table(systems, measure):
    title, form = MEASURES[measure]
    names = list(dict.fromkeys(name for cells in systems.values() for name in cells))
    paper = measure == "keyword_accuracy"
    rows = [["System", *names, *["the paper, on other data"] * paper]]
    rows.append(["---"] * len(rows[0]))
    for system, cells in systems.items():
        if system != "clean" or measure != "si_sdr_improvement":
            values = (cells.get(name, {}).get(measure) for name in names)
            shown = ["" if value is None else form.format(value).rstrip("%") for value in values]
            rows.append([system, *shown, *[PAPER.get(system, "")] * paper])
    return f"### {title}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


systems = {
    path.stem: compute_columns(json.loads(path.read_text("utf-8"))) for path in map(Path, sys.argv[1:])
}
for measure in MEASURES:
    if any(cells["all"].get(measure) is not None for cells in systems.values()):
        print(format_table(systems, measure))

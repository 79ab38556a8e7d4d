"""python split.py CORPUS OUT: links to a corpus's files, in the four parts that the comparison needs.

OUT/all and OUT/test hold every speaker's training and test sentences. OUT/ten holds the training sentences of
ten speakers, and OUT/left-out the test sentences of the others.
"""

import random
import shutil
import sys
from collections import defaultdict
from pathlib import Path

AUDIO = {".wav", ".flac", ".sph"}
HELD_OUT = 5
"""One sentence in this many is for testing, unless the corpus has its own train/ and test/."""


def list_recordings(directory):
    speakers = defaultdict(list)
    for path in sorted(directory.glob("*/*")):
        if path.suffix.lower() in AUDIO:
            speakers[path.parent.name].append(path)
    return speakers


def split(corpus):
    if (corpus / "train").is_dir():
        return list_recordings(corpus / "train"), list_recordings(corpus / "test")
    speakers = list_recordings(corpus)
    test = {
        name: random.Random(name).sample(paths, len(paths) // HELD_OUT) for name, paths in speakers.items()
    }
    return {name: sorted(set(paths) - set(test[name])) for name, paths in speakers.items()}, test


def link_recordings(speakers, names, directory):
    for name in names:
        (directory / name).mkdir(parents=True)
        for audio in speakers.get(name, ()):
            for path in filter(Path.exists, (audio, audio.with_suffix(".align"))):
                (directory / name / path.name).symlink_to(path.absolute())


def main(corpus, out):
    train, test = split(corpus)
    if not train:
        sys.exit(f"{corpus}: expected a folder of recordings for each speaker")
    ten = random.Random(0).sample(sorted(train), min(10, len(train)))
    partial = out.with_name(f"{out.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    link_recordings(train, train, partial / "all")
    link_recordings(train, ten, partial / "ten")
    link_recordings(test, test, partial / "test")
    link_recordings(test, set(test) - set(ten), partial / "left-out")
    partial.rename(out)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

"""Names and tracks for the speakers of a conversation. Shape letter: N speakers."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count

import numpy as np

from sepcli.numeric.arrays import Array
from sepcli.numeric.assignment import solve_assignment
from sepcli.separation.adaptation.inventory import OTHER, SpeakerInventory

VERIFICATION_THRESHOLD = 0.7
"""The cosine of two embeddings from which a voice counts as an enrolled speaker's. Under 1% of others reach it."""


class SpeakerMatcher:
    """Compares a recording's speakers with the enrolled speakers in `names`, or with all if there are no names."""

    def __init__(
        self, inventory: SpeakerInventory, names: Sequence[str], get_embedding: Callable[[str], Array]
    ) -> None:
        self._inventory, self._names = inventory, names
        self.candidates = list(
            filter(inventory.is_enrolled, names or (inventory.speakers.models if inventory.speakers else ()))
        )
        self._embeddings = np.array(list(map(get_embedding, self.candidates)))

    def count_enrolled(self, embeddings: Array) -> int:
        """How many different candidates are the best match of one of `embeddings` [N, E], and are accepted."""
        scores = embeddings @ self._embeddings.T
        return len(set(scores.argmax(axis=1)[scores.max(axis=1) > VERIFICATION_THRESHOLD]))

    def name_speakers(self, embeddings: Array, labels: Sequence[str]) -> list[str]:
        """A name for each of `embeddings` [N, E]: an enrolled speaker's, its entry of `labels`, or a new one.

        `labels` are the names that the user's turns give to the first speakers.
        """
        rows = [
            n
            for n in range(len(embeddings))
            if not (n < len(labels) and self._inventory.is_enrolled(labels[n]))
        ]
        columns = [n for n, name in enumerate(self.candidates) if name not in labels]
        names = dict(enumerate(labels))
        if rows and columns:
            scores = embeddings[rows] @ self._embeddings[columns].T
            # The user's names are taken as present, unless a lone speaker might be someone else.
            is_stated = self._names and (len(embeddings) > 1 or len(self.candidates) == len(self._names) > 1)
            margins = scores + 2 if is_stated else np.maximum(scores - VERIFICATION_THRESHOLD, 0)
            for row, column in solve_assignment(margins).items():
                if margins[row, column] > 0:
                    names[rows[row]] = self.candidates[columns[column]]
        new_names = self._generate_new_names(labels)
        return [names.get(n) or next(new_names) for n in range(len(embeddings))]

    def order_tracks(self, speakers: Sequence[str], min_count: int) -> list[str]:
        """`speakers` with each stated enrolled name at its index, active or not; at least `min_count` tracks."""
        indices = {name: index for index, name in enumerate(self._names) if self._inventory.is_enrolled(name)}
        tracks, new_names = (
            [name for name in speakers if name not in indices],
            self._generate_new_names(speakers),
        )
        while len(tracks) + len(indices) < max(min_count, len(self._names)):
            tracks.append(next(new_names))
        for name, index in indices.items():
            tracks.insert(index, name)
        return tracks

    def _generate_new_names(self, used_names: Sequence[str]) -> Iterator[str]:
        is_beside_enrolled = any(map(self._inventory.is_enrolled, self._names))
        names = (OTHER if is_beside_enrolled and number == 1 else f"voice{number}" for number in count(1))
        return (name for name in names if name not in used_names and not self._inventory.is_enrolled(name))

from dataclasses import replace

import numpy as np
import pytest
from word_models import (
    ANALYSIS,
    HOP_S,
    LEXICON,
    create_utterance,
    create_word_model,
    sample_words,
    score_states,
)

from sepcli.errors import SepcliError
from sepcli.models.graph import get_unit_states
from sepcli.models.labels import Span, Transcript
from sepcli.training.alignment import (
    align_transcript,
    align_uniformly,
    create_flat_start_model,
    estimate_unit_transitions,
)


def test_phones_have_three_forward_states_and_follow_each_other_evenly():
    model = create_flat_start_model("phones", [create_utterance(Transcript(("no", "so")))], LEXICON, ANALYSIS)
    assert model.units == tuple(np.repeat(["sil", "n", "ow", "s"], 3))
    assert model.lexicon == {"no": (("n", "ow"),), "so": (("s", "ow"),)}
    np.testing.assert_allclose(model.transitions.sum(axis=1), 1, rtol=1e-6)
    assert np.flatnonzero(model.transitions[3]).tolist() == [3, 4]
    assert np.flatnonzero(model.transitions[5]).tolist() == [0, 3, 5, 6, 9]
    assert np.ptp(model.transitions[2::3, ::3]) == 0


def test_longer_words_have_more_states():
    spans = (Span(0, 10 * HOP_S, "go"), Span(1, 1 + 20 * HOP_S, "on"))
    labels = [
        create_utterance(Transcript(("go", "on"), spans)),
        create_utterance(Transcript(("a", "seventeen"))),
    ]
    sizes = {
        unit: len(states)
        for unit, states in get_unit_states(create_flat_start_model("words", labels, None, ANALYSIS)).items()
    }
    assert (sizes["go"], sizes["on"]) == (10, 20)
    assert sizes["a"] < sizes["seventeen"]


@pytest.mark.parametrize(
    ("topology", "transcript", "lexicon", "message"),
    [
        ("words", None, None, "no transcript for ann/1"),
        ("words", Transcript(), None, "no words"),
        ("words", Transcript(tuple(map(str, range(2000)))), None, "--topology phones"),
        ("phones", Transcript(("yes", "zebra")), LEXICON, "lacks these words: zebra"),
        ("phones", Transcript(("yes",)), {}, "--lexicon"),
    ],
)
def test_what_is_missing_is_named(topology, transcript, lexicon, message):
    with pytest.raises(SepcliError, match=message):
        create_flat_start_model(topology, [create_utterance(transcript)], lexicon, ANALYSIS)


def test_phone_labels_need_no_lexicon_and_give_the_first_states():
    spans = (Span(0, 2.5 * HOP_S, "sil"), Span(2.5 * HOP_S, 8.5 * HOP_S, "aa"))
    labels, log_power = create_utterance(Transcript(phone_spans=spans)), np.zeros((12, ANALYSIS.bands))
    model = create_flat_start_model("phones", [labels], None, ANALYSIS)
    assert align_uniformly(model, labels, log_power, ANALYSIS).tolist() == [
        0,
        1,
        2,
        3,
        3,
        4,
        4,
        5,
        5,
        0,
        1,
        2,
    ]


def test_a_flat_start_finds_the_true_states():
    truth, rng = create_word_model("phones"), np.random.default_rng(0)
    data = []
    for _ in range(20):
        words = tuple(rng.choice(list(LEXICON), 2).tolist())
        log_power, states = sample_words(
            truth, ["sil"] * rng.integers(1, 5) + [*words, "sil"], rng, rng.integers(2, 5)
        )
        held = np.repeat(np.arange(len(states)), rng.integers(1, 3, len(states)))
        data.append((create_utterance(Transcript(words), log_power[held]), log_power[held], states[held]))
    model = create_flat_start_model("phones", [labels for labels, _, _ in data], LEXICON, ANALYSIS)
    frames, true = (np.concatenate([each[n] for each in data]) for n in (1, 2))
    actual = np.concatenate([align_uniformly(model, labels, x, ANALYSIS) for labels, x, _ in data])
    np.testing.assert_array_equal(actual < 3, true < 3)
    for _ in range(3):
        means = np.array([frames[actual == state].mean(axis=0) for state in range(len(model.units))])
        model = replace(model, means=means[:, None])
        actual = np.concatenate(
            [align_transcript(model, labels, score_states(model, x), ANALYSIS) for labels, x, _ in data]
        )
    assert np.mean(actual[true >= 3] == true[true >= 3]) > 0.95


def test_realignment_keeps_to_the_labels():
    model = create_word_model()
    log_power, states = sample_words(model, ["yes", "no"], np.random.default_rng(0), frames=5)
    scores, words = score_states(model, log_power), ("yes", "no")
    np.testing.assert_array_equal(
        align_transcript(model, create_utterance(Transcript(words)), scores, ANALYSIS), states
    )
    early = Transcript(words, (Span(0, 8 * HOP_S, "yes"), Span(8 * HOP_S, 40 * HOP_S, "no")))
    units = [
        model.units[state] for state in align_transcript(model, create_utterance(early), scores, ANALYSIS)
    ]
    assert "yes" not in units[12:]
    assert align_transcript(model, create_utterance(Transcript(words)), scores[:3], ANALYSIS) is None


def test_transitions_follow_the_counts_and_keep_the_topology():
    model = create_word_model("phones")
    counts = np.zeros(model.transitions.shape)
    counts[3, [3, 4]], counts[5, [5, 9]] = (9000, 1000), (2000, 8000)
    transitions = estimate_unit_transitions(model, counts)
    np.testing.assert_array_equal(transitions > 0, model.transitions > 0)
    np.testing.assert_allclose(transitions[[3, 5], [3, 5]], [0.9, 0.2], atol=1e-3)
    assert transitions[5, 9] == transitions[5, 0]

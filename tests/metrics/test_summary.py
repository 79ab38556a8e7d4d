from sepcli.metrics.summary import MixtureScores, compute_means, group_scores


def test_undefined_values_are_left_out_and_word_errors_are_pooled():
    sources = [
        {"snr": 4.0, "stoi": None, "words": 9, "word_errors": 0},
        {"snr": None, "stoi": None, "words": 1, "word_errors": 1},
    ]
    assert compute_means([MixtureScores("a", sources)]) == {"snr": 4.0, "stoi": None, "word_error_rate": 0.1}


def test_ratios_from_a_range_are_grouped_to_3_db_from_high_to_low():
    scores = [MixtureScores(str(n), [{"snr": 1.0}], {"ratio_db": str(n / 4 + 0.1)}) for n in range(-12, 12)]
    counts = [(label, len(members)) for (label,), members in group_scores(scores, "ratio_db").items()]
    assert counts == [("3", 6), ("0", 12), ("-3", 6)]

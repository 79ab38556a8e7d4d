"""Test mixtures: specified by a recipe or sampled from a corpus, then rendered."""

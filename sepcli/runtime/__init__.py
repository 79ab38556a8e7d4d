"""Atomic writes, checkpoints, shards, fingerprints and threads."""

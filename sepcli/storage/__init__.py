"""The HDF5 kinds, results, references and score files."""

from pathlib import Path

DATA_DIRECTORY = Path(__file__).parent.parent / "data"
"""Holds the built-in models and networks."""

"""The workflows that evaluate results: `score`, `compare` and `plot`."""

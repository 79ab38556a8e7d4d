"""Signal measures and keyword accuracy."""

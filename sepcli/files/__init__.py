"""Audio files: decoding and writing."""

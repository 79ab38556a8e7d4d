"""STFT, bands and resynthesis."""

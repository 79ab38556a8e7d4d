"""Discovery of recordings, Kaldi directories, groups and transcripts."""

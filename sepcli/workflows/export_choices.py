"""The choices of `sepcli export`, apart from the workflow so that `--help` imports no numerical library."""

FORMATS = ("tracks", "clips", "textgrid", "audacity", "rttm", "kaldi")
ENCODINGS = ("wav", "flac", "mp3", "opus")

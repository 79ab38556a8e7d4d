"""Encode a mono WAV file as AAC in M4A, as a phone would record it: encode_m4a.py INPUT OUTPUT."""

import sys
from pathlib import Path

import av

input_path, output_path = map(Path, sys.argv[1:])
with av.open(input_path) as source, av.open(output_path, "w") as target:
    stream = target.add_stream("aac", source.streams.audio[0].codec_context.sample_rate, layout="mono")
    for frame in source.decode(audio=0):
        target.mux(stream.encode(frame))
    target.mux(stream.encode())

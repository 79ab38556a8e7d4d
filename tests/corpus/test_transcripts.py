from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sepcli.corpus.transcripts import TranscriptFinder
from sepcli.errors import SepcliError
from sepcli.models.labels import Span, Transcript

WORDS = (Span(0, 0.5, "sil"), Span(0.5, 1, "bin"), Span(1, 1.5, "blue"))
PHONES = (Span(0, 0.5, "sil"), Span(0.5, 0.6, "b"), Span(0.6, 0.7, "ih"))
TEXT = ("bin", "blue")


def format_textgrid(**tiers):
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", 0, 2, "<exists>", len(tiers)]
    for name, spans in tiers.items():
        lines += ['"IntervalTier"', f'"{name}"', 0, 2, len(spans)]
        lines += [value for span in spans for value in (span.start, span.end, f'"{span.label}"')]
    return "\n".join(map(str, lines)) + "\n"


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(exist_ok=True, parents=True)
        (directory / name).write_text(text, encoding="utf-8", newline="")


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, None),
        ({"b.txt": "another recording"}, None),
        ({"a.txt": "“Bin,\nblue!” [noise]\n"}, Transcript(TEXT)),
        ({"a.txt": "1 2 go"}, Transcript(("1", "2", "go"))),
        ({"A.TXT": "0 24000 Bin blue."}, Transcript(TEXT)),
        ({"a.lab": "BIN\nBLUE\n"}, Transcript(TEXT)),
        ({"a.txt": "0.500000\t1.000000\tbin\n\\\t100\t900\n1,0\t1,5\tblue\n"}, Transcript(TEXT, WORDS[1:])),
        ({"a.lab": "0.5 1.0 bin\n1.0 1.5 blue\n"}, Transcript(TEXT, WORDS[1:])),
        ({"a.lab": "0.0 2.0 bin blue\n"}, Transcript(TEXT)),
        ({"a.lab": "nfields 1\n#\n0.5 125 pau\n0.6 125 b\n0.7 125 ih\n"}, Transcript((), (), PHONES)),
        ({"a.lab": "0 sil\n5000000 bin\n10000000 blue\n"}, Transcript(TEXT)),
        ({"a.lab": "0 sil\n5000000 bin\n10000000 blue\n15000000 sil\n"}, Transcript(TEXT, WORDS)),
        ({"a.lab": "BIN -123.4\nBLUE -99.0\n"}, Transcript(TEXT)),
        ({"a.lab": "10 dollars 5 cents\n"}, Transcript(("10", "dollars", "5", "cents"))),
        ({"a.lab": '\\\'EM\n\\303\\251t\\303\\251\n"2"\n'}, Transcript(("'em", "été", "2"))),
        (
            {"a.lab": "0 5000000 sil\n5000000 10000000 one -90.1 1\n10000000 15000000 two -80 2 -80\n"},
            Transcript(("1", "2"), (Span(0.5, 1, "1"), Span(1, 1.5, "2"))),
        ),
        (
            {
                "a.lab": "0 5000000 sil[2] -70.1 sil -900.2 SILENCE\n5000000 5500000 b[2] -7.5 b -300.1 BIN\n"
                "5500000 6000000 b[3] -71.5\n6000000 7000000 ih[2] -60.0 ih -250.0\n"
            },
            Transcript(("bin",), (WORDS[0], Span(0.5, 0.7, "bin")), PHONES),
        ),
        (
            {"a.ctm": "a 1 0 .125 it\na 1 .125 .125 cat\n"},
            Transcript(("it", "cat"), (Span(0, 0.125, "it"), Span(0.125, 0.25, "cat"))),
        ),
        (
            {"a.ctm": "a 1 * * <ALT_BEGIN>\na 1 .5 .5 bin\na 1 * * <ALT>\na 1 .5 .5 @\na 1 * * <ALT_END>\n"},
            Transcript(("bin",), WORDS[1:2]),
        ),
        ({"1-2.trans.txt": "z NO\na BIN BLUE\n"}, Transcript(TEXT)),
        ({"a.align": "0 12500 sil\n12500 25000 bin\n\n25000 37500 blue\n"}, Transcript(TEXT, WORDS)),
        ({"a.ctm": ";; note\na 1 0 .5 <sil>\na 1 1 .5 BLUE .9\na 1 .5 .5 BIN\n"}, Transcript(TEXT, WORDS)),
        (
            {"a.lab": "0 5000000 sil\n5000000 10000000 bin -3.5\n10000000 15000000 blue\n///\n0 1 other\n"},
            Transcript(TEXT, WORDS),
        ),
        (
            {"a.lab": "0 5000000 sp\n5000000 6000000 sp-b+ih\n6000000 7000000 b-ih\n"},
            Transcript((), (), PHONES),
        ),
        (
            {"a.lab": "0 5000000 sil\n5000000 6000000 b -9.1 BIN\n6000000 7000000 ih -2\n"},
            Transcript(("bin",), (Span(0.5, 0.7, "bin"),), PHONES),
        ),
        (
            {
                "A.PHN": "0 8000 h#\n8000 9600 b\n9600 11200 ih\n",
                "A.WRD": "8000 16000 bin\n16000 24000 blue\n",
                "A.TXT": "0 24000 Been blue.\n",
            },
            Transcript(TEXT, WORDS[1:], PHONES),
        ),
    ],
)
def test_files_beside_the_audio(tmp_path, files, expected, windows):
    write_files(
        tmp_path,
        {name: "\ufeff" + text.replace("\n", "\r\n") if windows else text for name, text in files.items()},
    )
    finder = TranscriptFinder()
    assert finder(tmp_path / "a.wav", "ann/a", 16000) == expected
    assert not finder.problems


@pytest.mark.parametrize(
    ("tiers", "expected"),
    [
        ({"phones": PHONES, "words": WORDS}, Transcript(TEXT, WORDS, PHONES)),
        ({"Mary": PHONES}, Transcript((), (), PHONES)),
        ({"Mary": [Span(0, 2, "Bin blue.")]}, Transcript(TEXT)),
    ],
)
def test_textgrid(tmp_path, tiers, expected):
    write_files(tmp_path, {"a.TextGrid": format_textgrid(**tiers)})
    assert TranscriptFinder()(tmp_path / "a.wav", "a", 16000) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("text", "bob-a no\nann-a bin\tblue\n"),
        ("text", "a no\nann/a.wav BIN BLUE(2)\n"),
        ("x.transcription", "<s> NO </s> (b)\n<s> BIN <sil> BLUE </s> (A)\n"),
        ("x.mlf", '#!MLF!#\n"*/b.lab"\nno\n.\n"*/ann/a.lab"\nbin\nblue\n.\n'),
        ("x.mlf", '#!MLF!#\n"/old/place/a.lab"\nbin\nblue\n.\n'),
        ("x.mlf", '#!MLF!#\n"*/an?/*.lab"\nbin\nblue\n.\n'),
        ("x.ctm", "a A 0 0.3 bin\nb A 0 0.3 no\na A 0.3 0.3 blue\n"),
    ],
)
def test_tables(tmp_path, name, text):
    write_files(tmp_path, {name: text})
    finder = TranscriptFinder(tmp_path / name)
    assert finder(tmp_path / "ann/a.wav", "ann/a", 16000).words == TEXT
    assert finder(tmp_path / "cy/c.wav", "cy/c", 16000) is None


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.ctm", "a A 0 .4 hello\na B .2 .4 good\n", "channels A and B"),
        ("a.TextGrid", format_textgrid(**{"ann - words": WORDS, "bob - words": WORDS}), "different speakers"),
        ("a.TextGrid", format_textgrid(ann=WORDS, bob=WORDS), "different speakers"),
        ("a.lab", "0 8000 bin\n8000 16000 blue\n", "100 ns"),
        ("a.lab", "0.3 bin\n0.7 blue\n", "start or end"),
        ("a.lab", "\\351t\\351\n", "not UTF-8"),
    ],
)
def test_ambiguous_labels_are_not_guessed(tmp_path, name, text, message):
    write_files(tmp_path, {name: text})
    finder = TranscriptFinder()
    assert finder(tmp_path / "a.wav", "a", 16000) is None
    assert name in finder.problems[0] and message in finder.problems[0]


def test_each_channel_of_a_ctm_has_its_own_transcript(tmp_path):
    write_files(tmp_path, {"x.ctm": "call A 0 .4 hello\ncall B .2 .4 good\n"})
    finder = TranscriptFinder(tmp_path / "x.ctm")
    assert [finder(tmp_path / f"{id}.wav", id, 8000).words for id in ("call-A", "call_b")] == [
        ("hello",),
        ("good",),
    ]


def test_a_directory_of_labels_keeps_speakers_apart(tmp_path):
    write_files(tmp_path, {"align/s1/a.align": "0 9 bin", "align/s2/a.align": "0 9 lay"})
    finder = TranscriptFinder(tmp_path / "align")
    transcripts = [finder(tmp_path / f"audio/{s}/a.wav", f"{s}/a", 25000) for s in ("s1", "s2", "s3")]
    assert [t and t.words for t in transcripts] == [("bin",), ("lay",), None]


@pytest.mark.parametrize("name", ["a.txt", "a.align", "a.TextGrid", "x.trans.txt"])
def test_a_faulty_file_beside_the_audio_is_only_noted(tmp_path, name):
    (tmp_path / name).write_bytes(b"\xff\x00 junk")
    finder = TranscriptFinder()
    assert finder(tmp_path / "a.wav", "a", 16000) is None
    assert name in finder.problems[0]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("text", "\n", "no transcripts"),
        ("text", "a yes\na no\n", "two different"),
        ("text", "yes (a)\nno (b)\nmaybe\n", "line 3"),
        ("x.ctm", "a 1 0 0.2 yes\na 1 nan 0.2 no\n", "line 2"),
        ("x.mlf", '#!MLF!#\n"a.lab"\n9 1 yes\n.\n', "line 3"),
        ("x.mlf", '#!MLF!#\n"a.lab"\nyes\n', "full stop"),
    ],
)
def test_a_faulty_table_is_refused(tmp_path, name, text, message):
    write_files(tmp_path, {name: text})
    with pytest.raises(SepcliError, match=message):
        TranscriptFinder(tmp_path / name)


PIECES = [
    "#!MLF!#\n",
    '"*/a.lab"\n',
    ".\n",
    "\n",
    "a",
    "0",
    "7",
    "0 9",
    "-1",
    "inf",
    "²",
    "///",
    "(a)",
    "b+c",
    "sil",
    "#\n",
    "0 9000000",
    "0.5\t1.5\t",
    "1e999",
    "b[2]",
    "\\377",
    "\\",
    "a 1 * * <ALT>\n",
    "a B 0 1",
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES)), st.sampled_from([".lab", ".ctm", ".phn", ".txt", ".TextGrid"]))
def test_any_text_is_read_or_refused(tmp_path_factory, pieces, suffix):
    path = tmp_path_factory.mktemp("fuzz") / f"a{suffix}"
    path.write_text(" ".join(pieces), encoding="utf-8")
    for source in (None, path):
        with suppress(SepcliError):
            transcripts = TranscriptFinder(source)(path.with_suffix(".wav"), "a", 16000) or Transcript()
            assert "sil" not in transcripts.words
            assert all(
                0 <= span.start <= span.end for span in transcripts.word_spans + transcripts.phone_spans
            )

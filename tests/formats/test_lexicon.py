import pytest

from sepcli.errors import SepcliError
from sepcli.formats.lexicon import read_lexicon


@pytest.mark.parametrize(
    "text",
    [
        "A    AH\nA(2) EY\nGO   G OW\n<s> SIL\n",
        ";;; CMUdict\r\nA  AH0\r\nA(1)  EY1\r\nA(2)  EY2\r\n\r\ngo G OW1 # verb\r\n",
        "!SIL 1.0 sil\na\t1.0\tah_S\na\t0.25\tey_S\ngo 1 g_B ow_E\n",
        "A [A] ah sp\nA [A] ey sp\nGO [] g ow sp\nSENT-END [] sil\n",
    ],
    ids=["sphinx", "cmudict", "kaldi", "htk"],
)
def test_forms(tmp_path, text):
    (tmp_path / "dict").write_text(text, newline="")
    assert read_lexicon(tmp_path / "dict") == {"a": (("ah",), ("ey",)), "go": (("g", "ow"),)}


@pytest.mark.parametrize(("text", "message"), [("a ah\ngo\n", "line 2: 'go'"), ("", "no pronunciations")])
def test_faults_are_named(tmp_path, text, message):
    (tmp_path / "dict").write_text(text)
    with pytest.raises(SepcliError, match=message):
        read_lexicon(tmp_path / "dict")


def test_an_abbreviation_serves_only_a_word_without_its_own_entry(tmp_path):
    (tmp_path / "dict").write_text("in IH0 N\nin. IH1 N\nin.(2) IH1 N CH\nmr. M IH1 S T ER0\n")
    assert read_lexicon(tmp_path / "dict") == {"in": (("ih", "n"),), "mr": (("m", "ih", "s", "t", "er"),)}


def test_htk_escapes(tmp_path):
    (tmp_path / "dict").write_text("\\'EM  ah m sp\n\\303\\251 [1] 0.5 ey sp\n")
    assert read_lexicon(tmp_path / "dict") == {"'em": (("ah", "m"),), "é": (("ey",),)}


def test_the_default_is_cmudict():
    pytest.importorskip("pocketsphinx")
    assert read_lexicon()["white"][0] == ("w", "ay", "t")

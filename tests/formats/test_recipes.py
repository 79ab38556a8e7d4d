import pytest

from sepcli.errors import SepcliError
from sepcli.formats.recipes import Mixture, Source, format_recipe, read_recipe, read_speaker_pairs


def test_a_recipe_reads_back_unchanged(tmp_path):
    sources = (Source("a.wav", 0.1 + 0.2, "=ann", "F", "bin blue"), Source("b c.wav", 2.0, "007", "M"))
    mixtures = [
        Mixture("x", sources, Source("n.wav", 0.5), -3.0, {"Room": "small"}),
        Mixture("y", (*sources, Source("c.wav", 1.0)), None, None, {"Room": ""}),
    ]
    (tmp_path / "r.csv").write_text(format_recipe(mixtures))
    assert read_recipe(tmp_path / "r.csv") == mixtures


def test_gains_may_be_left_out_and_sexes_are_spelt_one_way(tmp_path):
    (tmp_path / "r.csv").write_text("Mixture ID;source_1_path;source_2_path;speaker_1_sex\nx;a;b;female\n")
    assert read_recipe(tmp_path / "r.csv") == [Mixture("x", (Source("a", sex="F"), Source("b")))]


def test_speaker_pairs_ignore_other_columns(tmp_path):
    (tmp_path / "r.csv").write_text("mixture_ID,source_1_gain,speaker_2_ID,speaker_1_ID\nx,loud,1088.0,007\n")
    assert read_speaker_pairs(tmp_path / "r.csv") == {"x": ("007", "1088")}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("", "no mixtures"),
        ("x,a,b\nx,a,b", "line 3.*twice"),
        ("x,a,", "source_2_path"),
        ("x,a,b,1,", "source_2_gain"),
    ],
)
def test_refusals(tmp_path, rows, cause):
    (tmp_path / "r.csv").write_text(
        "mixture_ID,source_1_path,source_2_path,source_1_gain,source_2_gain\n" + rows
    )
    with pytest.raises(SepcliError, match=cause):
        read_recipe(tmp_path / "r.csv")

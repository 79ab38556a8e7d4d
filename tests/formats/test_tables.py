from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sepcli.errors import SepcliError
from sepcli.formats.tables import format_table, read_table

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "t.csv"

    def read(text):
        path.write_bytes(text.encode())
        return read_table(path, ["the_id", "gain"]).rows

    return read


@pytest.mark.parametrize(
    "text",
    [
        "the_id,gain\na b,1.5\n",
        "\ufeffsep=;\r\nThe ID;GAIN;;\r\n;;;\r\na b;1,5;;\r\n",
        "My gains, by id\n\nthe_id\tgain\na b \t 15e-1\n\n",
        '"the_id", "gain"\r"a b", "1,5"',
        "the_id|gain\na b|1.5\nthe_id|gain\n",
    ],
)
def test_tables_as_people_save_them(read, text):
    assert [(row.get_text("the_id"), row.get_number("gain")) for row in read(text)] == [("a b", 1.5)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("the_id,level\n", "no column gain"),
        ("the_id,gain,Gain\n", "two columns"),
        ("the_id,gain\na,1,5\n", "line 2: more cells"),
        ('the_id,gain\na,"1,234"\n', "ambiguous"),
        ("the_id;gain\na;1.025.879\n", "line 2: gain"),
        ("the_id,gain\na,nan\n", "not a plain number"),
        ("the_id,gain\na,1e999\n", "not a plain number"),
        ("the_id,gain\na\n", "gain is empty"),
        ('the_id,gain\n"a,1\nb,2\n', "never closed"),
    ],
)
def test_refusals_name_the_cause(read, text, cause):
    with pytest.raises(SepcliError, match=cause):
        [row.get_number("gain") for row in read(text)]


def test_formulas_are_written_as_text_and_numbers_as_numbers():
    assert format_table([{"a": "=1+1", "b": -3.5}, {"a": "-3", "c": "@x"}]) == "a,b,c\n'=1+1,-3.5,\n-3,,'@x\n"


@quick
@given(st.text("a1'=+-@ \t\r\n\",;é", max_size=8))
def test_text_reads_back_unchanged(read, text):
    (row,) = read(format_table([{"the_id": text, "gain": 1, "last": text}]))
    assert (row.get("the_id"), row.get("last")) == (text, text)


@quick
@given(st.text('a1.,;"\r\n -e', max_size=40))
def test_any_body_is_read_or_refused(read, body):
    with suppress(SepcliError):
        assert all(abs(row.get_number("gain")) < float("inf") for row in read("the_id,gain\n" + body))

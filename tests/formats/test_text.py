import pytest

from sepcli.errors import SepcliError
from sepcli.formats.text import read_lines


def test_line_ends_and_a_byte_order_mark(tmp_path):
    path = tmp_path / "a.txt"
    path.write_bytes("\ufeffé\r\nb\rc\n\nd\u2028e\n".encode())
    assert read_lines(path) == ["é", "b", "c", "", "d\u2028e"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"a\n\xe9", "line 2: not UTF-8"),
        ("a".encode("utf-16-le"), "UTF-8"),
        (b"a" * 11, "larger"),
        (None, "No such"),
    ],
)
def test_refusals_name_the_file_and_the_cause(tmp_path, data, cause):
    path = tmp_path / "a.txt"
    if data:
        path.write_bytes(data)
    with pytest.raises(SepcliError, match=f"a.txt.*{cause}"):
        read_lines(path, limit=10)

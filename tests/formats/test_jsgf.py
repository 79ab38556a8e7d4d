import math
import re
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sepcli.errors import SepcliError
from sepcli.formats.jsgf import parse_grammar, read_grammar


def score(grammar, words):
    places = {0: 0.0}
    for word in words:
        steps = [
            (places[a.source] + a.log_probability, a.target)
            for a in grammar.arcs
            if a.word == word and a.source in places
        ]
        places = {target: value for value, target in sorted(steps)}
    return max(
        (value + grammar.finals[p] for p, value in places.items() if p in grammar.finals), default=None
    )


def test_the_whole_syntax(tmp_path):
    text = r"""#JSGF V1.0 UTF-8 en;
    /** A comment; <with> marks. */
    grammar com.example.trip;
    public <go> = [Please] go {a tag \} with; marks} <trip.place>+;  // to the end of the line
    public <halt> = stop <NULL> | <VOID> never;
    <place> = /3f/ "New York" | / 1.0 / (café) | /0/ nowhere;
    """
    (tmp_path / "g.jsgf").write_text("\ufeff" + text, encoding="utf-8", newline="\r\n")
    grammar = read_grammar(tmp_path / "g.jsgf")
    assert grammar.words == {"please", "go", "new", "york", "café", "stop"}
    assert score(grammar, ["please", "go", "new", "york", "café"]) == pytest.approx(
        math.log(0.5 * 0.75 * 0.25)
    )
    assert score(grammar, ["stop"]) is not None
    assert score(grammar, ["go"]) is None


def test_alternatives_share_their_places():
    grammar = parse_grammar("public <s> = <x> <x>; <x> = a | b | c;")
    assert {(arc.source, arc.target) for arc in grammar.arcs} == {(0, 2), (2, 1)}


DOUBLING = (
    "public <r0> = <r1>;" + "".join(f"<r{n}> = <r{n + 1}> <r{n + 1}>;" for n in range(1, 40)) + "<r40> = a;"
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<a> = x;", "no public rule"),
        ("public <a> = x\n<b> = y;", "line 2: expected ';'"),
        ("public <a> = x | ;", "expected a word"),
        ("public <a> = x; /* open", "never closed"),
        ("public <a> = <b>;", "<b> is used but not defined"),
        ("public <a> = x; <a> = y;", "already defined"),
        ("public <a> = x <b>; <b> = [<a>];", "<a> is recursive"),
        ("public <a> = /1/ x | y;", "every alternative"),
        ("public <a> = /-1/ x | /1/ y;", "weight"),
        ("public <a> = <VOID> x;", "no sentence"),
        ("import <other.*>; public <a> = x;", "imports"),
        pytest.param("public <a> = " + "(" * 5000, "nested", id="brackets"),
        pytest.param("public " + "".join(f"<r{n}> = <r{n + 1}>;" for n in range(5000)), "nested", id="rules"),
        pytest.param(DOUBLING, "too large", id="doubling"),
        pytest.param("public <a> = " + "[x] " * 5000 + ";", "too large", id="optionals"),
    ],
)
def test_refusals_name_the_file_and_the_cause(tmp_path, text, message):
    (tmp_path / "g.jsgf").write_text(text)
    with pytest.raises(SepcliError, match=rf"g\.jsgf.*{message}"):
        read_grammar(tmp_path / "g.jsgf")


def combined(parts):
    """Pairs of JSGF and the regular expression that means the same."""
    forms = [
        ("({} {})", "({}{})"),
        ("({} | {})", "({}|{})"),
        ("[{}]", "({})?"),
        ("({})*", "({})*"),
        ("({})+", "({})+"),
    ]
    return st.builds(
        lambda form, a, b: tuple(f.format(x, y) for f, x, y in zip(form, a, b, strict=True)),
        st.sampled_from(forms),
        parts,
        parts,
    )


@settings(max_examples=200)
@given(
    st.recursive(
        st.sampled_from([("a", "a"), ("b", "b"), ("<NULL>", ""), ("<VOID>", "(?!)")]), combined, max_leaves=8
    )
)
def test_sentences_are_those_of_the_regular_expression(pair):
    grammar = parse_grammar(f"public <s> = {pair[0]} | c;")
    for words in (words for length in range(5) for words in product("ab", repeat=length)):
        assert (score(grammar, words) is not None) == bool(re.fullmatch(pair[1], "".join(words)))


@settings(max_examples=200)
@given(
    st.lists(
        st.sampled_from([*'ab;=|*+()[]<>{}/"\\ \n1', "<s>", "public <t> =", "/2/", "/*", "*/"]), max_size=12
    )
)
def test_any_text_is_parsed_or_refused(pieces):
    try:
        grammar = parse_grammar("public <s> = " + "".join(pieces) + ";")
    except SepcliError as error:
        assert "\n" not in str(error)
    else:
        assert grammar.finals and all(arc.word and arc.log_probability <= 0 for arc in grammar.arcs)

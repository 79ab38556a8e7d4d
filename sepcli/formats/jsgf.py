"""Grammars in the JSpeech Grammar Format (W3C Note, 5 June 2000), without imports or recursion."""

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sepcli.errors import SepcliError
from sepcli.formats import spelling
from sepcli.formats.text import read_lines
from sepcli.models.grammar import Arc, Grammar

MAX_CHARACTERS = 1_000_000
MAX_DEPTH = 100
"""Of brackets, operators and rules within each other."""
MAX_STEPS = 200_000
"""Words, brackets and references, once every rule is written out where it is used."""

_TOKEN = re.compile(
    r"""(?P<skip> \s+ | //[^\n]* | /\*.*?\*/ | \{(?:\\.|[^\\}])*+\} )  # tags mean nothing to a search
      | /(?P<weight> [^/*\n]+ )/
      | <(?P<rule> [^<>\s]+ )>
      | "(?P<quoted> (?:\\.|[^\\"])*+ )"
      | (?P<mark> [;=|*+()\[\]] )
      | (?P<word> [^\s;=|*+()\[\]<>{}/"]+ )""",
    re.VERBOSE | re.DOTALL,
)


def read_grammar(path: Path) -> Grammar:
    """The sentences of all the file's public rules."""
    text = "\n".join(read_lines(path))
    try:
        return parse_grammar(text)
    except SepcliError as error:
        raise SepcliError(f"{path}: {error}") from None


def parse_grammar(text: str) -> Grammar:
    """The sentences of all the public rules in JSGF `text`."""
    if len(text) > MAX_CHARACTERS:
        raise SepcliError(f"a grammar may have at most {MAX_CHARACTERS:,} characters")
    parser = _Parser(text)
    return _Compiler(parser.rules, parser.name).compile(parser.public)


class _Token(NamedTuple):
    kind: str
    text: str
    line: int


@dataclass(frozen=True)
class _Expansion:
    """`kind` is word, rule, sequence, choice (with `weights` that sum to one), optional or repeat."""

    kind: str
    parts: tuple[_Expansion, ...] = ()
    text: str = ""
    weights: tuple[float, ...] = ()


def _tokenize(text: str) -> Iterator[_Token]:
    position, line = 0, 1
    while position < len(text):
        match = _TOKEN.match(text, position)
        if not match:
            raise SepcliError(f"line {line}: {text[position]!r} is unexpected or is never closed")
        kind = str(match.lastgroup)
        if kind != "skip":
            yield _Token(match[kind] if kind == "mark" else kind, match[kind], line)
        position, line = match.end(), line + match[0].count("\n")
    yield _Token("end", "", line)


class _Parser:
    """Recursive descent from text to `rules`."""

    def __init__(self, text: str) -> None:
        self._tokens = _tokenize(text)
        self._next = next(self._tokens)
        self.name = ""
        self.rules: dict[str, _Expansion] = {}
        self.public: list[str] = []
        while self._next.kind != "end":
            self._parse_statement()
            self._expect_token(";", "';'")
        if not self.public:
            raise SepcliError("has no public rule; write 'public' before the rule for a whole sentence")

    def _create_error(self, cause: str) -> SepcliError:
        return SepcliError(f"line {self._next.line}: {cause}")

    def _accept_token(self, *kinds: str) -> _Token | None:
        if self._next.kind not in kinds:
            return None
        token, self._next = self._next, next(self._tokens)
        return token

    def _expect_token(self, kind: str, expected: str) -> _Token:
        if token := self._accept_token(kind):
            return token
        actual = repr(self._next.text[:40]) if self._next.kind != "end" else "the end of the file"
        raise self._create_error(f"expected {expected}, not {actual}")

    def _parse_statement(self) -> None:
        keyword = self._next.text.lower() if self._next.kind == "word" else ""
        if keyword == "import":
            raise self._create_error("imports are not supported; copy the imported rules into this file")
        if keyword in ("#jsgf", "grammar", "public"):
            self._accept_token("word")
        if keyword == "#jsgf":
            while self._accept_token("word"):
                pass
        elif keyword == "grammar":
            self.name = self._expect_token("word", "the grammar's name").text
        else:
            name = self._expect_token("rule", "a JSGF rule such as 'public <answer> = yes | no;'").text
            if name in self.rules or name in ("NULL", "VOID"):
                raise self._create_error(f"<{name}> is already defined")
            self._expect_token("=", "'='")
            self.rules[name] = self._parse_choice(0)
            self.public += [name] if keyword == "public" else []

    def _parse_choice(self, depth: int) -> _Expansion:
        if depth > MAX_DEPTH:
            raise self._create_error(f"brackets are nested more than {MAX_DEPTH} deep")
        weights: list[float] = []
        parts: list[_Expansion] = []
        while not parts or self._accept_token("|"):
            if token := self._accept_token("weight"):
                weights.append(self._parse_weight(token.text))
            parts.append(self._parse_sequence(depth))
        if weights and (len(weights) != len(parts) or not any(weights)):
            raise self._create_error("give a weight to every alternative or to none, and make one above zero")
        weights = weights or [1.0] * len(parts)
        total = sum(weights)
        probabilities = tuple(weight / total for weight in weights)
        return _Expansion("choice", tuple(parts), weights=probabilities) if len(parts) > 1 else parts[0]

    def _parse_weight(self, text: str) -> float:
        try:
            if 0 <= (weight := float(text.strip().rstrip("fF"))) < 1e300:
                return weight
        except ValueError:
            pass
        raise self._create_error(f"the weight /{text[:40]}/ is not a number of zero or more, such as /0.5/")

    def _parse_sequence(self, depth: int) -> _Expansion:
        parts = [self._parse_item(depth)]
        while self._next.kind in ("word", "quoted", "rule", "(", "["):
            parts.append(self._parse_item(depth))
        return _Expansion("sequence", tuple(parts)) if len(parts) > 1 else parts[0]

    def _parse_item(self, depth: int) -> _Expansion:
        if self._accept_token("("):
            item = self._parse_choice(depth + 1)
            self._expect_token(")", "')'")
        elif self._accept_token("["):
            item = _Expansion("optional", (self._parse_choice(depth + 1),))
            self._expect_token("]", "']'")
        elif token := self._accept_token("rule"):
            item = _Expansion("rule", text=token.text)
        else:
            token = self._accept_token("quoted") or self._expect_token(
                "word", "a word, a <rule> or a bracket"
            )
            words = [
                _Expansion("word", text=word)
                for word in spelling.split_words(re.sub(r"\\(.)", r"\1", token.text))
            ]
            item = words[0] if len(words) == 1 else _Expansion("sequence", tuple(words))
        if operator := self._accept_token("*", "+"):
            item = _Expansion("repeat", (item,))
            return _Expansion("optional", (item,)) if operator.kind == "*" else item
        return item


class _Compiler:
    """Expands the rules to an automaton with epsilon arcs, and then removes those."""

    def __init__(self, rules: dict[str, _Expansion], name: str) -> None:
        self._rules = {"NULL": _Expansion("sequence"), "VOID": _Expansion("choice"), **rules}
        self._own_names = ("", name, name.rpartition(".")[2])
        self._arcs: defaultdict[int, list[Arc]] = defaultdict(list)
        self._rule_stack: list[str] = []
        self._state_count = 2  # 0 starts a sentence and 1 ends it
        self._step_count = 0

    def compile(self, public: list[str]) -> Grammar:
        for name in public:
            self._add_paths(_Expansion("rule", text=name), 0, 1, -math.log(len(public)), 0)
        self._step_count = 0
        return _remove_dead_states(*self._remove_epsilon_arcs())

    def _count_step(self) -> None:
        self._step_count += 1
        if self._step_count > MAX_STEPS:
            raise SepcliError(f"is too large: written out in full it has over {MAX_STEPS:,} parts")

    def _add_state(self) -> int:
        self._state_count += 1
        return self._state_count - 1

    def _add_paths(self, item: _Expansion, source: int, target: int, score: float, depth: int) -> None:
        """Add paths for `item` that never enter `source` nor leave `target`, which others share."""
        self._count_step()
        if depth > MAX_DEPTH:
            raise SepcliError(f"rules and brackets are nested more than {MAX_DEPTH} deep")
        if item.kind == "rule":
            rule = self._push_rule(item.text)
            self._add_paths(rule, source, target, score, depth + 1)
            self._rule_stack.pop()
        elif item.kind == "choice":
            for part, weight in zip(item.parts, item.weights, strict=True):
                if weight > 0:
                    self._add_paths(part, source, target, score + math.log(weight), depth + 1)
        elif item.kind == "optional":
            self._arcs[source].append(Arc(source, target, "", score))
            self._add_paths(item.parts[0], source, target, score, depth + 1)
        elif item.kind == "repeat":
            before, after = self._add_state(), self._add_state()
            self._arcs[source].append(Arc(source, before, "", score))
            self._arcs[after] += [Arc(after, before, ""), Arc(after, target, "")]
            self._add_paths(item.parts[0], before, after, 0.0, depth + 1)
        elif item.parts:
            states = [source, *(self._add_state() for _ in item.parts[1:]), target]
            for index, part in enumerate(item.parts):
                self._add_paths(part, states[index], states[index + 1], 0.0 if index else score, depth + 1)
        else:
            self._arcs[source].append(Arc(source, target, item.text, score))

    def _push_rule(self, reference: str) -> _Expansion:
        grammar, _, name = reference.rpartition(".")
        name = name if grammar in self._own_names and reference not in self._rules else reference
        if name not in self._rules:
            raise SepcliError(f"the rule <{reference}> is used but not defined")
        if name in self._rule_stack:
            raise SepcliError(f"the rule <{name}> is recursive; write repetition with * or +")
        self._rule_stack.append(name)
        return self._rules[name]

    def _remove_epsilon_arcs(self) -> tuple[list[Arc], dict[int, float]]:
        """Each state takes the words of those that it reaches by epsilon arcs, along the most probable path."""
        arcs, finals = [], {}
        for state in sorted({0} | {arc.target for row in self._arcs.values() for arc in row if arc.word}):
            queue, seen = [(0.0, state)], set()
            while queue:
                cost, reached = heapq.heappop(queue)
                if reached in seen:
                    continue
                seen.add(reached)
                if reached == 1:
                    finals[state] = -cost
                for arc in self._arcs.get(reached, ()):
                    self._count_step()
                    if arc.word:
                        arcs.append(Arc(state, arc.target, arc.word, arc.log_probability - cost))
                    else:
                        heapq.heappush(queue, (cost - arc.log_probability, arc.target))
        return arcs, finals


def _find_reachable_states(starts: set[int], links: Iterator[tuple[int, int]]) -> set[int]:
    successors = defaultdict(list)
    for source, target in links:
        successors[source].append(target)
    reachable, stack = set(starts), list(starts)
    while stack:
        new = set(successors[stack.pop()]) - reachable
        reachable |= new
        stack += new
    return reachable


def _remove_dead_states(arcs: list[Arc], finals: dict[int, float]) -> Grammar:
    """The grammar without the dead ends that <VOID> leaves, and with its states numbered from 0."""
    live_states = _find_reachable_states({0}, ((arc.source, arc.target) for arc in arcs))
    live_states &= _find_reachable_states(set(finals), ((arc.target, arc.source) for arc in arcs))
    number = {state: index for index, state in enumerate(sorted(live_states))}
    live_arcs = tuple(
        arc._replace(source=number[arc.source], target=number[arc.target])
        for arc in arcs
        if arc.source in live_states and arc.target in live_states
    )
    if not live_arcs:
        raise SepcliError("allows no sentence with a word in it")
    return Grammar(
        live_arcs, {number[state]: score for state, score in finals.items() if state in live_states}
    )

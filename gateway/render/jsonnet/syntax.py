"""Finds the imports and the strings in Jsonnet code, without parsing or evaluating it."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from gateway.runtime.budget import Budget

# A token that is never closed runs to the end of the code, so that reading takes linear time.
_TOKEN = re.compile(
    r"""(?P<comment> (?://|\#) [^\n]*+ | /\* .*? (?:\*/|\Z) )
      | (?P<quoted> " (?:[^"\\]++|\\.)*+ "? | ' (?:[^'\\]++|\\.)*+ '? )
      | (?P<verbatim> @" (?:[^"]++|"")*+ "? | @' (?:[^']++|'')*+ '? )
      | (?P<block> \|\|\| -? [ \t\r]*+ \n [\r\n]*+
            (?P<lines> (?P<indent>[ \t]++) [^\n]*+ (?: \n [\r\n]*+ (?P=indent) [^\n]*+ )*+ )
            (?: \s*+ \|\|\| )? )
      | (?P<word> [A-Za-z_]\w*+ | [0-9]++ )
      | (?P<symbol> :++ | == | \S )""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})++|\\.", re.DOTALL)
_ESCAPED = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
_IMPORT_KEYWORDS = ("import", "importstr", "importbin")
_BINDS_A_NAME = (":", "::", ":::", "=")


class Import(NamedTuple):
    path: str  # as written
    is_code: bool  # and so may have imports of its own


class Texts(NamedTuple):
    named: list[dict[str, str]]  # each string that is the value of a field, a local or an argument, under that name
    others: list[str]  # the other strings, and the identifiers and numbers


class _Token(NamedTuple):
    kind: str  # string, word or symbol
    text: str


def imports_in(code: bytes, name: str, budget: Budget) -> list[Import]:
    """List all that the code can import. Jsonnet allows only a string literal as the path."""
    if b"import" not in code:  # as in most files of a generated library
        return []
    imports = []
    previous = _Token("symbol", "")
    for token in _tokens(code, budget):
        if token.kind == "string" and previous.kind == "word" and previous.text in _IMPORT_KEYWORDS:
            imports.append(Import(token.text, is_code=previous.text == "import"))
        previous = token
    return list(dict.fromkeys(imports))


def texts_in(code: bytes, budget: Budget) -> Texts:
    texts = Texts([], [])
    name = operator = _Token("symbol", "")
    for token in _tokens(code, budget):
        is_bound = operator.kind == "symbol" and operator.text in _BINDS_A_NAME
        if token.kind == "string" and is_bound:
            texts.named.append({name.text: token.text})
        elif token.kind != "symbol":
            texts.others.append(token.text)
        name, operator = operator, token
    return texts


def _tokens(code: bytes, budget: Budget) -> Iterator[_Token]:
    for found in _TOKEN.finditer(code.decode(errors="replace")):
        budget.check_time()
        text = found[0]
        match found.lastgroup:
            case "quoted":
                yield _Token("string", _ESCAPE.sub(_unescaped, text[1:-1]))
            case "verbatim":
                quote = text[1]
                yield _Token("string", text[2:-1].replace(quote * 2, quote))
            case "block":
                lines = (line.removeprefix(found["indent"]) for line in found["lines"].split("\n"))
                yield _Token("string", "\n".join(lines))
            case "word" | "symbol" as kind:
                yield _Token(kind, text)


def _unescaped(escape: re.Match[str]) -> str:
    if len(escape[0]) == 2:
        return _ESCAPED.get(escape[0][1], escape[0][1])
    characters: str = json.loads(f'"{escape[0]}"')  # This joins the halves of a surrogate pair.
    return characters.encode(errors="replace").decode()

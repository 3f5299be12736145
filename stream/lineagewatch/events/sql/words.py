"""Splits SQL into statements of words, with sqlglot's tokenizer.

Its parser is not used. The tokenizer also takes the Delta and Iceberg statements that the parser refuses, needs time
in proportion to the text, and logs nothing, whereas the parser logs what it cannot read, identities included.
"""

from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from sqlglot import Dialect

# This bounds the time too: the densest text of this length is read in under a second.
MAX_SQL_LENGTH = 65_536

# A table's name in lower case, split at its dots.
TableName = tuple[str, ...]

_DIALECT_ALIASES = {"postgresql": "postgres", "mssql": "tsql", "sqlserver": "tsql", "glue": "spark"}
# Between them, these take every common way to quote.
_USUAL_DIALECTS = ("postgres", "databricks")


class Word(NamedTuple):
    keyword: str  # the text in upper case, or "" if it was quoted
    text: str
    depth: int  # how many parentheses are around it


def split_statements(query: str, dialect: str, unfinished: bool = False) -> list[list[Word]]:
    """Return the words of each statement, or nothing if the SQL cannot be read. Longer SQL is read up to the limit."""
    from sqlglot.errors import TokenError  # Importing sqlglot is slow, and most commands need none of it.

    cut = unfinished or len(query) > MAX_SQL_LENGTH
    if dialect:
        names = [_DIALECT_ALIASES.get(dialect, dialect), *_USUAL_DIALECTS]
    else:
        names = sorted(_USUAL_DIALECTS, reverse="`" not in query)
    for known in filter(None, map(_dialect, names)):
        tokenizer = known.tokenizer()
        try:
            tokenizer.tokenize(query[:MAX_SQL_LENGTH])
        except TokenError:
            if not cut:
                continue
        statements: list[list[Word]] = [[]]
        depth = 0
        for token in tokenizer.tokens:
            kind = token.token_type.name
            if kind == "IDENTIFIER" or kind.endswith("STRING"):
                statements[-1].append(Word("", token.text, depth))
            elif kind == "SEMICOLON":
                statements.append([])
            else:
                depth -= kind == "R_PAREN"
                # One token may be several words, as FOR VERSION is.
                statements[-1] += [Word(text.upper(), text, depth) for text in token.text.split()]
                depth += kind == "L_PAREN"
        if cut or depth == 0:
            return [words for words in statements if words]
    return []


def name_at(words: list[Word], start: int) -> tuple[TableName, int]:
    """Read the dotted name that begins at `start`. Return it, and the place of the word after it."""
    text, place = "", start
    while place < len(words) and _is_name(words[place]):
        text += words[place].text
        place += 1
        joint = place
        # BigQuery's projects have hyphens, and SQL Server leaves out a schema as `db..table`.
        while place < len(words) and words[place].keyword in (".", "-"):
            text += words[place].text
            place += 1
        if place == joint:
            break
    return name_parts(text), place


def name_parts(name: str) -> TableName:
    """Split the name of a table, or its path, into its parts."""
    return tuple(filter(None, name.lower().replace("/", ".").split(".")))


def _is_name(word: Word) -> bool:
    return not word.keyword or word.keyword[0].isalnum() or word.keyword[0] == "_"


@lru_cache(maxsize=64)
def _dialect(name: str) -> "Dialect | None":
    from sqlglot import Dialect, Dialects

    return Dialect.get_or_raise(name) if name in {known.value for known in Dialects} else None

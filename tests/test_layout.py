"""The source stays easy to find one's way in."""

import ast
from collections import Counter

from tests.support.programs import ROOT

SOURCES = [path for folder in ("stream", "producers") for path in (ROOT / folder).glob("lineagewatch*/**/*.py")]


def type_names(path):
    for node in ast.parse(path.read_text()).body:
        if isinstance(node, ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Assign) and "TypeVar(" not in ast.unparse(node.value):
            yield from (target.id for target in node.targets if isinstance(target, ast.Name))


def test_no_public_type_name_is_defined_twice():
    names = Counter(name for path in SOURCES for name in type_names(path) if name[0].isupper() and not name.isupper())
    assert [name for name, count in names.items() if count > 1] == []


def test_no_folder_is_a_heap_of_twenty_files():
    assert [folder for folder, count in Counter(path.parent for path in SOURCES).items() if count >= 20] == []

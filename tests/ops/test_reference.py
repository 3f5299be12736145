"""The generated pages of the manual are those of the present code."""

import re

import pytest
from pydantic import BaseModel

from ops import reference
from tests.support.programs import ROOT


def test_the_committed_pages_are_up_to_date():
    outdated = [file for file, text in reference.pages().items() if (reference.FOLDER / file).read_text() != text]
    assert not outdated, "run `python -m ops.reference`, and commit what it writes"


def test_each_variable_that_the_emitter_names_is_described():
    source = "".join(file.read_text() for file in (ROOT / "producers/lineagewatch_emit").rglob("*.py"))
    assert set(re.findall(r"LINEAGEWATCH_\w+", source)) <= reference.VARIABLES.keys()


class Half(BaseModel):
    #: Has a description.
    first: str = ""
    second: str = ""


def test_a_key_without_a_description_is_refused():
    with pytest.raises(ValueError, match=r"Half\.second has no description"):
        list(reference._keys(Half, {}, set()))

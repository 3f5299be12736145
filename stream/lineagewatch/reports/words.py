"""The fixed words of reports in each language. They are written in English, and looked up in LANGUAGE.yaml."""

from enum import StrEnum
from functools import cache
from importlib.resources import files

import yaml


class Language(StrEnum):
    EN = "en"
    DE = "de"


@cache
def translations(language: Language) -> dict[str, str]:
    if language is Language.EN:
        return {}
    return dict(yaml.load(files(__package__).joinpath(f"{language}.yaml").read_bytes(), yaml.BaseLoader))


class Words:
    def __init__(self, language: Language = Language.EN) -> None:
        self.language = language

    def __call__(self, english: str, /, **values: object) -> str:
        """Never pass a user's text as `english`: it belongs in `values`."""
        text = translations(self.language).get(english, english)
        return text.format(**values) if values else text

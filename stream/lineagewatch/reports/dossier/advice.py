"""The engine's advice, in the dossier's language."""

from lineagewatch.reports.words import Words
from lineagewatch.rules.erasure.explain.sentences import SENTENCES, in_words
from lineagewatch.rules.erasure.model import ErasureReport


def worded(advice: str | None, erasure: ErasureReport, say: Words) -> str | None:
    """Translate a step's `advice` or a verdict's `settled_by`.

    It stays English in a snapshot of format 1, which has no wording, or if a later release brought its sentences.
    """
    wording = erasure.wordings.get(advice or "")
    return in_words(wording, say) if wording and SENTENCES.keys() >= set(wording.sentences) else advice

"""Why a run ended early. A FAIL event carries the class's name, and no text here quotes a row."""

from collections.abc import Iterator
from contextlib import contextmanager


class PipelineError(ValueError):
    """The pipeline cannot run as it is described."""


class SchemaDrift(PipelineError):
    """The source is not what the descriptor pins."""


class UnknownTag(PipelineError):
    """A tag is not in the vocabulary."""


class PublishBlocked(PipelineError):
    """An expectation failed, and the descriptor says `block_publish`."""


@contextmanager
def touching_rows(doing: str) -> Iterator[None]:
    """Keep only the kind of an error, since DuckDB quotes values and the paths of partitions."""
    try:
        yield
    except PipelineError:
        raise
    except OSError as error:
        raise PipelineError(f"{doing} failed: {error.strerror}") from None
    except Exception as error:
        raise PipelineError(
            f"{doing} raised {type(error).__name__}, whose text is withheld since it may quote personal data"
        ) from None

"""What a policy's imports say that will not do what their authors meant."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

from lineagewatch.common.text import counted
from lineagewatch.events.names import split_name
from lineagewatch.events.tags import says_personal
from lineagewatch.policy.imports.vocabulary import read_vocabulary, refused_in_policy
from lineagewatch.policy.load import KeyPath, PolicyError
from lineagewatch.policy.model import Policy
from lineagewatch.policy.patterns import PolicyIndex
from lineagewatch.rules.profiles import own_tags
from lineagewatch.rules.purpose.stated import valid_basis
from lineagewatch.state.aliases import Aliases

_IMPORTS: KeyPath = ("imports",)
_MOST_OF_A_FILE = 50


def unenforced_vocabulary(policy: Policy, folder: Path) -> Iterator[tuple[KeyPath, str]]:
    """Yield what the vocabulary would refuse, in a policy that loads without reading it."""
    if policy.vocabulary and not policy.declared.vocabulary.file:
        try:
            yield from refused_in_policy(policy, read_vocabulary(folder, policy.vocabulary))
        except PolicyError as error:
            yield ("vocabulary",), str(error)


def doubtful_imports(policy: Policy) -> Iterator[tuple[KeyPath, str]]:
    """Yield the files that declare nothing, invalid legal bases, and personal data that the policy denies."""
    declared, index = policy.declared, PolicyIndex(policy)
    speaking = {dataset.file for dataset in declared.datasets} | {job.file for job in declared.jobs}
    yield from ((_IMPORTS, f"{file} declares no dataset and no job") for file in declared.files if file not in speaking)
    bases = {(job.file, job.legal_basis): job.name for job in reversed(declared.jobs)}
    for (file, basis), job in bases.items():
        if basis and not valid_basis(basis):
            yield _IMPORTS, f"{file}: {job}: {basis!r} is no legal basis of Art. 6(1)"
    for dataset in declared.datasets:
        own = own_tags(index.dataset([dataset.name])) if says_personal(dataset.tags) else ()
        if own and not says_personal((*own, *index.declared.tags([dataset.name], own))):
            yield _IMPORTS, f"{dataset.file} says that {dataset.name} is personal, and the policy overrules that"


def unmatched_imports(policy: Policy, known: Mapping[str, object]) -> Iterator[tuple[KeyPath, str]]:
    """Yield the declared datasets that have none of the `known` names, each with a namesake in another store."""
    asserted_name = Aliases({}, policy.aliases).asserted_name
    namesakes = {split_name(name)[1].lower(): name for name in known}
    places = [(dataset.file, dataset.name) for dataset in policy.declared.datasets]
    places += [(job.file, read.dataset) for job in policy.declared.jobs for read in job.inputs]
    listed: Counter[str] = Counter()
    for file, name in dict.fromkeys(places):
        if asserted_name(name) not in known:
            listed[file] += 1
            if listed[file] <= _MOST_OF_A_FILE:
                namesake = namesakes.get(split_name(name)[1].lower())
                hint = f"; did you mean {namesake!r}?" if namesake else ""
                yield _IMPORTS, f"{file}: {name!r} matches no dataset seen so far{hint}"
    for file, number in listed.items():
        if number > _MOST_OF_A_FILE:
            yield _IMPORTS, f"{file}: nor do {counted(number - _MOST_OF_A_FILE, 'further dataset')}"

"""With `four_eyes` in the policy, an operator's word that something was erased needs a second person's."""

from collections.abc import Sequence

from lineagewatch.events.facts import ErasureCommand
from lineagewatch.state.graph import Graph

NEEDS_VERIFIED_NAME = (
    "the policy has `four_eyes`, and a typed name cannot show that there are two people: "
    "use a named token, or sign in through the proxy"
)


def says_erased(command: ErasureCommand) -> bool:
    """Tell whether the command could clear a copy. An opening with datasets can, just as an attestation."""
    return command.action in ("open", "attest") and bool(command.datasets)


def is_same_person(one: str, other: str) -> bool:
    return one.casefold() == other.casefold()


def is_confirmed(command: ErasureCommand, commands: Sequence[ErasureCommand]) -> bool:
    return any(
        command.time in other.confirms and other.verified and not is_same_person(other.by, command.by)
        for other in commands
    )


def counting(commands: Sequence[ErasureCommand], four_eyes: bool) -> list[ErasureCommand]:
    """Return one request's commands without those that lack a confirmation."""
    return [
        command for command in commands if not four_eyes or not says_erased(command) or is_confirmed(command, commands)
    ]


def unconfirmed(commands: Sequence[ErasureCommand], graph: Graph) -> list[ErasureCommand]:
    """Return those of one request's commands that a confirmation would make count."""
    waiting = []
    for command in commands:
        if not says_erased(command) or is_confirmed(command, commands):
            continue
        later = [other for other in commands if other.time >= command.time]
        retracted = {graph.resolve(name) for other in later if other.action == "retract" for name in other.datasets}
        stands = command.action == "open" or not retracted.issuperset(map(graph.resolve, command.datasets))
        if stands and not any(other.action == "withdraw" for other in later):
            waiting.append(command)
    return waiting

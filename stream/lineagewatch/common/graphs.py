"""Graph algorithms over names, with the edges given as a function."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def reachable(starts: Iterable[str], neighbours: Callable[[str], Iterable[str]]) -> set[str]:
    """Return everything one or more steps away, so a start is included only if something leads to it."""
    found: set[str] = set()
    stack = list(starts)
    while stack:
        for name in neighbours(stack.pop()):
            if name not in found:
                found.add(name)
                stack.append(name)
    return found


def components(starts: Iterable[Node], successors: Callable[[Node], Iterable[Node]]) -> list[list[Node]]:
    """Return Tarjan's strongly connected components, each after all those that it leads to. No recursion."""
    number: dict[Node, int] = {}
    low: dict[Node, int] = {}  # only of the nodes on the stack
    stack: list[Node] = []
    found: list[list[Node]] = []
    for start in starts:
        path = [] if start in number else [(start, iter(successors(start)))]
        while path:
            node, remaining = path[-1]
            if node not in number:
                number[node] = low[node] = len(number)
                stack.append(node)
            for other in remaining:
                if other not in number:
                    path.append((other, iter(successors(other))))
                    break
                if other in low:
                    low[node] = min(low[node], number[other])
            else:
                path.pop()
                if low[node] < number[node]:
                    low[path[-1][0]] = min(low[path[-1][0]], low[node])
                    continue
                members = []
                while node in low:
                    members.append(stack.pop())
                    del low[members[-1]]
                found.append(members)
    return found

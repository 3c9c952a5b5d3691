"""Work that is done once for all the launches that share its inputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class Memo(Generic[P, T]):
    """A function with its results remembered. It must read nothing of a launch but its arguments.

    Text and plain tuples count by their content, and everything else by its identity, since launches share
    the objects on which they agree. The arguments are kept alive, so no identity is ever used twice.
    """

    def __init__(self, function: Callable[P, T]) -> None:
        self._function = function
        self._results: dict[object, T] = {}
        self._arguments: list[object] = []

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> T:
        key = _key(arguments[0] if len(arguments) == 1 and not keywords else (arguments, *keywords.items()))
        if key not in self._results:
            self._results[key] = self._function(*arguments, **keywords)
            self._arguments.append((arguments, keywords))
        return self._results[key]

    def each(self: Memo[[Any], T], objects: Iterable[object]) -> list[T]:
        """The result for each object, with no call for those that are known."""
        known = self._results.get
        return [known(id(item)) or self(item) for item in objects]


def _key(argument: Any) -> object:
    kind = type(argument)
    return tuple(map(_key, argument)) if kind is tuple else argument if kind is str else id(argument)

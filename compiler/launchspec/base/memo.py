"""Cache a function's results across launches that share its arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class Memo(Generic[P, T]):
    """A function with a cache of its results. The result must depend on the arguments alone.

    Strings and plain tuples are compared by value and everything else by identity, since launches share
    the objects on which they agree. The arguments are kept alive, so that no `id` is reused.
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
        """Return the result for each object. This is quicker than calling the memo once for each."""
        known = self._results.get
        return [known(id(item)) or self(item) for item in objects]


def _key(argument: Any) -> object:
    kind = type(argument)
    return tuple(map(_key, argument)) if kind is tuple else argument if kind is str else id(argument)

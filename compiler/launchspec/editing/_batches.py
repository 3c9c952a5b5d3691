"""Many edits to one document of a spec. Each call reads the text once or twice, however many they are."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from launchspec.editing._splicer import Node, Splicer, child, missing_end

Steps = tuple[str | int, ...]


class Batches:
    """The text of a file, and the first line of the document in it that paths start from."""

    def __init__(self, text: str, line: int) -> None:
        self.text = text + missing_end(text)
        self._line = line

    def put_all(self, values: Mapping[Steps, Any]) -> None:
        """Set keys of mappings, whether or not they are there. No mapping may lie inside another of them."""
        if not values:
            return
        splicer, find = self._read()
        added: dict[Node, dict[str, Any]] = {}
        for path, value in values.items():
            parent = find(path[:-1])
            if node := child(parent, path[-1]):
                splicer.replace(node, value)
            else:
                added.setdefault(parent, {})[str(path[-1])] = value
        for parent, members in added.items():
            splicer.append(parent, members)
        self.text = splicer.result()

    def extend_all(self, items: Mapping[Steps, list[Any]]) -> None:
        """Add items to the ends of lists."""
        if not items:
            return
        splicer, find = self._read()
        for path, new in items.items():
            splicer.append(find(path), new)
        self.text = splicer.result()

    def remove_all(self, paths: Sequence[Steps]) -> None:
        """Take out items and pairs, by their paths before any goes. None may lie inside another."""
        if not paths:
            return
        splicer, find = self._read()
        steps: dict[Steps, list[str | int]] = {}
        for path in paths:
            steps.setdefault(path[:-1], []).append(path[-1])
        later: list[Steps] = []
        for parent, gone in steps.items():
            node = find(parent)
            # The last member takes the comma before it, and the only one leaves brackets. So it goes alone.
            last = len(node.value) - 1 if isinstance(gone[0], int) else node.value[-1][0].value
            if len(gone) > 1 and last in gone:
                later.append((*parent, last - len(gone) + 1 if isinstance(last, int) else last))
                gone.remove(last)
            for step in gone:
                splicer.remove(node, step)
        self.text = splicer.result()
        self.remove_all(later)

    def _read(self) -> tuple[Splicer, Callable[[Steps], Node]]:
        """A splicer, and a function that gives the node at a path."""
        splicer = Splicer(self.text)
        root = [root for root in splicer.documents() if root.start_mark.line < self._line][-1]

        def find(path: Steps) -> Node:
            node = root
            for step in path:
                if (node := child(node, step)) is None:
                    raise LookupError(step)
            return node

        return splicer, find

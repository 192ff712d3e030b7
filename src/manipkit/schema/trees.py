"""Observations, and descriptions of them: a leaf, or a dict of such trees."""

from collections.abc import Callable, Iterator
from typing import Any


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    return {key: map_leaves(function, part) for key, part in tree.items()} if isinstance(tree, dict) else function(tree)


def named_leaves(tree: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Nested keys are joined by `/`, and a bare leaf has the key `observation`."""
    if isinstance(tree, dict):
        for name, part in tree.items():
            yield from named_leaves(part, f"{key}/{name}" if key else name)
    else:
        yield key or "observation", tree

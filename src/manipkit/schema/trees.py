"""Walks nested observations, and the nested signals that describe them.

A *tree* is either a dict whose values are trees, or any other value, which is called a *leaf*.
"""

from collections.abc import Callable, Iterator
from typing import Any


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """Return a tree with the same keys, in which each leaf is replaced by `function(leaf)`."""
    if isinstance(tree, dict):
        return {key: map_leaves(function, subtree) for key, subtree in tree.items()}
    return function(tree)


def named_leaves(tree: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the name and the value of each leaf. A leaf's name is the keys that lead to it, joined by `/`.

    Args:
        tree: The tree to walk.
        prefix: The name of the tree itself. Without one, a tree that is a single leaf is named `observation`.
    """
    if isinstance(tree, dict):
        for key, subtree in tree.items():
            name = f"{prefix}/{key}" if prefix else key
            yield from named_leaves(subtree, name)
    else:
        yield prefix or "observation", tree

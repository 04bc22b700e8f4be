"""What the releases wrote and offered, as kept in tests/released."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .host import SOURCE

RELEASE = SOURCE / "tests/released/1.0.0"


def released_names(release: Path = RELEASE) -> dict[str, set[str]]:
    """The options, keys and metrics in names.txt, by the command or output that offered them."""
    names: dict[str, set[str]] = {}
    for line in (release / "names.txt").read_text().splitlines():
        owner, name = line.split()
        names.setdefault(owner, set()).add(name)
    return names


def key_paths(value: Any, above: str = "") -> Iterator[str]:
    """As names.txt writes them, such as steps.[].cpu."""
    if isinstance(value, dict | list):
        children = value.items() if isinstance(value, dict) else (("[]", each) for each in value)
        for key, child in children:
            yield above + key
            yield from key_paths(child, f"{above}{key}.")

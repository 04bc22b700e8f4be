"""What release 1.0.0 wrote and offered, as kept in tests/released."""

from .host import SOURCE

RELEASE = SOURCE / "tests/released/1.0.0"


def released_names() -> dict[str, set[str]]:
    """The options, keys and metrics in names.txt, by the command or output that offered them."""
    names: dict[str, set[str]] = {}
    for line in (RELEASE / "names.txt").read_text().splitlines():
        owner, name = line.split()
        names.setdefault(owner, set()).add(name)
    return names

"""Jobs that fool the rule "the peak counter, less the cache", and every kind of charged memory."""

import dataclasses

from .cases import FILE
from .sites import Site

SLOWED = Site(spank="interval=5s min_interval=5s")
"""Samples too seldom to catch a spike, even one that emulation has stretched."""


@dataclasses.dataclass(frozen=True)
class HardCase:
    script: str
    need: int
    """MiB, of the job as a whole."""
    options: str = ""


def _burn(words: str, need: int, options: str = "") -> HardCase:
    return HardCase(f"exec burn {words}".replace("FILE", FILE), need, options)


HARD_CASES = {
    "spike-in-full-cache": _burn(
        "hold 30 write FILE 250 sleep 2 spike 130 sleep 1", 160, "--mem=220"
    ),
    "spike-below-old-peak": _burn(
        "hold 30 write FILE 200 sleep 1 delete FILE sleep 2 spike 130 sleep 1", 160
    ),
    "short-lived-file": _burn("hold 30 sleep 2 write FILE 130 delete FILE sleep 1", 30),
    "spike-in-growing-cache": _burn(
        "hold 30 sleep 2 fork 1 { write FILE 200 } spike 130 wait sleep 1", 160
    ),
    "ranks-take-turns": HardCase(
        "srun burn rank 0 { spike 130 ready freed } rank 1 { await freed spike 130 }", 130, "-n2"
    ),
    "tmpfs-for-the-next-step": HardCase(
        "srun burn write /dev/shm/$SLURM_JOB_ID 80; srun burn spike 80", 160
    ),
}

KINDS = {
    "small-pages": _burn("small-pages hold 60", 60),
    "system-v": _burn("sysv 60 sleep 1", 60),
    "locked-file": _burn("sparse FILE 60 map FILE lock sleep 1", 60),
    "page-tables": _burn(
        "repeat 10 { fork 1 { page-tables 6 ready up await go } await up delete up } ready go wait",
        60,
    ),
    "pipes": _burn("pipes 40 sleep 1", 40),
    "sockets": _burn("sockets 40 sleep 1", 40),
    "lazily-freed": _burn("alloc a 60 lazy-free a sleep 1 hold 40 sleep 1", 60),
    "dentries": _burn("hold 20 dentries 16 sleep 1", 20),
}
"""The other kinds are among the ten known cases, or need a node with swap or huge pages."""

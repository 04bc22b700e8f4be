"""Ten jobs whose need is known, and how close an answer must be."""

import dataclasses

import pytest

FILE = "/scratch/$SLURM_JOB_ID"
"""On disk. The Epilog removes it, as it does FILE.anything and the same names in /dev/shm."""


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    description: str
    burn: str
    need: int
    """MiB, as is `cache`: the page cache that the job has built up by its peak."""
    cache: int = 0

    def script(self, linger: float = 1) -> str:
        """A polling plugin needs `linger` to exceed JobAcctGatherFrequency."""
        return "exec burn " + self.burn.replace("FILE", FILE).replace("linger", f"sleep {linger}")


CASES = {
    case.name: case
    for case in (
        Case("steady", "holds 200", "hold 200 linger", 200),
        Case("short", "touches 300, exits at once", "hold 300", 300),
        Case("spike", "holds 50, briefly 400 more", "hold 50 sleep 1 spike 400 linger", 450),
        Case("shared", "8 processes share 200", "share 200 fork 7 { reread linger } wait", 200),
        Case(
            "cow", "holds 200, forks into 8 readers", "hold 200 fork 7 { reread linger } wait", 200
        ),
        Case("cache", "holds 50, writes a 500 file", "hold 50 write FILE 500 linger", 50, 500),
        Case(
            "cache-spike",
            "holds 50, writes 400, spikes by 300",
            "hold 50 write FILE 400 sleep 1 spike 300 linger",
            350,
            400,
        ),
        Case(
            "mapfile",
            "holds 50, maps a 300 file",
            "hold 50 sparse FILE 300 map FILE linger",
            50,
            300,
        ),
        Case(
            "tmpfs",
            "holds 20, puts 300 in /dev/shm",
            "hold 20 write /dev/shm/$SLURM_JOB_ID 300 linger",
            320,
        ),
        Case(
            "orphan",
            "holds 20, its daemon holds 300",
            "hold 20 daemon { hold 300 ready held pause } await held linger",
            320,
        ),
    )
}


def barrier(ranks: int) -> str:
    """Words for `burn`, at which each task waits until all of them have come so far."""
    arrive = (f"rank {rank} {{ ready arrived.{rank} }}" for rank in range(ranks))
    return " ".join([*arrive, *(f"await arrived.{rank}" for rank in range(ranks))])


def tolerance(mib: float) -> float:
    """3% or 8 MiB: a process's own stack, heap and page tables come on top of what it holds."""
    return max(0.03 * mib, 8)


def about(mib: float) -> object:
    return pytest.approx(mib, abs=tolerance(mib))

"""Seeded workloads for `burn` that know their own need."""

import dataclasses
import random
from collections.abc import Callable

from .cases import FILE

SHARED_FILE = "/dev/shm/$SLURM_JOB_ID"
SMALLEST, LARGEST = 10, 120


@dataclasses.dataclass(frozen=True)
class Workload:
    script: str
    need: int
    """MiB, as is `limit`."""
    limit: int


class _Builder:
    """Writes the scenario, and keeps the books on what it holds after each action."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.words: list[str] = []
        self.peak = 0
        self.names = 0
        self.own: dict[str, int] = {}
        self.inherited: dict[str, int] = {}  # A child keeps what its parent frees.
        self.childrens = 0
        self.in_tmpfs: dict[str, int] = {}
        self.on_disk: list[str] = []
        self.release: str | None = None

    def size(self) -> int:
        return self.random.randint(SMALLEST, LARGEST)

    def name(self) -> str:
        self.names += 1
        return f"n{self.names}"

    def do(self, words: str, briefly: int = 0) -> None:
        self.words.append(words)
        held = {**self.own, **self.inherited, **self.in_tmpfs}
        self.peak = max(self.peak, sum(held.values()) + self.childrens + briefly)

    def allocate(self) -> None:
        name = self.name()
        self.own[name] = self.size()
        self.do(f"alloc {name} {self.own[name]}")

    def free(self) -> None:
        if self.own:
            name = self.random.choice(list(self.own))
            del self.own[name]
            self.do(f"free {name}")

    def spike(self) -> None:
        size = self.size()
        self.do(f"spike {size}", size)

    def write(self) -> None:
        self.on_disk.append(f"{FILE}.{self.name()}")
        self.do(f"write {self.on_disk[-1]} {self.size()}")

    def write_tmpfs(self) -> None:
        path = f"{SHARED_FILE}.{self.name()}"
        self.in_tmpfs[path] = self.size() // 2
        self.do(f"write {path} {self.in_tmpfs[path]}")

    def delete(self) -> None:
        if paths := [*self.on_disk, *self.in_tmpfs]:
            path = self.random.choice(paths)
            if self.in_tmpfs.pop(path, None) is None:
                self.on_disk.remove(path)
            self.do(f"delete {path}")

    def fork(self) -> None:
        """A child that holds memory of its own, or shares it with two more, until `join`."""
        self.release = self.release or self.name()
        self.inherited |= self.own
        size, up = self.size() // 2, self.name()
        self.childrens += size
        holding = self.random.choice([f"hold {size}", f"share {size} fork 2 {{ reread }} wait"])
        self.do(f"fork 1 {{ {holding} ready {up} await {self.release} }} await {up}")

    def join(self) -> None:
        if self.release:
            words = f"ready {self.release} wait"
            self.release, self.inherited, self.childrens = None, {}, 0
            self.do(words)

    def spike_while_writing(self) -> None:
        self.join()
        self.on_disk.append(f"{FILE}.{self.name()}")
        size = self.size()
        self.do(f"fork 1 {{ write {self.on_disk[-1]} {self.size()} }} spike {size} wait", size)

    def rest(self) -> None:
        self.do(f"sleep {self.random.choice([0.1, 0.3, 1, 3])}")


def workload(seed: int) -> Workload:
    builder = _Builder(seed)
    actions: list[Callable[[], None]] = [
        builder.allocate,
        builder.free,
        builder.spike,
        builder.write,
        builder.write_tmpfs,
        builder.delete,
        builder.fork,
        builder.join,
        builder.spike_while_writing,
        builder.rest,
    ]
    builder.do(builder.random.choice(["small-pages", "", ""]))
    builder.allocate()
    for _ in range(builder.random.randint(4, 10)):
        builder.random.choice(actions)()
    builder.join()

    # Half of the jobs have so little room that cache fills the cgroup.
    room = builder.random.choice([builder.random.randint(40, 100), 2000])
    return Workload(f"exec burn {' '.join(builder.words)}", builder.peak, builder.peak + room)

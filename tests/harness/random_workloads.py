"""Seeded workloads for `burn` that know their own need."""

import dataclasses
import random
from collections.abc import Callable

from .cases import FILE

SHARED_FILE = "/dev/shm/$SLURM_JOB_ID"
SMALLEST, USUAL_LARGEST = 10, 120
LARGEST = 2048


@dataclasses.dataclass(frozen=True)
class Workload:
    script: str
    need: int
    """MiB, as is `limit`."""
    limit: int


class _Builder:
    """Writes one program's scenario, and keeps the books on what it holds after each action."""

    def __init__(self, source: random.Random, longest_rest: float) -> None:
        self.random = source
        self.longest_rest = longest_rest
        self.words: list[str] = []
        self.peak = 0
        self.own: dict[str, int] = {}
        self.inherited: dict[str, int] = {}  # A child keeps what its parent frees.
        self.childrens = 0
        self.in_tmpfs: dict[str, int] = {}
        self.on_disk: list[str] = []
        self.release: str | None = None

    def size(self) -> int:
        return self.random.randint(SMALLEST, USUAL_LARGEST)

    def name(self) -> str:
        return f"n{self.random.getrandbits(32):x}"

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
        self.do(f"sleep {min(self.longest_rest, self.random.choice([0.1, 1, 3, 15, 15, 60]))}")

    def burst(self) -> None:
        size = self.size() // 2
        self.do(f"repeat {self.random.randint(2, 5)} {{ spike {size} sleep 0.01 }}", size)

    def churn(self) -> None:
        size, pause = self.random.randint(1, 6), min(0.3, self.longest_rest / 30)
        self.do(f"repeat {self.random.randint(10, 30)} {{ spike {size} sleep {pause} }}", size)

    def temporary_file(self) -> None:
        in_tmpfs, size = self.random.random() < 0.5, self.size()
        path = f"{SHARED_FILE if in_tmpfs else FILE}.{self.name()}"
        self.do(f"write {path} {size} delete {path}", size if in_tmpfs else 0)

    def program(self, huge_spike: int) -> str:
        actions: list[Callable[[], None]] = [
            *(self.allocate, self.free, self.spike, self.burst, self.churn),
            *(self.write, self.write_tmpfs, self.temporary_file, self.delete),
            *(self.fork, self.join, self.spike_while_writing, self.rest, self.rest, self.rest),
        ]
        small_pages = not huge_spike and self.random.random() < 0.25
        self.do("small-pages" if small_pages else "")
        self.allocate()
        for _ in range(self.random.randint(3, 9)):
            self.random.choice(actions)()
        self.join()
        if huge_spike:
            self.rest()
            self.do(f"spike {huge_spike}", huge_spike)
        return f"burn {' '.join(self.words)}"

    def tools_in_turn(self) -> str:
        sizes = [self.size() for _ in range(self.random.randint(2, 4))]
        self.peak = max(sizes)
        return "; ".join(f"burn hold {size}" for size in sizes)

    def pipeline(self) -> str:
        """Each tool keeps its memory until the last has had its own."""
        sizes = [self.size() // 2 for _ in range(self.random.randint(2, 3))]
        self.peak = sum(sizes)
        return " | ".join(f"burn {words}" for words in self._relay(sizes))

    def ranks(self) -> str:
        sizes = [self.size() for _ in range(self.random.randint(2, 3))]
        if self.random.random() < 0.5:
            self.peak, parts = sum(sizes), self._relay(sizes)
        else:
            turns = [self.name() for _ in sizes]
            waits = ["", *(f"await {turn}" for turn in turns[:-1])]
            self.peak = max(sizes)
            parts = [
                f"{w} spike {s} ready {t}" for w, s, t in zip(waits, sizes, turns, strict=True)
            ]
        blocks = " ".join(f"rank {rank} {{ {words} }}" for rank, words in enumerate(parts))
        self.rest()
        return f"srun --overcommit -n{len(sizes)} burn {self.words[-1]} {blocks}"

    def _relay(self, sizes: list[int]) -> list[str]:
        """Processes that all hold their memory for the one instant at which the last one does."""
        done, *ups = (self.name() for _ in sizes)
        holders = [f"hold {s} ready {up} await {done}" for s, up in zip(sizes, ups, strict=False)]
        waits = " ".join(f"await {up}" for up in ups)
        return [*holders, f"{waits} spike {sizes[-1]} ready {done}"]


def workload(seed: int, *, small: bool = False) -> Workload:
    """A `small` one has no long rest and no huge spike, which suits a guest at the host's pace."""
    source = random.Random(seed)
    huge = 0 if small or source.random() > 0.05 else source.randint(300, LARGEST - 300)
    lines, need, left_in_tmpfs = [], 0, 0
    for part in range(source.choice([1, 1, 2, 3])):
        builder = _Builder(source, longest_rest=1 if small else 60)
        if part == 0:
            lines.append(source.choice(["", "", "srun "]) + builder.program(huge))
        else:
            others = [builder.tools_in_turn, builder.pipeline, builder.ranks]
            lines += [
                f"sleep {source.choice([0, builder.longest_rest / 4])}",
                source.choice(others)(),
            ]
        need = max(need, left_in_tmpfs + builder.peak)
        left_in_tmpfs += sum(builder.in_tmpfs.values())

    # Half of the jobs have so little room that cache fills the cgroup.
    room = source.choice([source.randint(40, 100), 600])
    return Workload("\n".join(lines), need, need + room)

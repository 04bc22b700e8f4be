"""Jobs that fool the rule "the peak counter, less the cache", and every kind of charged memory."""

import dataclasses

from .cases import FILE
from .sites import Site

SLOWED = Site(spank="probe=no interval=5s min_interval=5s")
"""No probe, and samples too seldom to catch a spike, even one that emulation has stretched."""


@dataclasses.dataclass(frozen=True)
class HardCase:
    script: str
    need: int
    """MiB, of the job as a whole."""
    options: str = ""


def _burn(words: str, need: int, options: str = "") -> HardCase:
    return HardCase(f"exec burn {words}".replace("FILE", FILE), need, options)


SRUN = 4
"""MiB that srun itself needs, in the batch step."""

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
        "srun burn rank 0 { spike 130 ready freed } rank 1 { await freed spike 130 }",
        130 + SRUN,
        "-n2",
    ),
    "tmpfs-for-the-next-step": HardCase(
        "srun burn write /dev/shm/$SLURM_JOB_ID 80; srun burn spike 80", 160 + SRUN
    ),
}

UNMARKED_PEAKS = {
    "fallocate": HardCase(f"burn write {FILE} 60; sleep 1; burn hold 20 fallocate 80", 100),
    "spike-then-exec": _burn("write FILE 60 sleep 1 spike 100 exec true", 100),
}
"""Peaks that are in no process's VmHWM, so that without the probe only the bounds can be right."""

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
    "dentries": _burn("hold 20 dentries 16 sleep 1", 20),
}
"""The other kinds are among the ten known cases, or need a node with swap or huge pages."""


def _file(mib: int) -> str:
    return f"write FILE {mib} sync FILE"


def _brief(words: str, need: int, limit: int = 800) -> HardCase:
    return _burn(f"hold 40 {words} sleep 1".replace("REST", "sleep 15"), need, f"--mem={limit}")


_GONE = f"{_file(300)} delete FILE"
_IN_SHM = "/dev/shm/$SLURM_JOB_ID"

BRIEF_CASES = {
    "spike-after-rest": _brief("REST spike 300", 340),
    "spike-into-full-cache": _brief(f"{_file(450)} REST spike 200", 240, limit=400),
    "burst-below-old-peak": _brief(f"{_GONE} REST repeat 8 {{ spike 60 sleep 0.01 }}", 100),
    "slow-spikes-below-old-peak": _brief(f"{_GONE} REST repeat 10 {{ spike 150 sleep 1.7 }}", 190),
    "one-spike-amid-churn": _brief(
        f"{_GONE} repeat 25 {{ spike 30 sleep 0.3 }} spike 200 repeat 25 {{ spike 30 sleep 0.3 }}",
        240,
    ),
    "spike-between-two-files": _brief(f"{_file(230)} REST delete FILE spike 200 {_file(230)}", 240),
    "tmpfs-below-old-peak": _brief(f"{_GONE} REST write {_IN_SHM} 200 delete {_IN_SHM}", 240),
    "spike-then-file": _brief(f"REST spike 200 {_file(250)}", 240),
    "spikes-beside-a-brief-file": _brief(
        f"REST {_file(200)} repeat 8 {{ spike 50 }} delete FILE", 90
    ),
    "short-tools": HardCase(
        f"burn write {FILE} 300 sync {FILE}; sleep 15; rm {FILE}; "
        "for _ in 1 2 3 4 5 6; do burn hold 73; done",
        73,
        "--mem=800",
    ),
}
"""Ten jobs whose peaks last some milliseconds at a real CPU's pace. They run side by side."""

MISLEADING_LISTS = {
    "lazily-freed-and-reused": _burn(
        "alloc a 220 sleep 2 lazy-free a sleep 2 dirty a hold 220 sleep 5", 440
    ),
    "lazily-freed-and-left": _burn("alloc a 260 sleep 2 lazy-free a sleep 2 hold 120 sleep 5", 260),
    "thinned-huge-pages": _burn("alloc a 240 sleep 2 thin a sleep 5 hold 240 sleep 5", 241),
}
"""Jobs whose need is not what the kernel's lists of anonymous pages hold."""

_REUSE = "sleep 15 alloc a 220 lazy-free a dirty a"

UNSEEN_REUSE = {
    "reused-just-before-exit": _burn(f"{_REUSE} hold 220", 440),
    "reused-beside-cache": _burn(f"{_file(200)} {_REUSE} spike 220 free a sleep 5", 440),
    "reused-by-two-at-once": _burn(
        f"fork 1 {{ {_REUSE} hold 100 ready up await done }} "
        "await up alloc b 200 lazy-free b dirty b hold 100 ready done wait",
        620,
    ),
}
"""Jobs that write to lazily freed memory and give it back before any scan can see that."""

SUMS = {
    "ranks-at-once": HardCase(
        "srun burn sleep 15 rank 0 { hold 200 ready up await done } "
        "rank 1 { await up spike 200 ready done }",
        400,
        "-n2",
    ),
    "ranks-in-turn": HardCase(
        "srun burn sleep 15 rank 0 { spike 400 ready freed } rank 1 { await freed spike 400 }",
        400,
        "-n2",
    ),
    "steps-at-once": HardCase(
        "srun --exact -n1 --mem=500 burn sleep 15 hold 300 ready up await done & "
        "srun --exact -n1 --mem=500 burn await up spike 300 ready done; wait",
        600,
        "-n2",
    ),
    "tmpfs-of-an-ended-step": HardCase(
        f"srun burn write {_IN_SHM} 150; sleep 15; burn spike 150", 300
    ),
    "pipes-after-rest": _burn("hold 40 sleep 15 pipes 50", 90),
}
"""Brief peaks that are spread over several cgroups, or are on no list at all. Each srun
needs some 4 MiB of its own, which the truth leaves out."""

RANKS = 64


def _ranks(words: str, need: int, *, limit: int = 3000, cache: int = 0) -> HardCase:
    """Each task is on a CPU of its own, and holds 30 MiB before it goes on with `words`."""
    before = f"burn {_file(cache)}".replace("FILE", FILE) if cache else ""
    everyone = " ".join(f"await up.{rank}" for rank in range(RANKS))
    task = f"exec taskset -c $R burn hold 30 ready up.$R rank 0 {{ {everyone} }} {words}"
    script = f"{before}\nsrun bash -c 'R=$SLURM_PROCID; {task}'"
    return HardCase(script, RANKS * 30 + need, f"-n{RANKS} --mem={limit}")


def _in_turn(mib: int) -> str:
    turn = f"await turn.$R spike {mib} ready turn.$((R + 1))"
    return f"rank 0 {{ ready turn.0 }} {turn} await turn.{RANKS}"


# Nobody frees the last 10 MiB until all have them, and then all do at once.
_TOGETHER = (
    "rank 0 { ready go } await go alloc a 10 ready held.$R "
    f"rank 0 {{ {' '.join(f'await held.{rank}' for rank in range(RANKS))} ready all }} "
    "await all free a"
)

LARGE_NODE = {
    "ranks-peak-together": _ranks(_TOGETHER, RANKS * 10),
    "ranks-peak-in-turn": _ranks(_in_turn(200), 200),
    "together-in-full-cache": _ranks(_TOGETHER, RANKS * 10, limit=2800, cache=1200),
    "in-turn-in-full-cache": _ranks(_in_turn(200), 200, limit=2400, cache=1200),
    "spike-of-4-gib": _brief("REST spike 4096", 4136, limit=5000),
    "spike-of-4-gib-into-full-cache": _brief(f"{_file(1200)} REST spike 4096", 4136, limit=4500),
}
"""For a node of 64 CPUs."""

MISLEADING_COUNTERS = {
    "faults-that-allocate-nothing": _brief(
        f"{_GONE} small-pages share 100 REST repeat 4 {{ fork 1 {{ reread }} wait }}", 140
    ),
    "spike-in-small-huge-pages": _brief(f"{_GONE} REST spike 200", 240),
    "spike-in-shared-huge-pages": _brief(f"{_GONE} REST fork 1 {{ share 200 }} wait", 240),
    "spike-beside-an-idle-step": HardCase(
        f"srun burn await done & burn hold 40 {_GONE.replace('FILE', FILE)} "
        "sleep 15 spike 200 sleep 5 ready done; wait",
        240 + SRUN,
        "--mem=800",
    ),
    "failed-look-ups": _brief("dentries 36 sleep 5", 40),
}
"""Jobs whose page faults, peak counter or kernel memory tell a false story. Run them after
`UNUSUAL_HUGE_PAGES`."""

UNUSUAL_HUGE_PAGES = """
thp=/sys/kernel/mm/transparent_hugepage
echo always >$thp/shmem_enabled
if [ -e $thp/hugepages-64kB ]; then
    echo never >$thp/enabled
    echo always >$thp/hugepages-64kB/enabled
fi
"""
"""Huge pages that thp_fault_alloc leaves out: shared ones, and from Linux 6.8 those of 64 KiB."""

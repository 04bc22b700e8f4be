"""Things that go wrong under a running step, for tests and for the benchmark of sstat."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator

from .cluster import Cluster
from .host import poll
from .jobs import Job
from .processes import await_helper_start, helpers_of, stepd_pid
from .sites import Site

SMALL = "/mnt/small"
STATE_ON_SMALL = Site(spank=f"dir={SMALL}/state")


@dataclasses.dataclass(frozen=True)
class Victim:
    """A step of three tasks. Task 0 makes trouble, and task 1 ends when it is told to `leave`."""

    cluster: Cluster
    job: Job
    stepd: int

    def helper(self) -> int:
        pid = poll(lambda: helpers_of(self.cluster, self.stepd, "watch"), "the helper")[0]
        await_helper_start(self.cluster, pid)
        return pid

    def provoke(self) -> None:
        self.job.touch("provoke")
        self.job.await_file("provoked", 600)


@contextlib.contextmanager
def _by_task(victim: Victim) -> Iterator[None]:
    victim.provoke()
    yield


@contextlib.contextmanager
def _frozen_filesystem(victim: Victim) -> Iterator[None]:
    with victim.cluster.frozen(SMALL):
        victim.provoke()
        yield


@contextlib.contextmanager
def _full_filesystem(victim: Victim) -> Iterator[None]:
    victim.cluster.fill(SMALL)
    victim.provoke()
    yield


@contextlib.contextmanager
def _frozen_cgroup(victim: Victim) -> Iterator[None]:
    victim.provoke()
    name = victim.cluster.name_in_cgroups(victim.job)
    task = f"/sys/fs/cgroup/*/*/{{job_,}}{name}/step_0/user/task_0"
    victim.cluster.run(f"echo 1 >$(ls -d {task})/cgroup.freeze")
    yield


def _helper_gets(signal: str) -> Callable[[Victim], contextlib.AbstractContextManager[None]]:
    @contextlib.contextmanager
    def hurt(victim: Victim) -> Iterator[None]:
        victim.cluster.run(f"kill -{signal} {victim.helper()}")
        victim.provoke()
        yield

    return hurt


@contextlib.contextmanager
def _many_sstats(victim: Victim) -> Iterator[None]:
    """Those that come after the step's end get no figures, but all must return."""
    victim.provoke()
    call = f"sstat -nP -o MaxRSS -j {victim.job.id}.0 >>answers"
    script = f"for _ in $(seq 300); do {call} & done; wait"
    victim.job.touch("answers")
    callers = victim.cluster.start(script, folder=victim.job.folder, timeout=900)
    poll(lambda: len(victim.job.read("answers").split()) >= 50, "the first answers", 600)
    yield
    assert "timed out" not in callers.result().stderr


@dataclasses.dataclass(frozen=True)
class Fault:
    during: Callable[[Victim], contextlib.AbstractContextManager[None]] = _by_task
    prepare: str = ""
    trouble: str = "hold 10 ready provoked"
    """What task 0 does once provoked. Growing makes a checkpoint and a reading of PSS due."""
    mem: int = 120
    """MiB, which is enough."""
    site: Site = dataclasses.field(default_factory=Site)
    stale: bool = False
    """Whether the record has to say that some figures are stale."""
    killable: bool = True
    """Whether the step's processes can end while the fault lasts."""


FAULTS = {
    "mmap-lock": Fault(
        _frozen_filesystem,
        prepare=f"write {SMALL}/file 1 map {SMALL}/file",
        trouble=f"fork 1 {{ sleep 2 hold 20 ready provoked pause }} jam {SMALL}/file",
        stale=True,
        killable=False,
    ),
    "thrashing": Fault(
        trouble="hold 40 sparse big 100 map big ready provoked repeat 9999 { reread }",
        mem=110,
    ),
    "frozen-cgroup": Fault(_frozen_cgroup),
    "fork-storm": Fault(
        trouble="fork 3 { repeat 999999 { fork 4 { exit 0 } wait } } sleep 1 ready provoked"
    ),
    "5000-processes": Fault(trouble="fork 5000 { pause } ready provoked", mem=1400),
    "helper-stopped": Fault(_helper_gets("STOP"), stale=True),
    "helper-killed": Fault(_helper_gets("KILL"), stale=True),
    "state-folder-full": Fault(_full_filesystem, site=STATE_ON_SMALL),
    "state-folder-frozen": Fault(_frozen_filesystem, site=STATE_ON_SMALL),
    "300-sstats": Fault(_many_sstats),
}


@contextlib.contextmanager
def victim_of(
    cluster: Cluster, fault: Fault, bystander: str = "pause", options: str = ""
) -> Iterator[Victim]:
    """The step, up and sampled but not yet troubled. `bystander` is what task 2 does."""
    with cluster.small_filesystem(SMALL):
        job = cluster.sbatch(
            f"srun burn rank 0 {{ {fault.prepare} ready up await provoke {fault.trouble} pause }} "
            f"rank 1 {{ await leave }} rank 2 {{ hold 30 ready held {bystander} }}",
            f"-n3 --mem={fault.mem} {options}",
        )
        job.await_file("up")
        job.await_file("held")
        victim = Victim(cluster, job, stepd_pid(cluster, job.id))
        if cluster.site.spank is not None:
            victim.helper()
        try:
            yield victim
        finally:
            cluster.cancel_all()

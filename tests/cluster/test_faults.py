"""Whatever goes wrong under a step, Slurm stays responsive and nothing is left behind.

How fast it responds is for `tests/benchmark GUEST faults` to show.
"""

import pytest

from harness.cluster import Cluster
from harness.faults import FAULTS, Victim, victim_of
from harness.host import poll
from harness.processes import helpers_of, thread_count
from harness.sites import OVER_MEMORY_KILL

ALSO_ON_V1 = {"mmap-lock", "helper-stopped", "helper-killed"}
DEAR = {"5000-processes", "300-sstats"}


def guests_for(name: str) -> list[str]:
    """The dear ones go to the guest that has the least else to do."""
    if name in DEAR:
        return ["22.05-v1"]
    return ["newer", "22.05-v1"] if name in ALSO_ON_V1 else ["newer"]


def each_fault() -> list[object]:
    return [
        pytest.param(
            name,
            marks=[
                pytest.mark.site(fault.site),
                pytest.mark.guests(*guests_for(name)),
                *([pytest.mark.slow] if name == "300-sstats" else []),  # a test of load: 4 minutes
            ],
        )
        for name, fault in FAULTS.items()
    ]


def each_fault_without_a_cgroup_limit() -> list[object]:
    return [
        pytest.param(
            name,
            marks=[
                pytest.mark.site(OVER_MEMORY_KILL, spank=fault.site.spank),
                *([pytest.mark.slow] if name in DEAR else []),
            ],
        )
        for name, fault in FAULTS.items()
        if name != "thrashing"
    ]


def await_staleness(victim: Victim) -> None:
    def noticed() -> bool:
        victim.job.sstat("0")
        lines = victim.cluster.complaints()
        return any(f"[{victim.job.id}.0]" in line and "stale" in line for line in lines)

    poll(noticed, "the log to call the figures stale")


def await_end(victim: Victim) -> None:
    poll(lambda: not victim.cluster.exists(f"/proc/{victim.stepd}/fd/0"), "slurmstepd to end", 300)
    # Its child may be writing a checkpoint to a frozen filesystem, where nothing can kill it.
    awake = f"pgrep -r R,S,T -f 'highwater-helper watch [^ ]+ {victim.stepd}$'"
    poll(lambda: victim.cluster.run(awake, check=False).status == 1, "its helper to end")


@pytest.mark.parametrize("name", each_fault())
def test_slurm_carries_on(cluster: Cluster, name: str) -> None:
    fault = FAULTS[name]
    slurmd_threads = thread_count(cluster, cluster.slurmd_pid())
    with victim_of(cluster, fault) as victim:
        job = victim.job
        stepd_threads = thread_count(cluster, victim.stepd)
        with fault.during(victim):
            if fault.stale:
                await_staleness(victim)
            assert job.sstat("0").mib("MaxRSS") >= 30

            job.touch("leave")
            job.await_sstat("0", lambda row: row["NTasks"] == "2")
            poll(lambda: thread_count(cluster, victim.stepd) <= stepd_threads, "its threads to end")

            cluster.run(f"scancel {job.id}")
            if fault.killable:
                await_end(victim)
        await_end(victim)
        assert job.step("0").mib("MaxRSS") >= 30
        poll(lambda: not helpers_of(cluster, victim.stepd), "its writers to end")

    poll(lambda: thread_count(cluster, cluster.slurmd_pid()) <= slurmd_threads, "slurmd's threads")
    if fault.stale:
        assert job.record()["stale"]


@pytest.mark.guests("22.05-v2")
@pytest.mark.parametrize("name", each_fault_without_a_cgroup_limit())
def test_over_memory_kill_still_works(cluster: Cluster, name: str) -> None:
    fault = FAULTS[name]
    with victim_of(
        cluster, fault, f"await grow hold {fault.mem} pause", "--acctg-freq=1"
    ) as victim:
        with fault.during(victim):
            if fault.stale:
                await_staleness(victim)
            assert "exceeded memory limit" not in victim.job.read("output").lower()
            victim.job.touch("grow")
            poll(lambda: "exceeded" in victim.job.read("output").lower(), "the kill", 300)
        await_end(victim)


@pytest.mark.concurrent
@pytest.mark.guests("26.05-v2")
def test_slurmstepd_is_shielded_from_the_oom_killer_but_its_task_is_not(cluster: Cluster) -> None:
    """A page fault in Slurm's polling thread just after a kill would otherwise hang the job."""
    scores = "cat /proc/$PPID/oom_score_adj /proc/self/oom_score_adj"
    job = cluster.sbatch(f"for each in 1 2 3; do sleep 1; {scores}; done")
    assert job.output().split() == ["-1000", "0"] * 3

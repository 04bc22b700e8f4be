"""Steps of several tasks, in sacct and while they run."""

import re

import pytest

from harness.cases import FILE, about, barrier
from harness.cluster import Cluster
from harness.host import poll
from harness.processes import await_helper_start
from harness.sites import TWO_NODES

on_one_and_two_nodes = pytest.mark.parametrize(
    "nodes", [1, pytest.param(2, marks=pytest.mark.site(TWO_NODES))]
)

# The last rank, which is alone on n2 in a two-node step, holds the memory.
THREE_TASKS = (
    f"burn rank 0 {{ write {FILE} 60 ready written }} "
    f"rank 1 {{ await written read {FILE} read {FILE} ready read }} "
    "rank 2 { hold 200 } cpu 1"
)


@pytest.mark.concurrent
@on_one_and_two_nodes
def test_each_maximum_names_its_task(cluster: Cluster, nodes: int) -> None:
    job = cluster.sbatch(f"srun {THREE_TASKS} await go", f"-N{nodes} -n3")
    job.await_file("read")
    # Tasks that end together cannot be told apart by their last I/O, so a scan must see it first.
    job.await_sstat("0", lambda row: row.mib("TRESUsageInMax", "fs/disk") >= 120)
    job.touch("go")
    step = job.step("0")
    assert step.mib("MaxRSS") == about(200)
    assert (step["MaxRSSTask"], step["MaxRSSNode"]) == ("2", f"n{nodes}")
    assert step.mib("AveRSS") == about(200 / 3)
    assert (step.mib("MaxDiskWrite"), step["MaxDiskWriteTask"]) == (about(60), "0")
    assert (step.mib("MaxDiskRead"), step["MaxDiskReadTask"]) == (about(120), "1")


@pytest.mark.concurrent
@on_one_and_two_nodes
@pytest.mark.anywhere
def test_total_cpu_is_what_the_tasks_used(cluster: Cluster, nodes: int) -> None:
    # The shell's own time includes Slurm's work before the exec, which a busy host stretches.
    job = cluster.srun(f"-N{nodes} -n3 sh -c 'burn cpu 1.5; times'")
    parts = re.findall(r"(\d+)m([\d.]+)s", job.output())
    assert len(parts) == 3 * 4  # user and system time, of each shell and of its child
    used = sum(60 * int(minutes) + float(seconds) for minutes, seconds in parts)
    assert used - 0.1 <= job.step("0").seconds("TotalCPU") <= used + 1.5


@pytest.mark.concurrent
@on_one_and_two_nodes
@pytest.mark.anywhere
def test_sstat_follows_a_running_step(cluster: Cluster, nodes: int) -> None:
    job = cluster.sbatch(
        "srun burn rank 0 { hold 40 } rank 1 { hold 20 } "
        "rank 2 { alloc a 200 ready up await free free a } await go",
        f"-N{nodes} -n3",
    )
    job.await_file("up")
    row = job.await_sstat("0", lambda row: row.mib("TRESUsageInTot", "mem") == about(260))
    assert (row.mib("MaxRSS"), row["MaxRSSTask"]) == (about(200), "2")
    assert row.mib("AveRSS") == about(260 / 3)

    job.touch("free")
    row = job.await_sstat("0", lambda row: row.mib("TRESUsageInTot", "mem") == about(60))
    assert row.mib("MaxRSS") == about(200)
    job.touch("go")
    job.wait()


def test_signals_reach_the_tasks_and_not_the_helper(cluster: Cluster) -> None:
    def helpers() -> set[str]:
        """Without the children that write their checkpoints."""
        return set(cluster.run("pgrep -P 1 highwater-helpe", check=False).stdout.split())

    script = f"srun -n2 burn block USR1 {barrier(2)} ready up catch USR1 await go"
    job = cluster.sbatch(script, "-n2")
    job.await_file("up")
    before = poll(lambda: found if len(found := helpers()) == 2 else None, "two helpers")
    for pid in before:
        await_helper_start(cluster, int(pid))
        folders = set(cluster.read(f"/proc/{pid}/cgroup").replace("/", " ").split())
        assert not folders & {f"job_{job.id}", cluster.name_in_cgroups(job)}

    cluster.run(f"scancel --signal=USR1 {job.id}")
    poll(lambda: job.read("output").count("caught USR1") == 2, "both tasks to get the signal")
    assert before <= helpers()  # USR1 would have ended them.

    job.touch("go")
    assert job.step("0")["State"] == "COMPLETED"
    poll(lambda: not helpers(), "the helpers to end with their steps")


@pytest.mark.concurrent
@pytest.mark.anywhere
def test_a_suspended_job_is_measured_again_once_resumed(cluster: Cluster) -> None:
    job = cluster.sbatch("exec burn hold 50 ready up await go spike 200 sleep 1")
    job.await_file("up")
    cluster.run(f"scontrol suspend {job.id} && sleep 4")
    assert cluster.run(f"squeue -ho %T -j {job.id}").stdout.strip() == "SUSPENDED"
    cluster.run(f"scontrol resume {job.id}")
    job.touch("go")
    assert job.step().mib("MaxRSS") == about(250)

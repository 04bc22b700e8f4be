"""Each run of a job has a record of its own, and each task is billed only for itself."""

import pytest

from harness.accounting import MIB
from harness.cases import about
from harness.cluster import Cluster
from harness.host import poll
from harness.jobs import Job
from harness.sites import STATE, TWO_NODES, Site

pytestmark = pytest.mark.anywhere


def requeue(cluster: Cluster, job: Job, run: int, nodes: tuple[str, ...] = ("n1",)) -> None:
    job.await_file(f"up.{run}")
    cluster.run(f"scontrol requeue {job.id}")
    for node in nodes:
        job.wait(node, run)


def resume(cluster: Cluster, job: Job) -> None:
    """Slurm would hold it for two minutes, and refuses a run in the second of the last one."""
    call = f"sleep 2; scontrol update JobId={job.id} StartTime=now"
    poll(lambda: cluster.run(call, check=False).status == 0, "the job to be pending")


@pytest.mark.concurrent
@pytest.mark.site(TWO_NODES)
def test_a_job_that_is_requeued_twice(cluster: Cluster) -> None:
    job = cluster.sbatch(
        "run=${SLURM_RESTART_COUNT:-0}\n"
        "[ $run = 2 ] && exit\n"
        "srun -N1 -w n2 burn hold $((60 - 30 * run))\n"
        "exec burn ready up.$run pause",
        "-N2 --requeue",
    )
    for run in (0, 1):
        requeue(cluster, job, run, ("n1", "n2"))
        resume(cluster, job)
    for node in ("n1", "n2"):
        assert [job.record(node, run)["restart_count"] for run in range(3)] == [0, 1, 2]
    assert [job.record("n2", run)["need_bytes"] / MIB for run in (0, 1)] == [about(60), about(30)]
    assert job.record("n2", 2)["need_bytes"] is None
    assert not cluster.exists(f"{job.wait('n2', 2)}/memory.peak")


@pytest.mark.concurrent
def test_a_run_counts_though_the_one_before_ended_later_by_the_clock(cluster: Cluster) -> None:
    job = cluster.sbatch(
        "[ -e up.0 ] && exec burn hold 30; exec burn hold 60 ready up.0 pause", "--requeue"
    )
    requeue(cluster, job, 0)
    # This is what setting the clock back leaves behind. Munge would not survive the real thing.
    cluster.run(f"find {STATE}/jobs/{job.id} -exec touch -d '+1 hour' {{}} +")
    resume(cluster, job)
    assert job.record(run=1)["need_bytes"] / MIB == about(30)


@pytest.mark.concurrent
@pytest.mark.guests("newer")
@pytest.mark.site(Site(slurm={"PrologFlags": "contain,RunInJob"}))
def test_under_run_in_job_a_step_may_outlast_kill_wait(cluster: Cluster) -> None:
    job = cluster.sbatch(
        "echo 'sleep 4' >epilog; sed -i '1i #!/bin/sh' epilog; chmod +x epilog\n"
        "srun --task-epilog=$PWD/epilog burn block TERM hold 30 ready up pause &\n"
        "exec burn block TERM pause"
    )
    job.await_file("up")
    poll(lambda: cluster.run(f"ls {STATE}/live/{job.id}/*.0.*", check=False).stdout, "a checkpoint")
    cluster.run(f"scancel {job.id}")
    steps = {step["step"]: step["partial"] for step in job.record()["steps"]}
    assert steps == {"extern": False, "batch": False, "0": False}


@pytest.mark.concurrent
def test_a_task_epilog_is_billed_to_no_task(cluster: Cluster) -> None:
    job = cluster.sbatch(
        "cat >epilog <<'END'\n"
        "#!/bin/sh\n"
        "[ -e done ] || exec /usr/local/bin/burn ready done write big 30 cpu 2\n"
        "END\n"
        "chmod +x epilog\n"
        "srun --task-epilog=$PWD/epilog burn rank 1 { await done write small 10 }",
        "-n2",
    )
    step = job.step("0")
    assert step.mib("MaxDiskWrite") == pytest.approx(10, abs=1)
    assert step.seconds("AveCPU") < 1


@pytest.mark.concurrent
def test_the_signal_comes_though_the_warning_cannot_be_written(cluster: Cluster) -> None:
    # The job's stderr is a pipe that is full, and that nobody reads until the signal has come.
    folder = cluster.new_folder()
    cluster.run(f"mkfifo -m 666 {folder}/pipe")
    reader = cluster.start(
        "exec 3<>pipe; dd if=/dev/zero of=pipe oflag=nonblock bs=1k count=9999 2>/dev/null\n"
        "burn ready full await drain; grep -am1 -o 'highwater: warning' <&3",
        folder=folder,
    )
    cluster.await_file(f"{folder}/full")
    job = cluster.sbatch(
        "exec burn block USR1 hold 40 catch USR1 ready caught await go",
        f"--mem=100 --mem-warn=30:USR1 --error={folder}/pipe",
    )
    try:
        job.await_file("caught")
    finally:
        cluster.write(f"{folder}/drain")
    assert reader.result().stdout == "highwater: warning\n"
    job.touch("go")
    job.wait()

"""However a job ends, its Epilog can read its peak and its need."""

import json

import pytest

from harness.accounting import MIB
from harness.cases import FILE, about
from harness.cluster import Cluster
from harness.host import SOURCE, poll
from harness.jobs import Job, Record
from harness.pytest_plugin import at_site
from harness.sites import CONTAIN, STATE, TWO_NODES, Site, stock

HOLD = "burn hold 150 ready up await go"


def check(
    job: Job, need: int, cache: int = 0, node: str = "n1", run: int = 0, *, by_srun: bool = False
) -> Record:
    """With `by_srun`, step 0 holds `need`, and the job also the script and srun that wait on it."""
    record = job.record(node, run)
    assert (record["job_id"], record["node"]) == (job.id, node)
    waiting = 0
    if by_srun:
        waiting, held = (steps(record)[name]["need_bytes"] / MIB for name in ("batch", "0"))
        assert (waiting, held) == (about(0), about(need))
    assert record["need_bytes"] / MIB == about(need + waiting)
    assert record["need_low_bytes"] <= record["need_bytes"] <= record["need_high_bytes"]

    # On v2 the job's cgroup also holds each slurmstepd and what it read from the disk.
    peak = record["charged_peak_bytes"]
    assert need + cache - 1 <= peak / MIB <= need + cache * 1.04 + 24
    for name in ("memory.peak", "memory.max_usage_in_bytes"):
        assert job.epilog_file(name, node, run) == f"{peak}\n"
    assert "\npgfault " in job.epilog_file("memory.stat", node, run)
    return record


def steps(record: Record) -> dict[str, Record]:
    return {step["step"]: step for step in record["steps"]}


@pytest.mark.concurrent
class TestEndings:
    def test_success(self, cluster: Cluster) -> None:
        job = cluster.sbatch(f"exec burn write {FILE} 100 hold 150", "--mem=500")
        record = check(job, 150, cache=100)
        assert (record["limit_bytes"], record["oom_kills"]) == (500 * MIB, 0)
        assert (record["partial"], list(steps(record))) == (False, ["batch"])
        assert 150 * 1.1 <= record["suggested_mem_mib"] <= 150 * 1.25 + 32

    def test_failure(self, cluster: Cluster) -> None:
        job = cluster.sbatch("exec burn hold 150 exit 3")
        check(job, 150)
        assert job.step()["ExitCode"] == "3:0"

    def test_scancel(self, cluster: Cluster) -> None:
        job = cluster.sbatch(f"srun {HOLD}")
        job.await_file("up")
        cluster.run(f"scancel {job.id}")
        assert not check(job, 150, by_srun=True)["partial"]

    def test_a_time_limit(self, cluster: Cluster) -> None:
        job = cluster.sbatch(f"exec {HOLD}", "--time=10")
        job.await_file("up")
        cluster.run(f"scontrol update JobId={job.id} EndTime=now+5")
        check(job, 150)
        assert job.sacct()[""]["State"] == "TIMEOUT"

    def test_out_of_memory(self, cluster: Cluster) -> None:
        record = check(cluster.sbatch("exec burn hold 400", "--mem=200"), 200)
        assert (record["oom_kills"], record["suggestion_is_minimum"]) == (1, True)

    def test_requeue_keeps_the_runs_apart(self, cluster: Cluster) -> None:
        job = cluster.sbatch(f"if [ -e up ]; then burn hold 60; else srun {HOLD}; fi", "--requeue")
        job.await_file("up")
        cluster.run(f"scontrol requeue {job.id}")
        check(job, 150, run=0, by_srun=True)
        # Slurm would hold it for two minutes, and refuses a run in the second of the last one.
        resume = f"sleep 2; scontrol update JobId={job.id} StartTime=now"
        poll(lambda: cluster.run(resume, check=False).status == 0, "the job to be pending")
        second = check(job, 60, run=1)
        assert (second["restart_count"], list(steps(second))) == (1, ["batch"])
        earlier = json.loads(cluster.run(f"cat {STATE}/jobs/{job.id}.run-*/record.json").stdout)
        assert earlier["need_bytes"] / MIB == about(150)

    def test_salloc_with_no_step(self, cluster: Cluster) -> None:
        job = cluster.salloc("true")
        record = job.record()
        assert (record["job_id"], record["need_bytes"], record["steps"]) == (job.id, None, [])

    def test_concurrent_steps_add_up(self, cluster: Cluster) -> None:
        job = cluster.sbatch(
            "srun -n1 --exact --mem=300 burn hold 100 ready a await b sleep 1 & "
            "srun -n1 --exact --mem=300 burn hold 100 ready b await a sleep 1; wait",
            "-n2",
        )
        record = job.record()
        # The batch step's own bash and sruns are part of the job.
        batch = steps(record)["batch"]["need_bytes"] / MIB
        assert record["need_bytes"] / MIB == about(200 + batch)
        for name in ("0", "1"):
            assert steps(record)[name]["need_bytes"] / MIB == about(100)
            assert steps(record)[name]["limit_bytes"] == 300 * MIB

    def test_steps_in_turn_do_not(self, cluster: Cluster) -> None:
        check(cluster.salloc("srun burn hold 150; srun burn hold 100"), 150)

    def test_ranks_that_peak_at_different_times(self, cluster: Cluster) -> None:
        job = cluster.srun(
            "-n2 burn rank 0 { alloc a 200 sleep 1 free a ready freed await done } "
            "rank 1 { await freed hold 200 sleep 1 ready done }"
        )
        tasks = steps(check(job, 200))["0"]["tasks"]
        assert [task["need_bytes"] / MIB for task in tasks] == [about(200), about(200)]

    def test_tmpfs_left_by_one_step_counts_in_the_next(self, cluster: Cluster) -> None:
        job = cluster.sbatch("srun burn write /dev/shm/$SLURM_JOB_ID 100; exec burn hold 100")
        check(job, 200)

    def test_array_tasks_have_a_record_each(self, cluster: Cluster) -> None:
        array = cluster.sbatch(
            "echo $SLURM_JOB_ID >new.$$; mv new.$$ id.$SLURM_ARRAY_TASK_ID\n"
            "exec burn hold $SLURM_ARRAY_TASK_ID",
            "--array=60,120",
        )
        for size in (60, 120):
            array.await_file(f"id.{size}")
            record = check(Job(cluster, int(array.read(f"id.{size}")), array.folder), size)
            assert (record["array_job_id"], record["array_task_id"]) == (array.id, size)


@pytest.mark.concurrent
@pytest.mark.site(TWO_NODES)
class TestTwoNodes:
    def test_each_node_has_its_own_record(self, cluster: Cluster) -> None:
        job = cluster.srun("-N2 burn rank 0 { hold 60 } rank 1 { hold 150 }")
        assert check(job, 60)["node_count"] == 2
        check(job, 150, node="n2")

    def test_the_jobs_cgroup_vanishes_between_steps(self, cluster: Cluster) -> None:
        job = cluster.sbatch(
            "for m in 150 60; do srun -N1 -w n2 burn hold $m; sleep 2; done", "-N2"
        )
        assert list(steps(check(job, 150, node="n2"))) == ["0", "1"]

    def test_heterogeneous_job(self, cluster: Cluster) -> None:
        leader = cluster.salloc("srun burn hold 60 : burn hold 150", "-w n1 : -w n2")
        check(leader, 60)
        record = check(Job(cluster, leader.id + 1, leader.folder), 150, node="n2")
        assert (record["het_job_id"], record["het_job_offset"]) == (leader.id, 1)


@pytest.mark.concurrent
@pytest.mark.site(CONTAIN)
def test_salloc_with_only_an_extern_step(cluster: Cluster) -> None:
    record = cluster.salloc("sleep 3").record()
    assert list(steps(record)) == ["extern"]
    assert record["need_bytes"] / MIB == about(0)


def spank_with(plugin: str) -> Site:
    return Site(slurm=stock(plugin).slurm)


@pytest.mark.concurrent
@pytest.mark.parametrize(
    "name",
    [
        at_site("contain", CONTAIN),
        at_site("RunInJob", Site(slurm={"PrologFlags": "contain,RunInJob"}), "newer"),
        at_site(
            "contain_spank",
            Site(
                slurm={
                    "PrologFlags": "contain",
                    "SlurmdParameters": "config_overrides,contain_spank",
                    "JobContainerType": "job_container/tmpfs",
                },
                files={"/etc/slurm/job_container.conf": "AutoBasePath=yes\nBasePath=/var/tmp/%n\n"},
            ),
            "newer",
        ),
        at_site("linux", spank_with("linux"), "22.05-v1", "newer"),
        at_site("cgroup", spank_with("cgroup"), "22.05-v2"),
        at_site("none", spank_with("none"), "22.05-v1", "newer"),
    ],
)
def test_a_spike_is_recorded_and_reported_at_any_site(cluster: Cluster, name: str) -> None:
    job = cluster.srun("--mem-report burn hold 50 sleep 1 spike 100")
    assert not check(job, 150)["partial"]
    assert f"step {job.id}.0 on n1 needed 15" in job.output()
    assert not cluster.complaints()


@pytest.mark.anywhere
def test_both_plugins_share_one_sampler_and_one_helper(cluster: Cluster) -> None:
    job = cluster.sbatch("echo $PPID >stepd; exec burn sleep 3 ready up await go")
    job.await_file("up")
    threads = cluster.run(f"cat /proc/{job.read('stepd').strip()}/task/*/comm").stdout
    assert threads.count("highwater") == 1
    # For a moment, the helper has a child that writes a checkpoint.
    poll(lambda: cluster.run("pgrep -c highwater-helpe").stdout == "1\n", "exactly one helper")
    job.touch("go")
    job.wait()


def test_a_slurmd_restart_loses_nothing(cluster: Cluster) -> None:
    job = cluster.sbatch("srun burn hold 150; exec burn hold 20 ready up await go")
    job.await_file("up")
    before = cluster.slurmd_log().count("slurmd started on")
    cluster.run("systemctl restart slurmd@n1")
    poll(lambda: cluster.slurmd_log().count("slurmd started on") > before, "slurmd to start")
    job.touch("go")
    assert list(steps(check(job, 150))) == ["batch", "0"]


def test_a_killed_slurmstepd_leaves_its_last_checkpoint(cluster: Cluster) -> None:
    job = cluster.sbatch(f"echo $PPID >stepd; exec {HOLD}")
    job.await_file("up")

    def checkpointed() -> bool:
        text = cluster.run(f"cat {STATE}/live/{job.id}/*.checkpoint", check=False).stdout
        return bool(text) and (json.loads(text)["need_bytes"] or 0) >= 149 * MIB

    poll(checkpointed, "a checkpoint", pause=1)
    cluster.run(f"kill -9 {job.read('stepd')}")
    job.touch("go")
    cluster.run(f"scancel {job.id}")
    try:
        assert check(job, 150)["partial"]
        poll(lambda: cluster.run("ps -C highwater-helpe", check=False).status, "the helper to end")
    finally:
        folders = rf".*/\(job_\)?{cluster.name_in_cgroups(job)}\(/.*\)?"
        clear = f"find /sys/fs/cgroup -depth -type d -regex '{folders}' -delete"
        poll(lambda: cluster.run(clear, check=False).status == 0, "the job's cgroups to empty")


@pytest.mark.guests("22.05-v1", "newer")
@pytest.mark.site(epilog="for each in /usr/local/share/epilog-*; do $each; done")
@pytest.mark.anywhere
def test_the_example_epilogs(cluster: Cluster) -> None:
    for example in SOURCE.glob("examples/epilog-*"):
        cluster.write(f"/usr/local/share/{example.name}", example.read_text(), 0o755)
    job = cluster.sbatch("exec burn hold 150")
    peak = check(job, 150)["charged_peak_bytes"]
    assert cluster.read("/var/log/slurm/peaks.log").splitlines()[-1] == str(peak)
    journal = f"journalctl -t highwater -qo cat | grep 'job={job.id} '"
    logged = poll(lambda: cluster.run(journal, check=False).stdout, "the journal")
    assert f"need={job.record()['need_bytes']} " in logged

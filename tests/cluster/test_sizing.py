"""Jobs that size themselves: --mem-retry, --mem-auto, advise --apply and backtest."""

import dataclasses
import json
import random
import re
import string

import pytest

from harness.accounting import MIB
from harness.cluster import Cluster
from harness.host import poll
from harness.jobs import Job
from harness.retries import finish, shown, submit
from harness.sites import TWO_NODES

SIZING = dataclasses.replace(TWO_NODES, slurm={"CliFilterPlugins": "highwater"})
LATE = "slurmdbd has not answered"
AGAIN = re.compile(r"ran out of memory with --mem\S*=(\d+)M, and will run again with \S+=(\d+)M")


def retries(output: str) -> list[tuple[int, int]]:
    return [(int(asked), int(more)) for asked, more in AGAIN.findall(output)]


def new_name() -> str:
    """Accounting may hold the jobs of an earlier test run. Digits would not tell them apart."""
    return "".join(random.choices(string.ascii_lowercase, k=8))


def said(job: Job) -> str:
    assert job.result
    return job.result.stderr


def dry_run(cluster: Cluster, options: str) -> str:
    """On a starved guest slurmdbd can take over two seconds, and the request then stands."""

    def answered() -> str:
        text = cluster.run(f"sbatch --test-only {options} --wrap true", user="user1").stderr
        return "" if LATE in text else text

    return poll(answered, "an answer from slurmdbd")


def make_history(cluster: Cluster, name: str, sizes: list[int], options: str = "") -> None:
    """Run jobs, and wait until --mem-auto knows of them all."""
    options = options or "--mem=2000"
    jobs = [cluster.sbatch(f"burn hold {mib}", f"-J '{name}{mib}' {options}") for mib in sizes]
    for job in jobs:
        job.sacct()
    call = f"-J '{name}0' {options} --mem-auto"
    poll(lambda: f"from {len(sizes)} runs" in dry_run(cluster, call), "the history", pause=3)


def sized(cluster: Cluster, script: str, options: str) -> Job:
    """Submit with --mem-auto, at a moment when slurmdbd answers in time."""

    def attempt() -> Job | None:
        job = submit(cluster, script, f"--hold --mem-auto {options}")
        late = LATE in said(job)
        cluster.run(f"{'scancel' if late else 'scontrol release'} {job.id}")
        return None if late else job

    return poll(attempt, "an answer from slurmdbd")


@pytest.mark.anywhere
@pytest.mark.site(SIZING)
class TestUnattended:
    def test_a_job_grows_until_it_fits_or_has_failed_at_its_max(self, cluster: Cluster) -> None:
        job = submit(cluster, "echo started; burn hold 330", "--mem=100 --mem-retry")
        dependant = cluster.sbatch("echo followed", f"--dependency=afterok:{job.id}")
        assert finish(cluster, job) == "COMPLETED"
        steps = retries(job.read("output"))
        assert steps[0][0] == 100
        assert all(more >= 2 * asked for asked, more in steps)
        assert job.read("output").count("started") == len(steps) + 1
        assert dependant.output() == "followed\n"

        hopeless = submit(cluster, "burn hold 330", "--mem=30 --mem-retry=50M")
        assert finish(cluster, hopeless) == "OUT_OF_MEMORY"
        assert retries(hopeless.read("output")) == [(30, 50)]
        assert "will not run again, as it has reached the MAX" in hopeless.read("output")

    def test_a_seventh_run_is_sized_by_six(self, cluster: Cluster) -> None:
        name = f"nf-{new_name()}_("
        make_history(cluster, f"{name}s", [95, 97, 99, 101, 103, 105])
        job = sized(cluster, "burn hold 100", f"-J '{name}liver)' --mem=2000")
        assert finish(cluster, job) == "COMPLETED"
        granted = job.record()["requested_bytes"] // MIB
        assert 105 < granted <= 400
        assert f"--mem={granted}M in place of 2000M, from 6 runs" in said(job)


@pytest.mark.slow
@pytest.mark.concurrent
@pytest.mark.site(SIZING)
class TestRetry:
    def test_it_needs_no_help_past_slurms_own_delay(self, cluster: Cluster) -> None:
        job = submit(cluster, "burn hold 50", "--mem=40 --mem-retry -e 'err-%N-%6j'")
        assert job.record(run=1)["oom_kills"] == 0
        assert len(retries(job.read(f"err-guest-{job.id:06}"))) == 1

    def test_only_the_killed_task_of_an_array_runs_again(self, cluster: Cluster) -> None:
        # The last task's own id is the array's.
        script = "burn hold $((SLURM_ARRAY_TASK_ID == 2 ? 50 : 5))"
        job = submit(cluster, script, "-a 1-2 -o output.%a --mem=40 --mem-retry")
        finish(cluster, job)
        assert shown(cluster, job, "JobState") == ["COMPLETED"] * 2
        assert sorted(shown(cluster, job, "Restarts")) == ["0", "1"]
        assert f"job {job.id}_2 on n1" in job.read("output.2")

    @pytest.mark.parametrize("where", ["-N2", "-N1 -n1 -w n2"])
    def test_kills_in_a_step_on_several_nodes_cause_one_requeue(
        self, cluster: Cluster, where: str
    ) -> None:
        job = submit(cluster, f"srun {where} burn hold 60", "-N2 -c2 --mem-per-cpu=25 --mem-retry")
        assert finish(cluster, job) == "COMPLETED"
        assert shown(cluster, job, "Restarts") == ["1"]
        ((asked, more),) = retries(job.read("output"))
        assert asked == 25
        assert shown(cluster, job, "MinMemoryCPU") == [f"{more}M"]

    def test_a_component_of_a_heterogeneous_job(self, cluster: Cluster) -> None:
        options = "--mem-retry --mem=100 : -w n2 --mem-retry --mem=40"
        job = submit(cluster, "srun --het-group=1 burn hold 50", options)
        assert job.record("n1", run=1)["restart_count"] == 1
        assert finish(cluster, job) == "COMPLETED"
        assert f"job {job.id}+1 on n2" in job.read("output")

    @pytest.mark.parametrize(
        ("script", "options", "state", "words"),
        [
            ("burn hold 60", "", "OUT_OF_MEMORY", ""),
            ("burn hold 60", "--mem-retry --no-requeue", "OUT_OF_MEMORY", "has --no-requeue"),
            ("burn hold 60", "--mem-retry=40M", "OUT_OF_MEMORY", "MAX is not above the request"),
            ("exit 1", "--mem-retry", "FAILED", ""),
            ("srun -N1 -w n2 burn hold 60; true", "--mem-retry -N2", "COMPLETED", ""),
            ("burn hold 60; scancel $SLURM_JOB_ID; sleep 300", "--mem-retry", "CANCELLED", ""),
            ("srun -N1 -w n2 --mem=20 burn hold 60", "--mem-retry -N2", "FAILED", "srun's own"),
        ],
    )
    def test_a_job_that_must_not_run_again(
        self, cluster: Cluster, script: str, options: str, state: str, words: str
    ) -> None:
        job = submit(cluster, script, f"--mem=40 {options}")
        assert finish(cluster, job) == state
        assert shown(cluster, job, "Restarts") == ["0"]
        assert words in said(job) + job.read("output")

    def test_a_job_that_it_submits_does_not_inherit_it(self, cluster: Cluster) -> None:
        script = "srun true; sbatch --parsable -w n1 -o inner --mem=40 --wrap 'burn hold 60'"
        outer = submit(cluster, script, "--mem=100 --mem-retry")
        finish(cluster, outer)
        inner = Job(cluster, int(outer.read("output")), outer.folder)
        assert finish(cluster, inner) == "OUT_OF_MEMORY"

    def test_the_output_is_written_with_the_owners_rights(self, cluster: Cluster) -> None:
        secret = f"{cluster.new_folder('user2')}/secret"
        cluster.write(secret, "mine\n", 0o600)
        script = f"ln -sf {secret} output; burn hold 60"
        job = submit(cluster, script, "--mem=40 --mem-retry=40M -J 'x Restarts=9 Reason=None'")
        assert finish(cluster, job) == "OUT_OF_MEMORY"
        assert f"job {job.id} on n1 ran out of memory with --mem=40M" in cluster.slurmd_log()
        assert cluster.read(secret) == "mine\n"

    def test_a_bad_max_stops_the_submission(self, cluster: Cluster) -> None:
        result = cluster.run("sbatch --mem-retry='1G;id' --wrap true", user="user1", check=False)
        assert result.status != 0
        assert "such as 500M or 64G" in result.stderr


def assert_stops_at_50(cluster: Cluster) -> None:
    job = submit(cluster, "burn hold 60", "--mem=40 --mem-retry")
    assert finish(cluster, job) == "OUT_OF_MEMORY"
    assert retries(job.read("output")) == [(40, 50)]
    assert "allow no more" in job.read("output")


@pytest.mark.slow
@pytest.mark.site(slurm={"AccountingStorageEnforce": "limits,qos"})
@pytest.mark.parametrize(
    ("holder", "limit"), [("qos normal", "MaxTRESPerJob"), ("user user1", "MaxTRESPerNode")]
)
def test_the_default_max_is_the_accounts(cluster: Cluster, holder: str, limit: str) -> None:
    cluster.run("sacctmgr -i add account lab; sacctmgr -i add user user1 account=lab")
    try:
        cluster.run(f"sacctmgr -i modify {holder} set {limit}=mem=50")
        poll(lambda: "=mem=50" in cluster.run("scontrol show assoc_mgr").stdout, "the limit")
        assert_stops_at_50(cluster)
    finally:
        cluster.run(f"sacctmgr -i modify {holder} set {limit}=mem=-1")
        cluster.run("sacctmgr -i delete user user1; sacctmgr -i delete account lab")


@pytest.mark.slow
@pytest.mark.site(SIZING)
class TestLimits:
    @pytest.mark.parametrize("limit", ["MaxMemPerNode", "MaxMemPerCPU"])
    def test_the_default_max_is_the_partitions(self, cluster: Cluster, limit: str) -> None:
        cluster.run(f"scontrol update PartitionName=all {limit}=50")
        try:
            assert_stops_at_50(cluster)
        finally:
            cluster.run("scontrol update PartitionName=all MaxMemPerNode=0")

    def test_a_slow_controller_does_not_hold_the_epilog(self, cluster: Cluster) -> None:
        folder = cluster.new_folder()
        wait = f'#!/bin/sh\n/usr/local/bin/burn await {folder}/go\nexec {folder}/scontrol "$@"\n'
        cluster.write(f"{folder}/slow", wait, 0o755)
        cluster.run("cp /usr/bin/scontrol . && mount --bind slow /usr/bin/scontrol", folder=folder)
        try:
            job = submit(cluster, "burn hold 50", "--mem=40 --mem-retry")
            job.wait()
        finally:
            cluster.run(f"touch {folder}/go; umount --lazy /usr/bin/scontrol")
        assert f"retrying job {job.id}: slurmctld or a file system is slow" in cluster.slurmd_log()
        poll(lambda: retries(job.read("output")), "the late retry")
        assert finish(cluster, job) == "COMPLETED"


REFUSE_CHANGES = """
function slurm_job_submit() return slurm.SUCCESS end
function slurm_job_modify(change, job, partitions, uid)
    return uid == 0 and slurm.SUCCESS or slurm.ERROR
end
"""


@pytest.mark.slow
@pytest.mark.site(
    slurm={"JobSubmitPlugins": "lua"}, files={"/etc/slurm/job_submit.lua": REFUSE_CHANGES}
)
def test_a_job_whose_update_is_refused_ends_and_says_why(cluster: Cluster) -> None:
    job = submit(cluster, "burn hold 60", "--mem=40 --mem-retry --mem-auto")
    assert finish(cluster, job) == "CANCELLED"
    assert "will not run again, as Slurm did not grant --mem=" in job.read("output")
    assert "lacks CliFilterPlugins=highwater" in said(job)


@pytest.mark.slow
@pytest.mark.site(slurm=SIZING.slurm, spank="retries=0")
def test_the_sites_switch(cluster: Cluster) -> None:
    job = submit(cluster, "burn hold 60", "--mem=40 --mem-retry --mem-auto -J off")
    assert finish(cluster, job) == "OUT_OF_MEMORY"
    assert said(job).count("this site has turned retries off") == 2


@pytest.mark.slow
@pytest.mark.guests("24.11-v2")
@pytest.mark.site(slurm={"PrologFlags": "RunInJob", "JobRequeue": "0"})
def test_a_retry_where_the_extern_step_runs_the_epilog(cluster: Cluster) -> None:
    job = submit(cluster, "burn hold 50", "--mem=40 --mem-retry")
    assert finish(cluster, job) == "COMPLETED"
    assert len(retries(job.read("output"))) == 1


@pytest.mark.slow
@pytest.mark.site(SIZING)
class TestAuto:
    def test_a_wrong_guess_costs_only_time(self, cluster: Cluster) -> None:
        name, shape = new_name(), "-c2 --mem-per-cpu=150"
        make_history(cluster, name, [5, 6, 7], shape)
        job = sized(cluster, "burn hold 200", f"-J {name}8 {shape}")
        assert finish(cluster, job) == "COMPLETED"
        ((asked, more),) = retries(job.read("output"))
        assert (asked < 100, more) == (True, 150)

        def requests() -> list[int] | None:
            lines = cluster.run("highwater backtest --each", user="user1").stdout.splitlines()
            runs = [run for run in map(json.loads, lines) if run["name"].startswith(name)]
            sizes = sorted(run["request_bytes"] // MIB for run in runs)
            return sizes if sum(bool(run["need_bytes"]) for run in runs) == 4 else None

        # The run that was killed is there with the request that it had.
        assert poll(requests, "the last run in accounting") == [2 * asked] + [300] * 4

    def test_what_it_leaves_alone(self, cluster: Cluster) -> None:
        name = new_name()
        make_history(cluster, name, [5, 6, 7], "-n2 --mem=2000")
        for options, words in {
            f"-J {name}1 -n2 --no-requeue": "stands, as the job has --no-requeue",
            f"-J {name}1 -n2 --no-requeue --mem-auto=no-retry": "in place of 2000M",
            f"-J {name}1 -n1": "stands, with 0 of the 3",
            f"-J {name}1 -c2": "stands, with 0 of the 3",
            "-J other -n2": "stands, with 0 of the 3",
            "-n2": "give --job-name",
            f"-J {name}1 -n2 --mem=0": "stands, as it takes a size",
        }.items():
            assert words in dry_run(cluster, f"--mem=2000 --mem-auto {options}")
        ask = "sh -c 'squeue -hj $SLURM_JOB_ID -o %m'"
        for command in ("srun", "salloc"):
            call = f"{command} -J {name}1 -n2 --mem=2000 --mem-auto {ask}"
            result = cluster.run(call, user="user1")
            assert "stands, as only a job from sbatch can run again" in result.stderr
            assert set(result.stdout.split()) == {"2000M"}

        folder = cluster.new_folder()
        cluster.write(f"{folder}/{name}2", "#!/bin/sh\n#SBATCH --mem-auto -n2 --mem=2G\n", 0o755)
        call = f"sbatch --test-only {folder}/{name}2 -n 1"
        poll(lambda: "in place of 2G" in cluster.run(call, user="user1").stderr, "a size", 60)

    def test_a_loop_asks_a_silent_slurmdbd_once(self, cluster: Cluster) -> None:
        folder = cluster.new_folder()
        cluster.write(f"{folder}/sacct", "#!/bin/sh\necho >>calls\nburn await go\n", 0o755)
        loop = "for n in {a..e}; do sbatch --test-only --mem=1G --mem-auto -J $n --wrap true; done"
        call = f"export PATH=$PWD:$PATH XDG_CACHE_HOME=$PWD; {loop}; burn await calls; touch go"
        result = cluster.run(call, user="user1", folder=folder)
        assert result.stderr.count("stands, as slurmdbd has not answered within 2s") == 5
        assert cluster.read(f"{folder}/calls") == "\n"

    def test_an_array_is_resized_from_its_finished_tasks(self, cluster: Cluster) -> None:
        script = (
            "echo started; [ $SLURM_ARRAY_TASK_ID = 4 ] && burn ready up await go\n"
            "burn hold $((SLURM_ARRAY_TASK_ID == 6 ? 200 : 5))"
        )
        job = submit(cluster, script, "-a 1-6%1 -o output.%a --mem=300 --comment='my sweep'")
        job.await_file("up")

        def apply(user: str) -> str:
            result = cluster.run(f"highwater advise {job.id} --apply", user=user, check=False)
            return result.stdout + result.stderr

        poll(lambda: "from 3 runs" in apply("user1"), "three tasks in accounting", pause=2)
        assert "another user's" in apply("user2")
        found = re.search(r"2 tasks: --mem=(\d+)M in place of 300M", apply("root"))
        assert found
        job.touch("go")
        finish(cluster, job)
        assert shown(cluster, job, "JobState") == ["COMPLETED"] * 6
        assert shown(cluster, job, "MinMemoryNode").count(f"{found[1]}M") == 1
        assert retries(job.read("output.6.run-1")) == [(int(found[1]), 300)]

    def test_an_array_whose_tasks_are_killed_is_raised(self, cluster: Cluster) -> None:
        script = "[ $SLURM_ARRAY_TASK_ID = 3 ] && exec burn ready up await go\nburn hold 50"
        job = submit(cluster, script, "-a 1-9:2%1 -o output.%a --mem=40")
        job.await_file("up")
        call = f"highwater advise {job.id} --apply"
        poll(lambda: "3 tasks: --mem=" in cluster.run(call, check=False).stdout, "the kill")
        job.touch("go")
        finish(cluster, job)
        assert sorted(shown(cluster, job, "JobState")) == ["COMPLETED"] * 4 + ["OUT_OF_MEMORY"]

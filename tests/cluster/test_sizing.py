"""Jobs that size themselves: --mem-retry, --mem-auto, advise --apply and backtest.

test_pipelines.py has the ordinary retries, and what becomes of the jobs that wait for them.
"""

import dataclasses
import json
import re
from collections.abc import Iterator

import pytest

from harness.accounting import MIB
from harness.cluster import Cluster
from harness.host import poll
from harness.jobs import Job
from harness.retries import (
    SIZING,
    all_runs,
    dry_run,
    finish,
    make_history,
    new_name,
    retries,
    shown,
    submit,
)

OFF_SWITCH = "/run/highwater/off"


def said(job: Job) -> str:
    assert job.result
    return job.result.stderr


@pytest.mark.anywhere
@pytest.mark.concurrent
@pytest.mark.site(SIZING)
class TestRetry:
    def test_a_job_is_tried_at_its_max_and_then_fails(self, cluster: Cluster) -> None:
        options = "--mem=30 --mem-retry=50M --open-mode=append -e 'err-%N-%6j'"
        job = submit(cluster, "echo started; burn hold 60", options)
        assert finish(cluster, job) == "OUT_OF_MEMORY"
        assert job.read("output") == "started\n" * 2
        # %N is the host's name before Slurm 25.11, and the node's from then on.
        name = "guest" if cluster.guest.release < "25.11" else "n1"
        errors = job.read(f"err-{name}-{job.id:06}")
        assert retries(errors) == [(30, 50)]
        assert "will not run again, as it has reached the MAX" in errors

    @pytest.mark.parametrize("options", ["--mem=40", pytest.param("", id="by-default")])
    def test_under_a_default_for_each_gpu_the_size_in_force_is_raised(
        self, cluster: Cluster, options: str
    ) -> None:
        job = submit(
            cluster,
            "/usr/local/bin/burn hold 45",
            f"--gres=gpu:1 {options} --mem-retry --export=NIL",
        )
        assert finish(cluster, job) == "COMPLETED"
        ((asked, more),) = retries(job.read("output.run-1"))
        assert asked == 40
        assert job.record(run=1)["requested_bytes"] == more * MIB

    def test_sbatch_and_the_mail_wait_for_the_last_run(self, cluster: Cluster) -> None:
        address = new_name()
        options = f"--mem=40 --mem-retry --wait --mail-type=END,FAIL --mail-user={address}"
        job = submit(cluster, "burn hold 45 && echo held", options)
        assert job.read("output") == "held\n"
        assert f"job {job.id} on n1 ran out of memory with --mem=40M" in job.read("output.run-1")

        cluster.await_file(f"/scratch/{address}.Ended")
        subject, _, body = cluster.read(f"/scratch/{address}.Ended").partition("\n")
        assert "COMPLETED" in subject
        assert re.match(rf"job {job.id} .*needed 4\dM", body), body
        assert not cluster.exists(f"/scratch/{address}.Failed")

    @pytest.mark.parametrize(
        ("script", "state", "line"),
        [
            ("exit 1", "FAILED", None),
            ("trap '' TERM; scancel $SLURM_JOB_ID; burn hold 60", "CANCELLED", None),
            ("srun --mem=20 burn hold 60", "FAILED", "not retried, as the limit was that of an"),
        ],
    )
    def test_a_job_that_must_not_run_again(
        self, cluster: Cluster, script: str, state: str, line: str | None
    ) -> None:
        job = submit(cluster, script, "--mem=40 --mem-retry")
        job.wait()
        assert finish(cluster, job) == state
        assert shown(cluster, job, "Restarts") == ["0"]
        assert line in job.read("output") if line else "run again" not in job.read("output")

    def test_a_job_that_it_submits_does_not_inherit_it(self, cluster: Cluster) -> None:
        script = "sbatch --parsable -w n1 -o inner --mem=40 --wrap 'burn hold 60'"
        outer = submit(cluster, script, "--mem=100 --mem-retry")
        outer.wait()
        inner = Job(cluster, int(outer.read("output")), outer.folder)
        assert finish(cluster, inner) == "OUT_OF_MEMORY"

    def test_the_output_is_touched_only_with_the_owners_rights(self, cluster: Cluster) -> None:
        secret = f"{cluster.new_folder('user2')}/secret"
        cluster.write(secret, "mine\n", 0o600)
        script = f'[ "$SLURM_RESTART_COUNT" ] || {{ ln -sf {secret} output; burn hold 60; }}'
        job = submit(cluster, script, "--mem=40 --mem-retry -J 'x Restarts=9 JobState=FAILED'")
        job.wait()
        cluster.run(f"scancel {job.id}")
        assert f"job {job.id} on n1 ran out of memory with --mem=40M" in cluster.slurmd_log()
        assert cluster.read(secret) == "mine\n"

    def test_what_sbatch_says_of_a_retry_that_cannot_be(self, cluster: Cluster) -> None:
        assert "has --no-requeue" in dry_run(cluster, "--mem-retry --no-requeue")
        assert "MAX is not above the request" in dry_run(cluster, "--mem=40 --mem-retry=40M")
        result = cluster.run("sbatch --mem-retry='1G;id' --wrap true", user="user1", check=False)
        assert result.status != 0
        assert "such as 500M or 64G" in result.stderr

    @pytest.mark.parametrize("first", ["--mem-retry", ""])
    def test_a_component_of_a_heterogeneous_job(self, cluster: Cluster, first: str) -> None:
        options = f"{first} --mem=100 : -w n2 --mem-retry --mem=40"
        job = submit(cluster, "srun --het-group=1 burn hold 50", options)
        assert job.record("n1", run=1)["restart_count"] == 1
        assert finish(cluster, job) == "COMPLETED"
        assert f"job {job.id}+1 on n2" in job.read("output.run-1")


@pytest.mark.anywhere
@pytest.mark.site(SIZING)
class TestMishaps:
    def test_a_retry_needs_neither_the_sampler_nor_a_controller_that_is_up(
        self, cluster: Cluster
    ) -> None:
        cluster.run(f"mkdir -p $(dirname {OFF_SWITCH}) && touch {OFF_SWITCH}")
        try:
            script = "burn ready up await go; burn hold 45; status=$?; touch killed; exit $status"
            job = submit(cluster, script, "--mem=40 --mem-retry")
            job.await_file("up")
        finally:
            cluster.run(f"rm {OFF_SWITCH}")
        on_success, on_failure = (
            cluster.sbatch("true", f"-d {kind}:{job.id} --kill-on-invalid-dep=yes")
            for kind in ("afterok", "afternotok")
        )
        cluster.run("systemctl stop slurmctld")
        try:
            job.touch("go")
            job.await_file("killed")
            cluster.run("sleep 15")
        finally:
            cluster.run("systemctl start slurmctld")
        assert finish(cluster, job) == "COMPLETED"
        assert retries(job.read("output.run-1")) == [(40, 80)]
        assert finish(cluster, on_success) == "COMPLETED"
        assert finish(cluster, on_failure) == "CANCELLED"

    def test_a_cancel_just_before_the_requeue_wins(self, cluster: Cluster) -> None:
        folder = cluster.new_folder()
        cancels_first = (
            f'#!/bin/bash -p\n[ "$2" = requeue ] && scancel "$4"\nexec {folder}/scontrol "$@"\n'
        )
        cluster.write(f"{folder}/wrapper", cancels_first, 0o755)
        mount = "cp /usr/bin/scontrol . && mount --bind wrapper /usr/bin/scontrol"
        cluster.run(mount, folder=folder)
        try:
            job = submit(cluster, "burn hold 45", "--mem=40 --mem-retry")
            job.wait()
        finally:
            cluster.run("umount --lazy /usr/bin/scontrol")
        assert finish(cluster, job) == "CANCELLED"
        assert shown(cluster, job, "Restarts") == ["0"]
        assert "run again" not in job.read("output")

    @pytest.mark.guests("22.05-v1")
    def test_a_cgroup_that_slurm_left_behind_does_not_fail_the_next_run(
        self, cluster: Cluster
    ) -> None:
        script = "burn ready up await go; burn hold 45 && echo held"
        job = submit(cluster, script, "--mem=40 --mem-retry")
        job.await_file("up")
        cluster.run(f"cd /sys/fs/cgroup/memory/slurm_n1/uid_*/job_{job.id} && mkdir obstacle")
        job.touch("go")
        finish(cluster, job)
        assert job.read("output") == "held\n"

    def test_a_hidden_partitions_limit_bounds_a_retry(self, cluster: Cluster) -> None:
        cluster.run("scontrol create PartitionName=hidden Nodes=ALL Hidden=YES MaxMemPerNode=50")
        try:
            assert_stops_at_50(cluster, "-p hidden")
        finally:
            cluster.cancel_all()
            cluster.run("scontrol delete PartitionName=hidden")

    def test_a_kill_that_was_retried_counts_in_the_metrics(self, cluster: Cluster) -> None:
        def killed() -> int:
            text = cluster.run("SLURMD_NODENAME=n2 highwater metrics").stdout
            return sum(map(int, re.findall(r"^highwater_recently_killed_jobs (\d+)", text, re.M)))

        cluster.run(f"rm -rf {SIZING.state_folder('n2')}/jobs/*")
        job = submit(cluster, "burn hold 45", "-w n2 --mem=40 --mem-retry")
        assert finish(cluster, job) == "COMPLETED"
        assert killed() == 1


def assert_stops_at_50(cluster: Cluster, options: str = "") -> None:
    job = submit(cluster, "burn hold 60", f"--mem=40 --mem-retry {options}")
    assert finish(cluster, job) == "OUT_OF_MEMORY"
    assert retries(job.read("output.run-1")) == [(40, 50)]
    assert "allow no more" in job.read("output")


@pytest.fixture
def _lab(cluster: Cluster) -> Iterator[None]:
    """user1 is in the account "lab", which is below "faculty", and has the QOS "own"."""
    cluster.run("""sacctmgr -i <<END
        add qos own
        add account faculty
        add account lab parent=faculty
        add user user1 account=lab qos=own defaultqos=own
END""")
    yield
    cluster.cancel_all()
    cluster.run("""sacctmgr -i <<END
        delete user user1
        delete account lab
        delete account faculty
        delete qos own
END""")


ENFORCING = dataclasses.replace(
    SIZING,
    slurm={**SIZING.slurm, "AccountingStorageEnforce": "limits,qos", "PrivateData": "usage,users"},
)


@pytest.mark.anywhere
@pytest.mark.site(ENFORCING)
@pytest.mark.usefixtures("_lab")
class TestAccountingLimits:
    @pytest.mark.parametrize(
        ("holder", "limit"),
        [
            ("qos own", "MaxTRESPerUser"),
            ("qos own", "MaxTRESPerAccount"),
            ("account faculty", "GrpTRES"),
            ("user user1", "MaxTRESPerNode"),
        ],
    )
    def test_a_retry_is_never_too_large_to_start(
        self, cluster: Cluster, holder: str, limit: str
    ) -> None:
        cluster.run(f"sacctmgr -i modify {holder} set {limit}=mem=50")
        poll(lambda: re.search(r"mem=50\b", limits_with_a_job(cluster)), "the limit", pause=3)
        assert_stops_at_50(cluster)

    def test_a_job_is_not_lowered_past_its_qos(self, cluster: Cluster) -> None:
        cluster.run("sacctmgr -i modify qos own set MinTRESPerJob=mem=1500")
        poll(lambda: "mem=1500" in limits_with_a_job(cluster), "the limit", pause=3)
        name = new_name()
        make_history(cluster, name, [1, 2, 3], "--mem=2000")
        job = submit(cluster, "true", f"-J {name} --mem=2000 --mem-auto")
        assert "--mem=1500M in place of 2000M" in said(job)
        assert finish(cluster, job) == "COMPLETED"


def limits_with_a_job(cluster: Cluster) -> str:
    """slurmctld shows a QOS's limits for each user and account only once they have submitted."""
    cluster.run("scancel $(sbatch --parsable --hold --wrap true)", user="user1", check=False)
    return cluster.run("scontrol show assoc_mgr").stdout


REFUSE_CHANGES = """
function slurm_job_submit() return slurm.SUCCESS end
function slurm_job_modify(change, job, partitions, uid)
    return uid == 0 and slurm.SUCCESS or slurm.ERROR
end
"""


@pytest.mark.site(
    slurm={"JobSubmitPlugins": "lua"}, files={"/etc/slurm/job_submit.lua": REFUSE_CHANGES}
)
def test_a_job_whose_update_is_refused_ends_and_says_why(cluster: Cluster) -> None:
    job = submit(cluster, "burn hold 60", "--mem=40 --mem-retry --mem-auto")
    assert finish(cluster, job) == "CANCELLED"
    assert "will not run again, as Slurm did not grant --mem=" in job.read("output")
    assert "lacks CliFilterPlugins=highwater" in said(job)


@pytest.mark.site(SIZING, spank="retries=0")
def test_the_sites_switch(cluster: Cluster) -> None:
    job = submit(cluster, "burn hold 60", "--mem=40 --mem-retry --mem-auto -J off")
    assert finish(cluster, job) == "OUT_OF_MEMORY"
    assert said(job).count("this site has turned retries off") == 2


@pytest.mark.guests("newer")
@pytest.mark.site(
    slurm={
        "PrologFlags": "RunInJob",
        "JobRequeue": "0",
        "SlurmdParameters": "config_overrides,contain_spank",
    }
)
def test_a_retry_where_slurm_contains_the_epilog_and_the_hooks(cluster: Cluster) -> None:
    job = submit(cluster, "srun burn hold 50", "--mem=40 --mem-retry")
    assert finish(cluster, job) == "COMPLETED"
    assert len(retries(job.read("output.run-1"))) == 1


@pytest.mark.anywhere
@pytest.mark.site(SIZING)
class TestAuto:
    def test_a_wrong_guess_costs_only_time(self, cluster: Cluster) -> None:
        name, shape = new_name(), "-c2 --mem-per-cpu=150"
        make_history(cluster, f"nf-{name}_(s1)", [5, 6, 7], shape)
        is_lowered = '[ "$SLURM_MEM_PER_CPU" -lt 150 ]'
        scripts = {
            "ran out of memory": "burn hold 200 || sleep 1000",
            "failed": f"! {is_lowered}",
            "timed out": f"! {is_lowered} || sleep 1000",
        }
        jobs = {}
        for ending, script in scripts.items():
            limit = "-t 1 -a 1" if ending == "timed out" else ""
            options = f"-J 'nf-{name}_(liver)' {shape} {limit} --mem-auto --hold"
            jobs[ending] = submit(
                cluster, f"{script}\nstatus=$?; echo ended; exit $status", options
            )
            cluster.write(f"{jobs[ending].folder}/output", "stale\n", 0o666)

        # An array remembers a timeout for good, even if the task is requeued after it.
        after_array = f"-d afterok:{jobs['timed out'].id} --kill-on-invalid-dep=yes"
        merge = cluster.sbatch("true", after_array)
        cluster.run(f"scontrol release {','.join(str(job.id) for job in jobs.values())}")

        lowered = []
        for ending, job in jobs.items():
            job.wait(run=1)
            assert finish(cluster, job) == "COMPLETED"
            assert job.read("output") == "ended\n"
            ((asked, more),) = retries(job.read("output.run-1"))
            assert more == 150
            assert f"--mem-per-cpu={asked}M in place of 150M, from 3 runs" in said(job)
            assert f"{ending} with --mem-per-cpu={asked}M" in job.read("output.run-1")
            lowered.append(2 * asked)
        assert finish(cluster, merge) == "COMPLETED"

        def requests() -> set[int] | None:
            lines = cluster.run("highwater backtest --each", user="user1").stdout.splitlines()
            runs = [run for run in map(json.loads, lines) if name in run["name"]]
            return {run["request_bytes"] // MIB for run in runs} if len(runs) > 6 else None

        # A run that was requeued is there with the request that it had.
        assert poll(requests, "the runs in accounting", pause=5) == {*lowered, 300}

    def test_what_it_leaves_alone(self, cluster: Cluster) -> None:
        name = new_name()
        make_history(cluster, f"{name}0", [5, 6, 7], "-n2 --mem=2000")
        for options, words in {
            f"-J {name}1 -n2 --no-requeue": "stands, as the job has --no-requeue",
            f"-J {name}1 -n2 --no-requeue --mem-auto=no-retry": "in place of 2000M",
            f"-J {name}1 -n1": "stands, as no run of",
            f"-J {name}1 -c2": "stands, as no run of",
            "-J other -n2": "stands, as no run of",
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
        assert "in place of 2G" in cluster.run(call, user="user1").stderr

    def test_a_slow_slurmdbd_is_asked_once_and_its_last_answer_serves_meanwhile(
        self, cluster: Cluster
    ) -> None:
        folder = cluster.new_folder()
        cluster.write(f"{folder}/sacct", "#!/bin/sh\necho >>calls\nburn await go\nrm go\n", 0o755)

        def submit_twice() -> str:
            call = "sbatch --test-only --mem=1G --mem-auto -J work --wrap true"
            script = f"export PATH=$PWD:$PATH XDG_CACHE_HOME=$PWD; {call}; {call}"
            return cluster.run(script, user="user1", folder=folder).stderr

        def answer() -> None:
            lock = "flock highwater/*.lock true"
            cluster.run(f"burn await calls; touch go; {lock}", user="user1", folder=folder)

        assert submit_twice().count("stands, as slurmdbd has not answered within 2s") == 2
        answer()
        assert cluster.read(f"{folder}/calls") == "\n"

        # The file's time tells the answer's age.
        cluster.run("rm calls; touch -d '1 hour ago' highwater/*", folder=folder)
        assert submit_twice().count("stands, as no run of") == 2
        answer()
        assert cluster.read(f"{folder}/calls") == "\n"

    def test_an_array_is_resized_from_its_finished_tasks(self, cluster: Cluster) -> None:
        script = "burn hold $((SLURM_ARRAY_TASK_ID == 4 ? 200 : 5))"
        job = submit(cluster, script, "-a 1-4 -o output.%a --mem=300 --comment='my sweep' --hold")
        cluster.run(f"scontrol release {job.id}_[1-3]")

        def apply(user: str) -> str:
            result = cluster.run(f"highwater advise {job.id} --apply", user=user, check=False)
            return result.stdout + result.stderr

        poll(lambda: "from 3 runs" in apply("user1"), "three tasks in accounting", pause=10)
        assert "another user's" in apply("user2")
        found = re.search(r"1 task: --mem=(\d+)M in place of 300M", apply("root"))
        assert found
        cluster.run(f"scontrol release {job.id}_4")
        finish(cluster, job)
        assert shown(cluster, job, "JobState") == ["COMPLETED"] * 4
        assert retries(all_runs(cluster, job, "output.4")) == [(int(found[1]), 300)]

    def test_an_array_whose_tasks_are_killed_is_raised(self, cluster: Cluster) -> None:
        script = "[ $SLURM_ARRAY_TASK_ID = 3 ] && exec burn ready up await go\nburn hold 50"
        job = submit(cluster, script, "-a 1-9:2%1 -o output.%a --mem=40")
        job.await_file("up")
        call = f"highwater advise {job.id} --apply"

        # This site hides its partitions, and so their limits, from users.
        poll(lambda: "an admin" in cluster.run(call, user="user1", check=False).stderr, "a kill")
        assert "3 tasks: --mem=" in cluster.run(call).stdout
        job.touch("go")
        finish(cluster, job)
        assert sorted(shown(cluster, job, "JobState")) == ["COMPLETED"] * 4 + ["OUT_OF_MEMORY"]

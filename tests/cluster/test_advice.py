"""Following the advice never kills or cripples a job: each test runs its job again as advised."""

import dataclasses
import json
import re
import secrets

import pytest

from harness import reruns
from harness.accounting import MIB
from harness.advice import accounted, advised, mib_of, next_time, options, survives
from harness.cases import about, barrier
from harness.cluster import NFS, Cluster
from harness.command import ask, refusal
from harness.host import poll
from harness.jobs import Job
from harness.sites import CONTAIN, stock

pytestmark = [pytest.mark.site(reruns.SITE), pytest.mark.anywhere]
concurrent = pytest.mark.concurrent


@concurrent
class TestFormOfTheRequest:
    @pytest.mark.parametrize(
        ("form", "shape"), [("--mem-per-cpu", "-n3"), ("--mem-per-gpu", "-n3 --gpus-per-task=1")]
    )
    def test_each_step_must_fit_its_own_share(
        self, cluster: Cluster, form: str, shape: str
    ) -> None:
        script = """for size in 10 11 100; do
            srun --exact -n1 burn hold $size ready $size await 10 await 11 await 100 &
        done; wait"""
        option = advised(cluster, cluster.sbatch(script, f"{shape} {form}=400 --mem-report"))
        assert option.startswith(f"{form}=")
        assert 110 <= mib_of(option) <= 130
        assert survives(cluster.sbatch(script, f"{shape} {option}"))

    def test_a_job_is_not_taken_for_the_one_that_submitted_it(self, cluster: Cluster) -> None:
        for parents, own in (
            ("-n2 --mem-per-cpu=100", "--mem=1000"),
            ("--mem-per-cpu=100", "-n4 --mem=400"),
            ("--mem=400", "-n4 --mem-per-cpu=100"),
        ):
            call = f"sbatch --parsable -w n1 -o child {own} --mem-report --wrap 'burn hold 60'"
            parent = cluster.sbatch(call, parents)
            child = Job(cluster, int(parent.output()), parent.folder)
            child.wait()
            (option,) = options(child.read("child"))
            assert option.partition("=")[0] == own.split()[-1].partition("=")[0]
            assert survives(cluster.sbatch("burn hold 60", f"{own.rpartition(' ')[0]} {option}"))

    def test_sruns_that_ask_for_themselves_still_run_side_by_side(self, cluster: Cluster) -> None:
        script = """srun --exact -n1 --mem=100 burn hold 10 ready a await b sleep 2 &
            srun --exact -n1 --mem=100 burn hold 10 ready b await a sleep 2; wait"""
        job = cluster.sbatch(script, "-n2 --mem=1000 --mem-report")
        assert advised(cluster, job) == "--mem=200M"
        assert survives(cluster.sbatch(script, "-n2 --mem=200M"))

    def test_an_srun_that_asks_for_all_of_the_job_is_not_refused(self, cluster: Cluster) -> None:
        script = "srun --mem=300 burn hold 10"
        option = advised(cluster, cluster.sbatch(script, "--mem=300 --mem-report"))
        assert survives(cluster.sbatch(script, option))


def test_an_exclusive_job_is_advised_for_the_cpus_of_its_step(cluster: Cluster) -> None:
    work = "--exclusive -n1 burn hold 75"
    option = advised(cluster, cluster.srun(f"--mem-per-cpu=1000 --mem-report {work}"))
    assert option.startswith("--mem-per-cpu=")
    assert 83 <= mib_of(option) <= 100
    assert survives(cluster.srun(f"{option} {work}"))


@concurrent
class TestFiles:
    @pytest.mark.parametrize(
        "use", ["map f repeat 5 { reread }", "repeat 5 { read f }"], ids=["mapped", "read"]
    )
    def test_a_file_that_is_used_again_keeps_its_room(self, cluster: Cluster, use: str) -> None:
        script = f"exec burn sparse f 80 {use} sleep 3"
        job = cluster.sbatch(script, "--mem=500 --mem-report")
        option = advised(cluster, job)
        assert 88 <= mib_of(option) <= 130
        assert re.search(r"files +\d+M .* bare need of \d+[KM]", job.output())
        again = cluster.sbatch(script, option)
        assert survives(again)
        assert again.record()["refaulted_bytes"] < 8 * MIB

    def test_a_locked_file_fits_when_the_cache_is_cold(self, cluster: Cluster) -> None:
        file = f"{cluster.new_folder()}/table"
        cluster.run(f"burn write {file} 60 read {file}", user="user1")
        script = f"exec burn map {file} lock sleep 3"
        job = cluster.sbatch(script, "--propagate=NONE --mem=500 --mem-report")
        assert job.record()["need_bytes"] < 20 * MIB
        assert job.record()["mapped_files_bytes"] / MIB == about(63)
        option = advised(cluster, job)
        assert 66 <= mib_of(option) <= 100

        cluster.run(f"burn evict {file}")
        again = cluster.sbatch(script, f"--propagate=NONE {option}")
        assert survives(again)
        assert again.record()["need_bytes"] >= 60 * MIB


@pytest.mark.guests("22.05-v2", "newer")
def test_a_writer_to_a_slow_nfs_server_gets_room_for_its_dirty_pages(cluster: Cluster) -> None:
    def with_server_stalled(option: str) -> Job:
        file = f"{NFS}/$SLURM_JOB_ID"
        script = f"exec burn hold 10 ready up await go write {file} 100"
        job = cluster.sbatch(f"touch {file}; {script}", f"{option} --mem-report")
        job.await_file("up")
        with cluster.frozen(exported):
            job.touch("go")
            job.await_checkpoint(
                lambda record: bool(record["oom_kills"] or record["dirty_peak_bytes"] > 95 * MIB)
            )
        job.wait()
        cluster.run(f"rm {NFS}/{job.id}")
        return job

    with cluster.nfs("no_root_squash", 300) as exported:
        assert with_server_stalled("--mem=40").record()["oom_kills"] == 1
        option = advised(cluster, with_server_stalled("--mem=500"))
        assert mib_of(option) <= 160
        assert survives(with_server_stalled(option))


@concurrent
class TestRunsThatWereCutShort:
    @pytest.mark.parametrize("stop", ["exit 1", "ready up pause"], ids=["failed", "cancelled"])
    def test_an_unfinished_run_keeps_its_request(self, cluster: Cluster, stop: str) -> None:
        script = "exec burn hold 10 $STOP hold 70"
        job = cluster.sbatch(f"STOP='{stop}'; {script}", "--mem=300 --mem-report")
        if "pause" in stop:
            job.await_file("up")
            cluster.run(f"scancel {job.id}")
        assert advised(cluster, job) == "--mem=300M"
        assert "only a minimum" in next_time(job.output())
        again = cluster.sbatch(script, "--mem=300M")
        assert survives(again)

        both = cluster.run(f"highwater advise {job.id} {again.id}").stdout
        assert "1 run did not finish" in both
        assert options(both) == [again.record()["suggested_option"]]

    def test_a_step_killed_at_its_own_limit_is_told_to_raise_that(self, cluster: Cluster) -> None:
        job = cluster.sbatch("srun --mem=50 burn hold 90", "--mem=1000 --mem-report")
        assert advised(cluster, job) == "--mem=1000M"
        for_srun = job.record()["suggested_step_option"]
        for text in (job.output(), accounted(cluster, job)):
            assert f"{for_srun} for the srun of step 0" in next_time(text)
        assert survives(cluster.sbatch(f"srun {for_srun} burn hold 90", "--mem=1000M"))

    def test_a_steady_climb_gets_a_real_step_up(self, cluster: Cluster) -> None:
        script = "exec burn ramp 160 12"
        killed = cluster.sbatch(script, "--mem=50 --mem-report")
        option = advised(cluster, killed)
        again = cluster.sbatch(script, option)
        assert survives(again)

        both = ask(cluster, f"highwater advise {killed.id} {again.id}")
        assert both["suggested_option"] == again.record()["suggested_option"]
        assert (both["oom_runs"], both["suggestion_is_minimum"]) == (1, False)

    def test_a_kill_message_accounts_for_the_whole_limit(self, cluster: Cluster) -> None:
        script = "burn write /dev/shm/$SLURM_JOB_ID 70; srun burn hold 60"
        job = cluster.sbatch(script, "--mem=100")
        line = job.output().partition("just before")[2].splitlines()[0]
        parts = re.findall(r"(\d+)M", line.partition(";")[0])
        assert sum(map(int, parts)) == about(100)
        assert "70M shared and tmpfs" in line
        assert survives(cluster.sbatch(script, options(job.output())[0]))

    def test_a_step_killed_at_its_limit_shows_that_much_in_sacct(self, cluster: Cluster) -> None:
        work = "burn write f 100 sleep 12 hold 150"
        job = cluster.sbatch(f"srun --mem=80 {work}", "--mem=500")
        assert job.step("0")["State"] == "OUT_OF_MEMORY"
        assert job.step("0").mib("MaxRSS") == about(80)


@pytest.mark.guests("22.05-v2", "newer")
def test_a_job_killed_because_the_node_ran_out_keeps_its_request(cluster: Cluster) -> None:
    script = "exec burn ready up await go hold 150"
    job = cluster.sbatch(
        f"cut -d: -f3 /proc/self/cgroup >cgroup; {script}", "--mem=8000 --mem-report"
    )
    job.await_file("up")
    all_jobs = f"/sys/fs/cgroup{job.read('cgroup').partition('.scope/')[0]}.scope/memory.max"

    # A limit on Slurm's scope stands in for the node's memory. Whoever allocates just as the victim
    # exits can cause a second kill. A real node has many processes that would go before
    # "slurmstepd infinity", but here it is the only one, and the scope would end with it.
    cluster.run("pgrep -f 'slurmstepd [i]nfinity' | xargs -n1 choom -n -1000 -p")
    try:
        cluster.run(f"echo 100M >{all_jobs}")
        job.touch("go")
        job.wait()
    finally:
        cluster.run(f"echo max >{all_jobs}")
    assert advised(cluster, job) == "--mem=8000M"
    assert "the node ran out" in next_time(accounted(cluster, job))
    assert survives(cluster.sbatch(f"touch go; {script}", "--mem=8000M"))


@pytest.mark.site(dataclasses.replace(reruns.SITE, cgroup={"AllowedRAMSpace": "80"}))
@concurrent
def test_the_advice_allows_for_a_limit_below_the_request(cluster: Cluster) -> None:
    script = "exec burn hold 90"
    killed = cluster.sbatch(script, "--mem=100 --mem-report")
    assert killed.record()["oom_kills"] == 1
    again = cluster.sbatch(script, f"{advised(cluster, killed)} --mem-report")
    assert survives(again)
    option = advised(cluster, again)
    assert 0.8 * mib_of(option) >= 90 * 1.1
    assert survives(cluster.sbatch(script, option))


@pytest.mark.site(dataclasses.replace(reruns.SITE, cgroup={"AllowedRAMSpace": "120"}))
@pytest.mark.guests("22.05-v2", "newer")
@concurrent
def test_the_warning_and_the_advice_come_before_the_throttling(cluster: Cluster) -> None:
    job = cluster.sbatch(
        "exec burn block USR1 hold 91 catch USR1", "--mem=100 --mem-warn=90:USR1 --mem-report"
    )
    assert "90% of its limit of 100M" in job.output()
    option = advised(cluster, job)
    assert mib_of(option) >= 91 * 1.1
    again = cluster.sbatch("exec burn hold 91", option)
    assert survives(again)
    assert again.record()["charged_peak_bytes"] < again.record()["throttle_limit_bytes"]


@pytest.mark.site(CONTAIN)
@concurrent
def test_the_extern_step_does_not_make_a_report_partial(cluster: Cluster) -> None:
    script = "exec burn hold 60 sleep 3"
    job = cluster.sbatch(script, "--mem=500 --mem-report")
    assert "partial" not in job.output()
    assert "at least" not in job.output()
    assert survives(cluster.sbatch(script, advised(cluster, job)))


@concurrent
class TestTwoNodes:
    def test_the_report_file_offers_no_figure_of_one_node(self, cluster: Cluster) -> None:
        script = "srun burn rank 0 { hold 20 } rank 1 { hold 90 }"
        job = cluster.sbatch(script, "-N2 -n2 --mem=500 --mem-report=report.json")
        job.wait("n2")
        assert job.record()["suggested_mem_mib"] < 60
        report = json.loads(job.read("report.json"))
        assert (report["suggested_mem_mib"], report["suggested_option"]) == (None, None)
        (option,) = options(accounted(cluster, job))
        assert mib_of(option) == job.record("n2")["suggested_mem_mib"]
        assert survives(cluster.sbatch(script, f"-N2 -n2 {option}"), "n1", "n2")

    @pytest.mark.parametrize("others", [5, 40], ids=["it needs the most", "another needs more"])
    def test_the_fullest_node_is_set_against_its_own_share(
        self, cluster: Cluster, others: int
    ) -> None:
        script = f"srun burn hold {others} rank 3 {{ hold {85 - others} }} {barrier(4)}"
        job = cluster.sbatch(script, "-N2 -n4 --mem-per-cpu=100")
        job.wait("n2")
        text = accounted(cluster, job)
        assert re.search(r"needed 8\dM on n2, 8\d% of the 100M requested there", text), text
        (option,) = options(text)
        assert mib_of(option) == job.record("n2")["suggested_mem_per_cpu_mib"]
        assert survives(cluster.sbatch(script, f"-N2 -n4 {option}"), "n1", "n2")


@concurrent
class TestAllTheEvidence:
    def test_a_run_that_was_killed_and_requeued(self, cluster: Cluster) -> None:
        work = "srun burn hold 90"
        script = f"""[ -e ran ] && exec burn hold 10
            touch ran; {work}; scontrol requeue $SLURM_JOB_ID; sleep 600"""
        job = cluster.sbatch(script, "--mem=60 --requeue")
        job.wait()
        start = f"scontrol update JobId={job.id} StartTime=now"
        poll(lambda: cluster.run(start, check=False).status == 0, "the job to be pending again")
        job.wait(run=1)
        text = accounted(cluster, job)
        assert "1 earlier run, of which 1 ran out of memory" in text
        advice = ask(cluster, f"highwater advise {job.id}")
        assert (advice["runs"], advice["oom_runs"]) == (2, 1)
        assert options(text) == [advice["suggested_option"]]
        assert survives(cluster.sbatch(work, advice["suggested_option"]))

    def test_a_resized_job(self, cluster: Cluster) -> None:
        work = "srun burn hold 90"
        # srun can return before slurmctld knows that its step has ended, and a resize would then
        # lose that step's figures.
        script = f"""{work}
            until sacct -n -o State -j $SLURM_JOB_ID.0 | grep -q COMPLETED; do sleep 1; done
            scontrol update JobId=$SLURM_JOB_ID NumNodes=1
            . ./*resize.sh; srun burn hold 10"""
        job = cluster.sbatch(script, "-N2 --mem=500")
        job.wait()
        call = f"highwater advise {job.id}"
        poll(lambda: "COMPLETED after" in accounted(cluster, job), "accounting to hear of the end")
        assert "RESIZING" in cluster.run(f"sacct -DnX -o State -j {job.id}").stdout
        advice = ask(cluster, call)
        assert (advice["runs"], advice["need_max_bytes"] / MIB) == (1, about(92))
        if cluster.guest.release < "26.05":
            # Slurm loses the figures of the batch step, which ran across the change.
            assert advice["suggested_option"] == "--mem=500M"
        else:
            # A tenth more than 92M, and 8M for code, is just where rounding goes up a step.
            assert mib_of(advice["suggested_option"]) in (110, 120)
        assert survives(cluster.sbatch(work, f"-N2 {advice['suggested_option']}"), "n1", "n2")

    def test_a_job_that_began_before_the_window(self, cluster: Cluster) -> None:
        name = secrets.token_hex(4)
        work = "srun burn hold 90"
        script = f"{work}; sleep 3; date +%FT%T >since; srun burn hold 10"
        job = cluster.sbatch(script, f"--mem=500 -J {name}")
        job.sacct()
        advice = ask(cluster, f"highwater advise --name={name} --since={job.read('since').strip()}")
        assert (advice["runs"], advice["suggested_option"]) == (1, job.record()["suggested_option"])
        assert survives(cluster.sbatch(work, advice["suggested_option"]))

    def test_runs_are_grouped_by_name_and_chosen_in_many_ways(self, cluster: Cluster) -> None:
        tag = secrets.token_hex(4)
        small = cluster.sbatch("burn hold 20", f"-J {tag}_a --comment={tag}")
        array = cluster.sbatch("burn hold $SLURM_ARRAY_TASK_ID", f"-J {tag}_b --array=40,41,90")
        small.sacct()

        def runs(selection: str) -> int:
            count: int = ask(cluster, f"highwater advise {selection}")["runs"]
            return count

        array.wait()
        poll(lambda: runs(f"{small.id} {array.id}") == 4, "accounting to hear of every task")
        groups = {group["name"]: group for group in ask(cluster, "highwater advise")["groups"]}
        assert groups[f"{tag}_a"]["suggested_option"] == small.record()["suggested_option"]
        assert groups[f"{tag}_b"]["need_max_bytes"] / MIB == about(90)
        table = cluster.run("highwater advise", user="user1").stdout
        assert re.search(rf"{tag}_a .* {small.record()['suggested_option']}\n", table)

        assert runs(f"--name='{tag}_*'") == runs(f"--name={tag}_a,{tag}_b") == 4
        assert runs(f"--comment={tag}") == runs(f"-M test {small.id}") == 1
        listed = ask(cluster, f"highwater advise '{array.id}_[40-41]' --list")["run_list"]
        assert [run["job"] for run in listed] == [f"{array.id}_40", f"{array.id}_41"]
        assert "--clusters" in refusal(cluster, f"highwater advise -M elsewhere {small.id}")

    @pytest.mark.guests("newer")
    def test_a_run_is_found_by_its_sluid(self, cluster: Cluster) -> None:
        job = cluster.sbatch("burn hold 20")
        job.sacct()
        sluid = cluster.run(f"sacct -nXP -o SLUID -j {job.id}").stdout.strip()
        listed = ask(cluster, f"highwater advise {sluid} --list")["run_list"]
        assert [run["job"] for run in listed] == [str(job.id)]


@pytest.mark.site(stock("cgroup"))
@pytest.mark.guests("newer")
@concurrent
def test_a_stock_figure_that_is_cache_never_raises_the_request(cluster: Cluster) -> None:
    script = "exec burn hold 20 write f 150 sleep 7"
    text = accounted(cluster, cluster.sbatch(script, "--mem=100"))
    assert "may be page cache" in text
    assert options(text) == ["--mem=100M"]
    assert cluster.sbatch(script, "--mem=100M").step()["State"] == "COMPLETED"


@pytest.mark.site(stock("cgroup"))
@concurrent
def test_stock_rows_of_one_node_in_two_keep_the_request(cluster: Cluster) -> None:
    text = accounted(cluster, cluster.sbatch("exec burn hold 20 sleep 7", "-N2 --mem=300"))
    assert "only 1 of 2 nodes was measured" in text
    assert options(text) == ["--mem=300M"]


@concurrent
@pytest.mark.parametrize("seed", range(4))
def test_a_seeded_job_survives_its_advice(cluster: Cluster, seed: int) -> None:
    """The benchmark `reruns` has a hundred, on a clock that can also judge their speed."""
    done = cluster.run(reruns.script([seed]), folder=cluster.new_folder(), timeout=600)
    assert reruns.Outcome(seed, done.stdout).survived, done.stdout

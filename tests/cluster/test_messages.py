"""What users are told: --mem-report, --mem-warn, --mem-interval, and why a process was killed."""

import json
import re
import shlex

import pytest

from harness.accounting import MIB
from harness.cases import FILE, about, barrier
from harness.cluster import Cluster
from harness.jobs import Job
from harness.sites import TWO_NODES, Site

pytestmark = pytest.mark.concurrent


def told(job: Job) -> list[str]:
    return [line for line in job.output().splitlines() if "highwater" in line]


def mib_after(words: str, job: Job) -> float:
    match = re.search(rf"{words} ([\d.]+) ?M", job.output())
    assert match, job.output()
    return float(match[1])


@pytest.mark.anywhere
def test_nothing_is_said_unless_asked(cluster: Cluster) -> None:
    assert cluster.sbatch("srun burn hold 100").output() == ""


@pytest.mark.anywhere
def test_the_report_gives_a_request_that_works(cluster: Cluster) -> None:
    work = f"exec burn name solver write {FILE} 80 ramp 150 3 sleep 3"
    job = cluster.sbatch(work, "--mem=600 --mem-report")
    report = job.output()
    assert 4 <= len(report.splitlines()) <= 10
    assert mib_after(f"job {job.id} on n1 needed", job) == about(150)
    for part in ("25% of the 600M requested", "over time", "anonymous", "solver", "not squeezed"):
        assert part in report

    option = f"--mem={job.record()['suggested_mem_mib']}M"
    assert option in report.split()
    assert cluster.sbatch(work, option).step()["State"] == "COMPLETED"


@pytest.mark.anywhere
def test_a_batch_job_gets_one_report_for_all_its_steps(cluster: Cluster) -> None:
    job = cluster.sbatch("srun burn hold 60; srun burn hold 20", "-n2 --mem-report")
    assert job.output().count(" needed ") == 1
    assert mib_after(f"job {job.id} on n1 needed", job) == about(job.record()["need_bytes"] / MIB)


@pytest.mark.anywhere
def test_a_step_gets_one_report_in_the_form_it_asked(cluster: Cluster) -> None:
    job = cluster.srun(f"-n4 --mem-per-cpu=200 --mem-report burn hold 40 {barrier(4)} sleep 2")
    assert job.result
    assert (job.result.stdout, job.result.stderr.count(" needed ")) == ("", 1)
    assert f"--mem-per-cpu={job.record()['suggested_mem_per_cpu_mib']}M" in job.output()
    assert 44 <= job.record()["suggested_mem_per_cpu_mib"] <= 64
    assert "--mem=" not in job.output()


@pytest.mark.anywhere
def test_salloc_passes_the_option_to_its_steps(cluster: Cluster) -> None:
    job = cluster.salloc("srun burn hold 100", "--mem-report")
    assert mib_after("needed", job) == about(100)


@pytest.mark.site(TWO_NODES)
@pytest.mark.anywhere
def test_one_node_speaks_and_gives_no_request_of_its_own(cluster: Cluster) -> None:
    job = cluster.srun("-N2 -n4 --mem-report burn rank 3 { hold 150 }")
    assert job.output().count(" needed ") == 1
    assert "(1 of 2 nodes)" in job.output()
    assert f"highwater show {job.id}" in job.output()
    assert "--mem=" not in job.output()


@pytest.mark.guests("22.05-v1", "newer")
@pytest.mark.site(Site(spank="report=yes headroom=100"))
@pytest.mark.anywhere
def test_a_site_can_report_by_default_and_set_the_headroom(cluster: Cluster) -> None:
    job = cluster.sbatch("srun burn hold 100")
    assert job.output().count(" needed ") == 1
    assert 200 <= job.record()["suggested_mem_mib"] <= 260


@pytest.mark.anywhere
def test_the_report_file_belongs_to_the_user(cluster: Cluster) -> None:
    job = cluster.srun("--mem-report=memory-%j-%s-%N.json burn hold 100", user="user2")
    job.wait()
    name = f"memory-{job.id}-0-n1.json"
    assert json.loads(job.read(name))["need_bytes"] / MIB == about(100)
    assert cluster.run(f"stat -c %U {name}", folder=job.folder).stdout == "user2\n"


@pytest.mark.anywhere
def test_the_report_file_is_written_with_the_users_rights_only(cluster: Cluster) -> None:
    private = f"{cluster.new_folder('root')}/private"
    cluster.write(private, "root's own", 0o664)
    job = cluster.sbatch(f"ln -s {private} link", "--mem-report=link")
    assert job.step()["State"] == "COMPLETED"
    assert cluster.read(private) == "root's own"
    assert "Permission denied" in job.output()


class TestOutOfMemory:
    def test_the_victim_is_named_exactly(self, cluster: Cluster) -> None:
        job = cluster.sbatch("echo $$ >pid; exec burn name 'a) $(id)' ramp 300 3", "--mem=150")
        job.wait()
        pid = int(job.read("pid"))
        victims = [(v["pid"], v["name"], v["limit"]) for v in job.record()["oom_victims"]]
        assert victims in ([(pid, "a) $(id)", "job")], [(pid, "a) $(id)", "step")])
        assert f"'a) $(id)' (pid {pid})" in job.output()
        assert "limit of 150M" in job.output()
        assert "anonymous" in job.output()
        assert mib_after("at least", job) == about(150)

    @pytest.mark.anywhere
    def test_a_killed_child_is_reported_though_the_script_succeeds(self, cluster: Cluster) -> None:
        job = cluster.sbatch("burn name child hold 300; sleep 2; exit 0", "--mem=150")
        assert job.output().count("killed 'child'") == 1
        assert job.record()["oom_kills"] == 1

    def test_a_steps_own_limit(self, cluster: Cluster) -> None:
        job = cluster.sbatch("srun --mem=100 burn hold 300", "--mem=500")
        assert job.output().count("at the step's limit of 100M") == 1
        assert [victim["limit"] for victim in job.record()["oom_victims"]] == ["step"]

    def test_the_jobs_limit_across_steps(self, cluster: Cluster) -> None:
        job = cluster.sbatch(
            "burn write /dev/shm/$SLURM_JOB_ID 100; srun burn hold 150", "--mem=200"
        )
        assert "at the job's limit of 200M" in job.output()
        # If the victim is slow to give its memory back, the kernel kills srun as well.
        victims = job.record()["oom_victims"]
        assert (victims[0]["name"], {victim["limit"] for victim in victims}) == ("burn", {"job"})

    @pytest.mark.anywhere
    def test_names_stay_text(self, cluster: Cluster) -> None:
        name, job_name = '\x1b[2J"\n\\\udcff', '<b>$(touch x)"\x1b[2J'
        job = cluster.sbatch(
            f"exec burn name {shlex.quote(name)} ramp 200 3",
            f"--mem=100 --mem-report --job-name={shlex.quote(job_name)}",
        )
        assert job.record()["job_name"] == job_name
        assert job.record()["oom_victims"][0]["name"] == name.replace("\udcff", "\ufffd")
        assert "[2J" in job.output()
        assert all(line.isprintable() for line in job.output().split("\n"))


@pytest.mark.anywhere
class TestWarning:
    def test_comes_once(self, cluster: Cluster) -> None:
        job = cluster.sbatch(
            "exec burn hold 20 sleep 3 say below repeat 2 { alloc a 120 sleep 3 free a sleep 1 }",
            "--mem=200 --mem-warn=50",
        )
        assert job.output().startswith("below\n")
        assert len(told(job)) == 1
        assert "200M" in told(job)[0]

    def test_ignores_cache(self, cluster: Cluster) -> None:
        job = cluster.sbatch(f"exec burn write {FILE} 150 sleep 3", "--mem=200 --mem-warn=50")
        assert job.output() == ""

    def test_signals_every_task(self, cluster: Cluster) -> None:
        job = cluster.srun("-n2 --mem=200 --mem-warn=50:USR1 burn block USR1 hold 60 catch USR1")
        assert job.output().count("caught USR1") == 2
        assert len(told(job)) == 1


@pytest.mark.anywhere
def test_a_finer_interval_gives_more_samples(cluster: Cluster) -> None:
    def late_samples(job: Job) -> int:
        times = [row[0] for row in job.record()["timeline"]]
        return sum(time > times[-1] - 6 for time in times)

    # It takes the sampler ten seconds of flat memory to slow down.
    work = "exec burn hold 20 sleep 18"
    usual, finer = cluster.sbatch(work), cluster.sbatch(work, "--mem-interval=100ms")
    assert late_samples(finer) > 2 * late_samples(usual)


@pytest.mark.guests("22.05-v2", "newer")
@pytest.mark.parametrize(
    ("call", "accepted"),
    [
        ("sbatch --wrap=true --mem-warn=lots", "PERCENT[:SIGNAL]"),
        ("srun --mem-warn=150 true", "PERCENT[:SIGNAL]"),
        ("salloc --mem-warn=80:NOSUCH true", "PERCENT[:SIGNAL]"),
        ("sbatch --wrap=true --mem-interval=soon", "ms"),
        ("srun --mem-interval=0 true", "ms"),
    ],
)
@pytest.mark.anywhere
def test_a_bad_value_is_refused_at_submission(cluster: Cluster, call: str, accepted: str) -> None:
    result = cluster.run(call, user="user1", check=False)
    assert result.status != 0
    assert accepted in result.stderr
    assert "job" not in result.stdout

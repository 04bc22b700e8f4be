"""Sites differ in their plugins, kernels and settings."""

import pytest

from harness.accounting import MIB
from harness.cases import CASES, FILE, about
from harness.cluster import Cluster
from harness.host import poll
from harness.pytest_plugin import at_site
from harness.sites import CONTAIN, NO_PEAK_COUNTER, OVER_MEMORY_KILL, STATE, Site

NO_LIMITS = {"TaskPlugin": "task/none"}
NO_TRACKING = {"ProctrackType": "proctrack/linuxproc"}
CORES_ONLY = Site(
    slurm={"SlurmdParameters": None},
    cgroup={"ConstrainCores": "yes", "ConstrainRAMSpace": "no", "ConstrainSwapSpace": "no"},
    node="CPUs=1 RealMemory=3500",
)
at_each_site = pytest.mark.parametrize(
    "site",
    [
        at_site("contain", CONTAIN),
        at_site("no-task-cgroup", OVER_MEMORY_KILL),
        at_site("no-proctrack-cgroup", Site(slurm=NO_TRACKING), "22.05-v1", "newer"),
        at_site("neither", Site(slurm={**NO_LIMITS, **NO_TRACKING}), "22.05-v1", "22.05-v2"),
        at_site("cores-only", CORES_ONLY, "22.05-v2"),
    ],
)


@pytest.mark.concurrent
@at_each_site
@pytest.mark.anywhere
def test_tasks_are_told_apart(cluster: Cluster, site: str) -> None:
    job = cluster.srun(
        f"-n2 --overcommit burn rank 0 {{ hold 20 write {site} 150 delete {site} }} "
        "rank 1 { hold 50 sleep 1 spike 100 sleep 1 }"
    )
    step = job.step("0")
    assert (step.mib("MaxRSS"), step["MaxRSSTask"]) == (about(150), "1")
    assert step.mib("TRESUsageInMin", "mem") == about(20)
    assert not cluster.complaints()


@pytest.mark.concurrent
@at_each_site
@pytest.mark.anywhere
def test_the_epilog_gets_the_peak(cluster: Cluster, site: str) -> None:
    job = cluster.sbatch(f"exec burn write {FILE} 100 sleep 1 hold 150")
    assert job.step().mib("MaxRSS") == about(150)
    assert job.record()["need_bytes"] / MIB == about(150)
    assert 250 <= int(job.epilog_file("memory.peak")) / MIB <= 280


@pytest.mark.concurrent
@pytest.mark.site(CONTAIN)
def test_adopted_processes_count_once_in_the_extern_step(cluster: Cluster) -> None:
    job = cluster.sbatch("exec burn ready up await go")
    job.await_file("up")
    adopt = f"adopt /usr/lib/*/slurm-wlm/libslurmfull.so n1 {job.id} burn"
    for login in ("first", "second"):
        cluster.start(f"{adopt} hold 60 ready {login} pause", folder=job.folder, check=False)
        job.await_file(login)
    job.await_sstat("extern", lambda row: row.mib("TRESUsageInTot", "mem") == about(120))
    job.touch("go")
    assert job.step("extern").mib("MaxRSS") == about(120)
    assert job.step("extern").mib("TRESUsageInTot", "mem") == about(120)
    assert job.record()["need_bytes"] / MIB == about(120)


@pytest.mark.concurrent
@pytest.mark.site(OVER_MEMORY_KILL)
@pytest.mark.anywhere
class TestOverMemoryKill:
    def test_kills_a_job_that_needs_too_much(self, cluster: Cluster) -> None:
        job = cluster.sbatch("exec burn hold 150 sleep 60 say survived", "--mem=100 --acctg-freq=1")
        assert "exceeded memory limit" in job.output().lower()
        assert "survived" not in job.output()

    def test_spares_cache_and_sharing(self, cluster: Cluster) -> None:
        job = cluster.sbatch(
            f"exec burn share 60 write {FILE} 150 fork 3 {{ reread sleep 4 }} wait",
            "--mem=100 --acctg-freq=1",
        )
        assert job.step()["State"] == "COMPLETED"

    def test_judges_the_present_and_not_the_peak(self, cluster: Cluster) -> None:
        job = cluster.sbatch("exec burn sleep 2 spike 200 ready up await go", "--mem=100")
        job.await_file("up")
        # sstat makes Slurm poll. On a busy node, its first answer may be from before the spike.
        row = job.await_sstat("batch", lambda row: row.mib("MaxRSS") > 190)
        assert row.mib("MaxRSS") == about(200)
        job.touch("go")
        assert job.step()["State"] == "COMPLETED"


@pytest.mark.concurrent
@pytest.mark.guests("22.05-v2", "newer")
@pytest.mark.site(NO_PEAK_COUNTER)
@pytest.mark.parametrize("name", ["steady", "cache"])
@pytest.mark.anywhere
def test_without_a_peak_counter_samples_remain(cluster: Cluster, name: str) -> None:
    job = cluster.sbatch(CASES[name].script(linger=4))
    assert job.step().mib("MaxRSS") == about(CASES[name].need)
    assert job.record()["need_bytes"] / MIB == about(CASES[name].need)
    assert job.record()["charged_peak_bytes"] is None
    assert "mem" not in job.step().tres("TRESUsageOutMax")


@pytest.mark.guests("newer")
@pytest.mark.site(slurm={**NO_LIMITS, **NO_TRACKING}, cgroup={"CgroupPlugin": "disabled"})
def test_without_cgroups_the_need_is_sampled_pss(cluster: Cluster) -> None:
    job = cluster.sbatch(CASES["shared"].script(linger=10))
    assert job.step().mib("MaxRSS") == about(200)
    record = job.record()
    assert (record["source"], record["charged_peak_bytes"]) == ("pss", None)
    assert record["need_bytes"] / MIB == about(200)


@pytest.mark.site(
    slurm={"JobAcctGatherParams": "interval=soon,pss=no"}, spank="pss=no headroom=lots colour=red"
)
@pytest.mark.anywhere
def test_a_bad_setting_costs_one_line_and_the_others_apply(cluster: Cluster) -> None:
    job = cluster.sbatch("exec burn hold 100 sleep 4")
    assert job.step().mib("MaxRSS") == about(100)
    assert "fs/mem_pss" not in job.step().tres("TRESUsageInMax")
    assert (job.record()["headroom_percent"], job.record()["pss_peak_bytes"]) == (10, None)
    for setting in ("interval=soon", "headroom=lots", "colour=red"):
        assert sum(setting in line for line in cluster.complaints()) == 1
    assert len(cluster.complaints()) == 3


@pytest.mark.anywhere
def test_the_off_switch_needs_no_restart(cluster: Cluster) -> None:
    earlier_jobs = "ps -C slurmstepd,highwater-helpe -o cmd= | grep -v infinity"
    poll(lambda: cluster.run(earlier_jobs, check=False).status, "earlier jobs' processes to end")
    cluster.write(f"{STATE}/off")
    try:
        job = cluster.sbatch("exec burn hold 100 sleep 2 ready up await go")
        job.await_file("up")
        assert cluster.run("ps -C highwater-helpe", check=False).status == 1
        assert "highwater" not in cluster.run("ps -LC slurmstepd -o comm=").stdout
        job.touch("go")
        assert job.step()["State"] == "COMPLETED"
    finally:
        cluster.run(f"rm {STATE}/off")
    assert cluster.sbatch("exec burn hold 100").step().mib("MaxRSS") == about(100)

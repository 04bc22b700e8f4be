"""Advice covers all that a job used, whoever was charged for it, and all that --mem controls.

Each test runs its job again as advised.
"""

import dataclasses
import random
import re
import secrets
from typing import Any

import pytest

from harness import reruns
from harness.accounting import MIB
from harness.advice import accounted, advised, mib_of, next_time, options, survives
from harness.cases import about
from harness.cluster import Cluster
from harness.command import ask, refusal
from harness.host import poll
from harness.sites import Site, stock

pytestmark = [pytest.mark.site(reruns.SITE), pytest.mark.anywhere]
concurrent = pytest.mark.concurrent


@concurrent
def test_a_segment_that_an_earlier_job_loaded_fits_when_this_one_is_first(cluster: Cluster) -> None:
    key = random.randrange(1, 1 << 30)
    script = f"exec burn attach {key} 80"
    cluster.sbatch(script, "--mem=300").wait()
    job = cluster.sbatch(script, "--mem=300 --mem-report")
    assert job.record()["need_bytes"] < 20 * MIB
    option = advised(cluster, job)
    assert 88 <= mib_of(option) <= 120

    cluster.run(f"ipcrm -M {key}")
    first = cluster.sbatch(script, option)
    assert survives(first)
    assert first.record()["need_bytes"] / MIB == about(80)
    cluster.run(f"ipcrm -M {key}")


@concurrent
def test_a_cached_file_that_is_read_six_times_fits_on_a_cold_node(cluster: Cluster) -> None:
    file = f"{cluster.new_folder()}/table"
    cluster.run(f"burn write {file} 60 sync {file}", user="user1")
    script = f"exec burn repeat 6 {{ read {file} }}"
    option = advised(cluster, cluster.sbatch(script, "--mem=500 --mem-report"))
    assert 66 <= mib_of(option) <= 90

    cluster.run(f"burn evict {file}")
    cold = cluster.sbatch(script, option)
    assert survives(cold)
    assert cold.record()["refaulted_bytes"] < 8 * MIB


def test_empty_files_in_memory_get_room(cluster: Cluster) -> None:
    def run(option: str) -> str:
        job = cluster.sbatch("exec burn empty-files /dev/shm/d$SLURM_JOB_ID 100000", option)
        assert survives(job)
        cluster.run(f"rm -r /dev/shm/d{job.id}")
        return advised(cluster, job)

    run(run("--mem=500 --mem-report") + " --mem-report")


@pytest.mark.guests("22.05-v1")
def test_a_jvm_keeps_its_heap_until_it_is_given_one(cluster: Cluster) -> None:
    # The JRE has no compiler, so one of its own tools stands in for the user's program.
    java = "java -XX:+UseSerialGC -Xint -Xshare:auto {} sun.security.tools.keytool.Main -help"
    job = cluster.sbatch(java.format(""), "--mem=1000 --mem-report")
    assert advised(cluster, job) == "--mem=1000M"
    assert "-Xmx" in next_time(job.output())

    with_heap = cluster.sbatch(java.format("-Xmx64m"), "--mem=1000 --mem-report")
    option = advised(cluster, with_heap)
    assert mib_of(option) < 200
    assert survives(cluster.sbatch(java.format("-Xmx64m"), option))


@concurrent
def test_the_id_of_an_array_gets_advice_for_every_task(cluster: Cluster) -> None:
    script = "exec burn hold $((SLURM_ARRAY_TASK_ID == 1 ? 90 : 10))"
    array = cluster.sbatch(script, "--array=1-4 --mem=500")
    poll(
        lambda: (
            '"runs":4'
            in cluster.run(f"highwater advise {array.id} --format=json", check=False).stdout
        ),
        "accounting to hear of every task",
        pause=2,
    )
    for where in ("n1", "login"):
        text = cluster.run(
            f"SLURMD_NODENAME={where} highwater show {array.id}", user="user1"
        ).stdout
        (option,) = options(text)
        assert 99 <= mib_of(option) <= 120
        assert f"{array.id}_1 needed the most" in text
    assert ask(cluster, f"highwater show {array.id}")["suggested_mem_mib"] < 40
    assert survives(cluster.sbatch("exec burn hold 90", option))


@concurrent
def test_the_last_report_under_salloc_covers_the_session(cluster: Cluster) -> None:
    script = "srun burn hold 20; srun burn hold 70; srun burn hold 10"
    text = cluster.salloc(script, "-w n1 --mem=500 --mem-report").output()
    assert "covers all 3 steps so far" in next_time(text)
    (option,) = options(text)
    assert survives(cluster.salloc(script, f"-w n1 {option}"))


@concurrent
def test_show_says_why_a_job_has_no_figures(cluster: Cluster) -> None:
    held = cluster.sbatch("true", "--hold --array=1-3")
    assert "has not started" in refusal(cluster, f"highwater show {held.id}_2")
    cancelled = cluster.sbatch("true", "--hold")
    cluster.run(f"scancel {held.id} {cancelled.id}")
    state = f"sacct -nXP -o State -j {cancelled.id}"
    poll(lambda: "CANCELLED" in cluster.run(state).stdout, "accounting to hear of it")
    assert "CANCELLED before it ran a step" in refusal(cluster, f"highwater show {cancelled.id}")
    assert "no cluster 'typo'" in refusal(cluster, "highwater waste -M typo --since=1h")


SPANK_ONLY = dataclasses.replace(
    stock("linux", JobAcctGatherFrequency="0"),
    spank="dir=/run/highwater/%n history=/dev/shm",
)


@pytest.mark.site(SPANK_ONLY)
def test_every_command_takes_the_history_over_a_stock_row(cluster: Cluster) -> None:
    name = f"spike-{secrets.token_hex(3)}"
    script = "exec burn sleep 1 hold 120 sleep 1"
    job = cluster.sbatch(script, f"--mem=1000 -J {name}")
    option = job.record()["suggested_option"]
    assert 132 <= mib_of(option) <= 160
    assert options(accounted(cluster, job)) == ["--mem=1000M"]

    def on_login_node(call: str, user: str = "user1") -> Any:
        return ask(cluster, f"SLURMD_NODENAME=login highwater {call}", user)

    poll(lambda: bool(on_login_node(f"show {job.id}")["origin"] == "history"), "the history")
    for call in (f"show {job.id}", f"advise {job.id}", f"advise --name={name}"):
        assert on_login_node(call)["suggested_option"] == option
    for user in ("user1", "root"):
        (group,) = on_login_node(f"waste --name={name} --since=1h", user)["groups"]
        assert (group["suggested_option"], group["history_jobs"]) == (option, 1)
    assert on_login_node(f"show {job.id}", "root")["suggested_option"] == "--mem=1000M"
    assert survives(cluster.sbatch(script, option))

    # A change of plugin makes a stock row no more trustworthy, and a measured run outranks it.
    cluster.configure(reruns.SITE)
    assert on_login_node(f"advise {job.id}")["suggested_option"] == "--mem=1000M"
    measured = cluster.sbatch(script, f"--mem=1000 -J {name} --mem-report")
    option = advised(cluster, measured)
    assert on_login_node(f"advise --name={name}")["suggested_option"] == option


# slurmd takes each node to have 256000M, so the cap is the guest's own memory or less.
LIMITS = Site(slurm={"VSizeFactor": "110"}, cgroup={"MaxRAMPercent": "20"})


@pytest.mark.site(LIMITS)
@concurrent
def test_there_is_room_for_the_address_space_and_a_cap_is_no_factor(cluster: Cluster) -> None:
    script = "ulimit -s 8192; exec burn hold 60 threads 32"
    job = cluster.sbatch(script, "--mem=200000 --mem-report")
    assert job.record()["limit_bytes"] < job.record()["requested_bytes"] / 2
    option = advised(cluster, job)
    assert mib_of(option) <= job.record()["address_space_bytes"] / MIB + 20
    assert survives(cluster.sbatch(script, option))
    assert cluster.sbatch(script, "--mem=80").step()["State"] == "FAILED"


@pytest.mark.site(
    slurm={"SelectTypeParameters": "CR_CPU", "DefMemPerNode": None},
    cgroup={"ConstrainRAMSpace": "no", "ConstrainSwapSpace": "no"},
    node="CPUs=128",
)
def test_no_mem_is_advised_where_sbatch_would_refuse_it(cluster: Cluster) -> None:
    job = cluster.sbatch("exec burn hold 40", "--mem-report")
    assert job.record()["suggested_option"] is None
    for text in (
        job.output(),
        accounted(cluster, job),
        cluster.run(f"highwater advise {job.id}").stdout,
    ):
        assert re.search(r"needed 4\dM", text)
        assert "does not schedule" in next_time(text)
        assert "--mem" not in text

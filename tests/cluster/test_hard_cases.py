"""The need is right where cache hides it, and for every kind of memory."""

import pytest

from harness.accounting import MIB
from harness.cases import FILE, about, tolerance
from harness.cluster import Cluster
from harness.guests import GUESTS
from harness.hard_cases import HARD_CASES, KINDS, SLOWED
from harness.jobs import Record
from harness.random_workloads import workload
from harness.sites import NO_PEAK_COUNTER


def check_bounds(record: Record, need: int) -> None:
    assert record["oom_kills"] == 0
    assert record["need_low_bytes"] <= record["need_bytes"] <= record["need_high_bytes"]
    assert record["need_low_bytes"] / MIB - tolerance(need) <= need
    assert need <= record["need_high_bytes"] / MIB + tolerance(need)


def check_exact(record: Record, need: int) -> None:
    check_bounds(record, need)
    assert record["need_bytes"] / MIB == about(need)


def run(cluster: Cluster, name: str) -> Record:
    return cluster.sbatch(HARD_CASES[name].script, HARD_CASES[name].options).record()


@pytest.mark.concurrent
@pytest.mark.guests(*GUESTS)  # Each kernel has a different peak counter.
@pytest.mark.parametrize("name", HARD_CASES)
def test_hard_case(cluster: Cluster, name: str) -> None:
    check_exact(run(cluster, name), HARD_CASES[name].need)


@pytest.mark.concurrent
@pytest.mark.guests("22.05-v2")
@pytest.mark.site(NO_PEAK_COUNTER)
@pytest.mark.parametrize("name", HARD_CASES)
def test_hard_case_without_a_peak_counter(cluster: Cluster, name: str) -> None:
    # If one rank frees and the other allocates within a gap, the samples, faults and frees are
    # those of ranks that overlapped. Only a peak counter could tell the two apart.
    check = check_bounds if name == "ranks-take-turns" else check_exact
    check(run(cluster, name), HARD_CASES[name].need)


@pytest.mark.concurrent
@pytest.mark.site(SLOWED)
@pytest.mark.parametrize("name", list(HARD_CASES)[:4])
@pytest.mark.anywhere
def test_the_bounds_hold_when_sampling_is_slow(cluster: Cluster, name: str) -> None:
    check_bounds(run(cluster, name), HARD_CASES[name].need)


@pytest.mark.concurrent
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.anywhere
def test_the_bounds_hold_for_a_random_workload(cluster: Cluster, seed: int) -> None:
    job = workload(seed, small=True)
    check_bounds(cluster.sbatch(job.script, f"--mem={job.limit}").record(), job.need)


@pytest.mark.concurrent
@pytest.mark.parametrize("kind", KINDS)
def test_kind_of_memory(cluster: Cluster, kind: str) -> None:
    # Root, because users may lock little memory and fill few pipes.
    record = cluster.sbatch(KINDS[kind].script, user="root").record()
    if kind == "dentries" and cluster.guest.cgroup == "v1":
        check_bounds(record, KINDS[kind].need)  # v1 does not say which kernel memory is cache.
    else:
        check_exact(record, KINDS[kind].need)


@pytest.mark.anywhere
def test_huge_pages_are_reported_apart(cluster: Cluster) -> None:
    cluster.run("sysctl vm.nr_hugepages=20")
    try:
        job = cluster.sbatch("exec burn hugetlb 30 hold 20 ready up await go")
        job.await_file("up")
        # The scan that finds the 20 MiB also finds the huge pages, which came first.
        job.await_sstat("batch", lambda row: row.mib("TRESUsageInMax", "fs/mem_pss") > 15)
        job.touch("go")
        record = job.record()
    finally:
        cluster.run("sysctl vm.nr_hugepages=0")
    check_exact(record, 20)
    assert record["huge_pages_peak_bytes"] == 30 * MIB


@pytest.mark.site(cgroup={"AllowedSwapSpace": "200"})
def test_what_was_swapped_out_was_needed(cluster: Cluster) -> None:
    with cluster.swap(256):
        record = cluster.sbatch("exec burn small-pages hold 100 sleep 1", "--mem=60").record()
    check_exact(record, 100)
    assert record["peak"]["swap_bytes"] > 30 * MIB


@pytest.mark.concurrent
@pytest.mark.guests("24.11-v2")
def test_a_job_that_rereads_evicted_cache_is_told_to_make_room(cluster: Cluster) -> None:
    script = f"exec burn hold 20 write {FILE} 90 repeat 4 {{ read {FILE} }}"
    record = cluster.sbatch(script, "--mem=70").record()
    assert record["suggested_mem_mib"] == 70 < 110 <= record["suggested_with_cache_mib"]

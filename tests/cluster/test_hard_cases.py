"""The need is right where cache hides it, and for every kind of memory."""

import dataclasses
import json

import pytest

from harness.accounting import MIB
from harness.accuracy import WITHOUT_PROBE, Outcome
from harness.cases import FILE, about
from harness.cluster import Cluster
from harness.guests import GUESTS
from harness.hard_cases import HARD_CASES, KINDS, SLOWED, SRUN, UNMARKED_PEAKS
from harness.jobs import Record
from harness.random_workloads import workload
from harness.sites import LOSES_THE_CPU, NO_PEAK_COUNTER


def check_bounds(record: Record, need: int) -> None:
    assert record["oom_kills"] == 0
    outcome = Outcome(need, record, None)
    assert outcome.bounded, outcome


def check_exact(record: Record, need: int) -> None:
    check_bounds(record, need)
    assert record["need_bytes"] / MIB == about(need)


def run(cluster: Cluster, name: str) -> Record:
    return cluster.sbatch(HARD_CASES[name].script, HARD_CASES[name].options).record()


@pytest.mark.concurrent
@pytest.mark.guests(*GUESTS)  # Each kernel has a different peak counter.
@pytest.mark.parametrize("name", HARD_CASES)
def test_hard_case(cluster: Cluster, name: str) -> None:
    record = run(cluster, name)
    assert record["measured_by"] == "probe"
    check_exact(record, HARD_CASES[name].need)


@pytest.mark.concurrent
@pytest.mark.guests("22.05-v2")
@pytest.mark.site(dataclasses.replace(NO_PEAK_COUNTER, spank="probe=no"))
@pytest.mark.parametrize("name", HARD_CASES)
def test_hard_case_without_the_probe_or_a_peak_counter(cluster: Cluster, name: str) -> None:
    record = run(cluster, name)
    assert record["measured_by"] == "samples"

    # If one process frees and another allocates within a gap, the samples, faults and frees are
    # those of processes that overlapped. Only a peak counter could tell the two apart.
    check = check_bounds if name == "ranks-take-turns" else check_exact
    check(record, HARD_CASES[name].need)


@pytest.mark.guests("22.05-v2")
@pytest.mark.site(LOSES_THE_CPU)
def test_a_spike_between_the_readings_of_a_step_and_its_job(cluster: Cluster) -> None:
    # The sleeps make both steps idle. Writing the file gives slurmstepd a reason to read the job.
    task = (
        "exec burn sleep 4 ready /scratch/stall.$PPID ready armed await /scratch/stalled.$PPID "
        "await written sleep 4 spike 80 delete /scratch/stall.$PPID sleep 4"
    )
    job = cluster.sbatch(
        f"srun bash -c '{task}' & "
        "burn await armed write /dev/shm/$SLURM_JOB_ID 80 ready written; wait"
    )
    check_exact(job.record(), 80 + 80 + SRUN)


@pytest.mark.concurrent
@pytest.mark.site(SLOWED)
@pytest.mark.parametrize("name", [*list(HARD_CASES)[:4], *UNMARKED_PEAKS])
@pytest.mark.anywhere
def test_the_bounds_hold_when_sampling_is_slow(cluster: Cluster, name: str) -> None:
    case = (HARD_CASES | UNMARKED_PEAKS)[name]
    record = cluster.sbatch(case.script, case.options).record()
    assert record["measured_by"] == "samples"
    check_bounds(record, case.need)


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


@pytest.mark.concurrent
def test_lazily_freed_memory_that_a_scan_finds_left_alone_is_no_need(cluster: Cluster) -> None:
    job = cluster.sbatch("exec burn alloc a 60 lazy-free a hold 80 ready up await go")
    job.await_file("up")
    job.await_pss_over(60 + 79)  # PSS includes what is lazily freed
    job.touch("go")
    check_exact(job.record(), 80)


@pytest.mark.concurrent
def test_no_counter_shows_that_lazily_freed_memory_was_written_again(cluster: Cluster) -> None:
    """This is why the model relies on scans of the page tables, and between them must guess."""
    job = cluster.sbatch(
        "grep -m1 -e :memory: -e ^0:: /proc/self/cgroup | cut -d: -f3 >cgroup; "
        "exec burn small-pages alloc a 60 lazy-free a ready freed "
        "await write dirty a ready written await go"
    )
    job.await_file("freed")
    controller = "/memory" if cluster.guest.cgroup == "v1" else ""
    cgroup = f"/sys/fs/cgroup{controller}{job.read('cgroup').strip()}"

    def stat(key: str) -> int:
        lines = cluster.read(f"{cgroup}/memory.stat").splitlines()
        return int(dict(map(str.split, lines))[key])

    faults = stat("pgfault")
    job.touch("write")
    job.await_file("written")
    assert stat("active_anon") + stat("inactive_anon") < 10 * MIB
    assert stat("pgfault") - faults < 10 * MIB / 4096
    job.touch("go")
    check_bounds(job.record(), 60)


@pytest.mark.concurrent
@pytest.mark.guests("newer")  # v1 does not call any kernel memory reclaimable.
@pytest.mark.parametrize(
    "measured_by", ["probe", pytest.param("samples", marks=pytest.mark.site(WITHOUT_PROBE))]
)
def test_the_names_of_tmpfs_files_are_needed(cluster: Cluster, measured_by: str) -> None:
    folder = "/dev/shm/files-$SLURM_JOB_ID"
    job = cluster.sbatch(f"exec burn empty-files {folder} 50000")
    record = job.record()
    cluster.run(f"rm -r /dev/shm/files-{job.id}")
    assert record["measured_by"] == measured_by

    # The job has no cache to speak of, so all that it was charged for was needed.
    usage = record["steps"][0]
    assert usage["charged_peak_bytes"] > 40 * MIB
    assert usage["need_bytes"] / MIB == about(usage["charged_peak_bytes"] / MIB)


@pytest.mark.guests("26.05-v2")
def test_a_spike_is_found_though_memory_stat_gets_stuck(cluster: Cluster) -> None:
    """On this kernel, a sample in the midst of a spike stops memory.stat about one time in 15."""
    runs = 30
    spike = "highwater run -o $run.json burn sleep 0.2 spike 150 sleep 0.1"
    job = cluster.sbatch(f"for run in $(seq {runs}); do {spike}; done")
    job.wait()
    needs = [json.loads(job.read(f"{run + 1}.json"))["need_bytes"] / MIB for run in range(runs)]
    assert needs == [about(150)] * runs


@pytest.mark.anywhere
def test_huge_pages_are_reported_apart(cluster: Cluster) -> None:
    cluster.run("sysctl vm.nr_hugepages=20")
    try:
        job = cluster.sbatch("exec burn hugetlb 30 hold 20 ready up await go")
        job.await_file("up")
        # The scan that finds the 20 MiB also finds the huge pages, which came first.
        job.await_pss_over(15)
        job.touch("go")
        record = job.record()
    finally:
        cluster.run("sysctl vm.nr_hugepages=0")
    # With this option, which newer versions of systemd give, --mem limits huge pages too.
    charged = "memory_hugetlb_accounting" in cluster.read("/proc/mounts")
    check_exact(record, 50 if charged else 20)
    assert record["huge_pages_peak_bytes"] == 30 * MIB


@pytest.mark.site(cgroup={"AllowedSwapSpace": "200"})
def test_what_was_swapped_out_was_needed(cluster: Cluster) -> None:
    with cluster.swap(256):
        record = cluster.sbatch("exec burn small-pages hold 100 sleep 1", "--mem=60").record()
    check_exact(record, 100)
    assert record["peak"]["swap_bytes"] > 30 * MIB


@pytest.mark.concurrent
@pytest.mark.guests("newer")
def test_a_job_that_rereads_evicted_cache_is_told_to_make_room(cluster: Cluster) -> None:
    script = f"exec burn hold 20 write {FILE} 90 repeat 4 {{ read {FILE} }}"
    record = cluster.sbatch(script, "--mem=70").record()
    assert record["suggested_mem_mib"] == 70 < 110 <= record["suggested_with_cache_mib"]

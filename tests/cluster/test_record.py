"""What a step's record holds besides its need."""

import secrets

import pytest

from harness.accounting import MIB
from harness.accuracy import WITHOUT_PROBE
from harness.cases import FILE, about
from harness.cluster import Cluster
from harness.jobs import Record


def mib_of(record: Record, key: str) -> float:
    """A figure of a job with one step, which must have the same."""
    assert record[key] == record["steps"][0][key]
    return float(record[key]) / MIB


@pytest.mark.concurrent
@pytest.mark.anywhere
def test_the_peak_is_broken_down_by_kind(cluster: Cluster) -> None:
    job = cluster.sbatch(
        f"exec burn write {FILE} 80 write /dev/shm/$SLURM_JOB_ID 40 share 30 sleep 1 "
        "alloc a 100 sleep 3 free a sleep 3"
    )
    for usage in (job.record(), job.record()["steps"][0]):
        held = {kind: value / MIB for kind, value in usage["peak"].items()}
        assert held["anonymous_bytes"] == about(100)
        assert held["shared_bytes"] == about(70)
        assert held["cache_bytes"] == about(80)
        assert held["swap_bytes"] == 0
        assert 0 < held["kernel_bytes"] < 8
        assert max(sum(point[1:6]) for point in usage["timeline"]) / MIB == about(170)


@pytest.mark.concurrent
@pytest.mark.anywhere
def test_the_largest_processes_and_the_cpu_time(cluster: Cluster) -> None:
    job = cluster.sbatch(
        "exec burn fork 1 { name small hold 40 await go } "
        "fork 1 { name large hold 120 cpu 1 ready up await go } wait"
    )
    job.await_file("up")
    job.await_pss_over(155)
    job.touch("go")
    record = job.record()
    assert record["pss_peak_bytes"] / MIB == about(160)
    largest = [(each["name"], each["pss_bytes"] / MIB) for each in record["steps"][0]["processes"]]
    assert largest[:2] == [("large", about(120)), ("small", about(40))]
    assert sum(record["cpu"].values()) == pytest.approx(job.step().seconds("TotalCPU"), abs=0.5)


@pytest.mark.concurrent
@pytest.mark.anywhere
def test_squeezed_cache_shows_in_the_record_and_the_report(cluster: Cluster) -> None:
    job = cluster.sbatch(
        f"exec burn hold 60 sparse {FILE} 100 repeat 6 {{ read {FILE} }}", "--mem=120 --mem-report"
    )
    record = job.record()
    assert (record["limit_hits"] > 0, record["oom_kills"]) == (True, 0)
    assert record["refaulted_bytes"] > 50 * MIB
    if cluster.guest.cgroup == "v2" and cluster.exists("/proc/pressure/memory"):
        assert record["pressure_some_seconds"] > 0
    else:  # RHEL's kernels count no pressure unless they are booted with psi=1.
        assert record["pressure_some_seconds"] is None
    assert record["suggested_with_cache_mib"] > 120
    assert "squeezed: " in job.output()


@pytest.mark.concurrent
@pytest.mark.guests("newer")
@pytest.mark.parametrize(("numa_node", "remote"), [(0, 0), (1, 100)])
def test_memory_away_from_the_cpus(cluster: Cluster, numa_node: int, remote: int) -> None:
    job = cluster.sbatch(f"exec numactl -N 0 -m {numa_node} burn hold 100 await go", "--mem-report")

    def located(record: Record) -> bool:
        need: int = record["need_bytes"]
        away: int = record["steps"][0]["remote_numa_bytes"]
        return need > 99 * MIB and away >= (remote - 1) * MIB

    job.await_checkpoint(located)
    job.touch("go")
    assert job.record()["steps"][0]["remote_numa_bytes"] / MIB == about(remote)
    assert ("--mem-bind=local" in job.output()) == bool(remote)


@pytest.mark.concurrent
@pytest.mark.parametrize(
    "after", ["", pytest.param("ready up await go", marks=pytest.mark.site(WITHOUT_PROBE))]
)
@pytest.mark.anywhere
def test_a_segment_that_an_earlier_job_loaded(cluster: Cluster, after: str) -> None:
    key = 1 + secrets.randbelow(2**30)
    first = cluster.sbatch(f"exec burn attach {key} 40").record()
    job = cluster.sbatch(f"exec burn attach {key} 40 {after}")
    if after:  # Without the probe, only a scan can see it.
        job.await_file("up")
        job.await_checkpoint(lambda record: bool(record["uncharged_shared_bytes"] > 35 * MIB))
        job.touch("go")
    second = job.record()
    cluster.run(f"ipcrm -M {key}")

    assert first["need_bytes"] / MIB == about(40)
    assert (first["uncharged_shared_bytes"] or 0) < MIB
    assert second["need_bytes"] / MIB == about(0)
    assert mib_of(second, "uncharged_shared_bytes") == pytest.approx(40, abs=1)
    assert mib_of(second, "address_space_bytes") > 40


@pytest.mark.concurrent
@pytest.mark.site(WITHOUT_PROBE)
@pytest.mark.anywhere
def test_without_the_probe_a_brief_use_of_a_segment_is_not_lost(cluster: Cluster) -> None:
    key = 1 + secrets.randbelow(2**30)
    cluster.run(f"burn attach {key} 40", user="user1")
    record = cluster.sbatch(f"exec burn attach {key} 40").record()
    cluster.run(f"ipcrm -M {key}")

    # Unless a scan came by, nothing tells it from a mapped file.
    beside = (record["uncharged_shared_bytes"] or 0) + record["mapped_files_bytes"]
    assert (record["need_bytes"] + beside) / MIB == about(40)


@pytest.mark.concurrent
@pytest.mark.guests("22.05-v2", "26.05-v2")  # The probe has another hook for the newer kernel.
def test_what_several_processes_map_of_another_cgroups_memory_adds_up(cluster: Cluster) -> None:
    other = f"/dev/shm/{secrets.token_hex(4)}"
    cluster.run(f"burn write {other}.a 20 write {other}.b 10", user="user1")
    record = cluster.sbatch(f"burn map {other}.a; burn map {other}.b").record()
    cluster.run(f"rm {other}.*")
    assert mib_of(record, "uncharged_shared_bytes") == pytest.approx(30, abs=1)


@pytest.mark.concurrent
def test_tmpfs_files_of_another_cgroup_count_once_beside_the_jobs_own(cluster: Cluster) -> None:
    other = f"/dev/shm/{secrets.token_hex(4)}"
    own = "/dev/shm/$SLURM_JOB_ID"
    cluster.run(f"burn write {other}.mapped 20 write {other}.read 10", user="user1")
    record = cluster.sbatch(
        f"exec burn write {own} 40 map {own} map {other}.mapped "
        f"repeat 4 {{ read {own} read {other}.read read {other}.mapped }}"
    ).record()
    cluster.run(f"rm {other}.*")
    assert record["need_bytes"] / MIB == about(40)
    assert mib_of(record, "uncharged_shared_bytes") == pytest.approx(30, abs=1)
    assert mib_of(record, "reread_files_bytes") < 2


@pytest.mark.concurrent
def test_a_cached_file_counts_only_if_it_is_read_over_and_over(cluster: Cluster) -> None:
    folder = cluster.new_folder()
    cluster.run("burn write again 20 write once 30", user="user1", folder=folder)
    record = cluster.sbatch(
        f"exec burn repeat 6 {{ read {folder}/again }} read {folder}/once"
    ).record()
    cluster.run(f"rm -r {folder}")
    assert record["charged_peak_bytes"] < 20 * MIB
    assert mib_of(record, "reread_files_bytes") == pytest.approx(20, abs=2)


@pytest.mark.concurrent
@pytest.mark.anywhere
def test_a_file_that_each_step_reads_once_is_reread_by_the_job(cluster: Cluster) -> None:
    record = cluster.sbatch(
        f"burn write {FILE} 20; for _ in 1 2 3; do srun burn read {FILE}; done"
    ).record()
    assert record["reread_files_bytes"] / MIB == pytest.approx(20, abs=2)
    assert max(step["reread_files_bytes"] for step in record["steps"]) < 2 * MIB


@pytest.mark.concurrent
def test_the_address_space_is_that_of_the_largest_process(cluster: Cluster) -> None:
    record = cluster.sbatch("ulimit -s 8192; burn threads 16 spike 20; burn threads 4").record()

    # The program and its libraries take some 6 MiB.
    assert mib_of(record, "address_space_bytes") == about(16 * 8 + 20 + 6)
    assert record["heap_follows_limit"] is False


@pytest.mark.concurrent
@pytest.mark.guests("22.05-v1")  # It has a JVM.
@pytest.mark.parametrize(
    ("command", "follows"),
    [
        ("java Missing", True),
        ("JAVA_TOOL_OPTIONS=-Xmx64m java Missing", False),
        # This one is gone in milliseconds, too soon for any scan.
        ("ln -s /bin/true java; ./java -jar tool.jar", True),
        ("ln -s /bin/true java; ./java -Xmx64m -jar tool.jar", False),
    ],
)
def test_a_jvm_with_no_heap_size_is_noted(cluster: Cluster, command: str, follows: bool) -> None:
    record = cluster.sbatch(command).record()
    assert record["heap_follows_limit"] is record["steps"][0]["heap_follows_limit"] is follows

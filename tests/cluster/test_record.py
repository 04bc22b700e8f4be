"""What a step's record holds besides its need."""

import pytest

from harness.accounting import MIB
from harness.cases import FILE, about
from harness.cluster import Cluster
from harness.jobs import Record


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
    job.await_sstat("batch", lambda row: row.mib("TRESUsageInMax", "fs/mem_pss") > 155)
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
    assert cluster.guest.cgroup == "v1" or record["pressure_some_seconds"] > 0
    assert record["suggested_with_cache_mib"] > 120
    assert "squeezed: " in job.output()


@pytest.mark.concurrent
@pytest.mark.guests("24.11-v2")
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

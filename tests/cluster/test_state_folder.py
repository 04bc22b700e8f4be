"""The state folder is private and bounded, and its troubles cost a job nothing."""

import json
import time

import pytest

from harness.accounting import MIB
from harness.cases import about
from harness.cluster import Cluster
from harness.host import poll
from harness.sites import STATE

GRACE = 10
"""Seconds for which a record is kept for its Epilog, whatever the limits."""

pytestmark = pytest.mark.anywhere
one_of_each = pytest.mark.guests("22.05-v1", "newer")


def kept(cluster: Cluster, folder: str) -> list[int]:
    return sorted(map(int, cluster.run(f"ls {folder}/jobs").stdout.split()))


def run_jobs(cluster: Cluster, count: int) -> list[int]:
    """Short jobs that end one after another."""
    ids = []
    for _ in range(count):
        job = cluster.sbatch("true")
        job.wait()
        ids.append(job.id)
    return ids


@pytest.mark.concurrent
def test_only_root_and_the_owner_read_and_only_root_writes(cluster: Cluster) -> None:
    def may(user: str, action: str) -> bool:
        return cluster.run(action, user=user, check=False).status == 0

    job = cluster.sbatch("exec burn await go")
    live, ended = f"{STATE}/live/{job.id}", f"{STATE}/jobs/{job.id}"
    poll(lambda: may("user1", f"cat {live}/*.checkpoint"), "the owner to see a checkpoint")
    assert not may("user2", f"cat {live}/*.checkpoint")
    assert not may("user1", f"ln -s /etc/motd {live}/link")
    job.touch("go")
    job.wait()
    assert may("user1", f"cat {ended}/{{record.json,memory.peak,memory.stat}}")
    for name in ("record.json", "memory.peak", "memory.max_usage_in_bytes", "memory.stat"):
        assert not may("user2", f"cat {ended}/{name}")
    for change in (f"echo >>{ended}/record.json", f"touch {ended}/x", f"chmod 777 {ended}"):
        assert not may("user1", change)
    assert not cluster.exists(live)


@one_of_each
@pytest.mark.site(spank="dir=/run/few keep_jobs=2")
def test_records_expire_by_count(cluster: Cluster) -> None:
    ids = run_jobs(cluster, 3)
    time.sleep(GRACE)
    ids += run_jobs(cluster, 1)
    poll(lambda: kept(cluster, "/run/few") == ids[2:], "two records to be left")


@pytest.mark.guests("22.05-v2")
@pytest.mark.site(spank="dir=/run/young keep_age=3s")
def test_records_expire_by_age(cluster: Cluster) -> None:
    run_jobs(cluster, 1)
    time.sleep(4)
    ids = run_jobs(cluster, 1)
    poll(lambda: kept(cluster, "/run/young") == ids, "the old record to go")


@pytest.mark.guests("22.05-v2")
@pytest.mark.site(spank="dir=/run/small keep_size=64K")
def test_records_expire_by_size(cluster: Cluster) -> None:
    ids = run_jobs(cluster, 6)
    time.sleep(GRACE)
    ids += run_jobs(cluster, 1)
    poll(lambda: int(cluster.run("du -sk /run/small").stdout.split()[0]) <= 64, "expiry")
    assert kept(cluster, "/run/small")[-2:] == ids[-2:]


@pytest.mark.guests("22.05-v2", "newer")
def test_kept_records_pin_no_dying_cgroups(cluster: Cluster) -> None:
    def dying() -> int:
        # Page cache pins cgroups too, but only until it is dropped.
        stat = "/sys/fs/cgroup/system.slice/n1_slurmstepd.scope/cgroup.stat"
        text = cluster.run(f"sync; echo 3 >/proc/sys/vm/drop_caches; sleep 2; cat {stat}").stdout
        return int(text.split("nr_dying_descendants")[1].split()[0])

    before = min(dying(), dying())
    for job in [cluster.sbatch("sleep 2") for _ in range(8)]:
        assert job.record()["steps"]
    # A pinning record would hold at least three for each job: its own, its step's and a leaf.
    poll(lambda: dying() < before + 8, "the jobs' cgroups to be freed")


@one_of_each
@pytest.mark.site(spank="dir=/mnt/small/state")
@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_a_full_or_read_only_folder_costs_one_line(cluster: Cluster, fault: str) -> None:
    with cluster.small_filesystem("/mnt/small"):
        if fault == "full":
            cluster.fill("/mnt/small")
        else:
            cluster.run("mount -o remount,ro /mnt/small")
        before = len(cluster.complaints())
        job = cluster.sbatch("exec burn hold 100 sleep 3")
        assert (job.step()["State"], job.step().mib("MaxRSS")) == ("COMPLETED", about(100))
        assert job.output() == ""
        (line,) = cluster.complaints()[before:]
        assert "/mnt/small/state" in line


@one_of_each
@pytest.mark.site(spank="dir=/mnt/small/state")
def test_a_folder_that_hangs_holds_up_neither_a_step_nor_the_epilog(cluster: Cluster) -> None:
    # Every look-up in a FUSE mount waits for its server, and this one never answers.
    folder = cluster.new_folder()
    server = cluster.start(
        "modprobe fuse; mkdir -p /mnt/small; exec 3<>/dev/fuse\n"
        "mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 hang /mnt/small\n"
        "burn ready mounted await unmount; exec 3>&-; umount --lazy /mnt/small",
        folder=folder,
        timeout=600,
    )
    try:
        cluster.await_file(f"{folder}/mounted")
        job = cluster.sbatch("true")
        copying = f"pgrep -f '^cp .*/jobs/{job.id} '"
        poll(lambda: cluster.run(copying, check=False).stdout, "the Epilog script to start")
    finally:
        cluster.write(f"{folder}/unmount")
        server.result()
    assert job.step()["State"] == "COMPLETED"


@one_of_each
@pytest.mark.site(spank="archive=/mnt/small/history")
def test_the_archive_gets_every_record_and_never_holds_up_the_epilog(cluster: Cluster) -> None:
    def archived() -> dict[int, float]:
        lines = cluster.run("cat /mnt/small/history/*.jsonl", check=False).stdout.splitlines()
        records = [json.loads(line) for line in lines]
        assert len({record["job_id"] for record in records}) == len(records)
        return {record["job_id"]: record["need_bytes"] / MIB for record in records}

    with cluster.small_filesystem("/mnt/small"):
        first = cluster.sbatch("exec burn hold 50")
        assert poll(archived, "the first record") == {first.id: about(50)}
        with cluster.frozen("/mnt/small"):
            held_up = [cluster.sbatch("exec burn hold 100") for _ in range(2)]
            assert [job.record()["need_bytes"] / MIB for job in held_up] == [about(100)] * 2
        (last,) = run_jobs(cluster, 1)
        everyone = {first.id, *(job.id for job in held_up), last}
        poll(lambda: set(archived()) == everyone, "the archive to catch up")

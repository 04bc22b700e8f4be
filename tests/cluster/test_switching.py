"""Nothing is lost by switching: one job under jobacct_gather/linux, then under Highwater."""

import csv
import dataclasses
import statistics

import pytest

from harness.accounting import Row
from harness.cases import FILE, about
from harness.cluster import Cluster
from harness.sites import SLURM_CONF, Site

EQUIPPED = Site(
    slurm={
        "JobAcctGatherFrequency": "task=1",
        "AcctGatherProfileType": "acct_gather_profile/hdf5",
        "AcctGatherEnergyType": "acct_gather_energy/pm_counters",
        "AcctGatherFilesystemType": "acct_gather_filesystem/lustre",
        "AcctGatherInterconnectType": "acct_gather_interconnect/sysfs",
        "GresTypes": "gpu",
        "AccountingStorageTRES": SLURM_CONF["AccountingStorageTRES"]
        + ",fs/lustre,ic/sysfs,gres/gpu,gres/gpumem,gres/gpuutil",
    },
    spank="gpus=no",  # which leaves the GPUs to Slurm's own plugin
    environment={"LD_PRELOAD": "/usr/local/lib/stand_in_hardware.so"},
    files={"/etc/slurm/acct_gather.conf": "ProfileHDF5Dir=/scratch/profiles\n"},
)
pytestmark = [pytest.mark.site(EQUIPPED), pytest.mark.guests("22.05-v1", "newer")]

# Evicting the file makes reading its mapping take major faults. The last sleep lets a poll see
# the totals, and the child shows that a task's figures cover its descendants.
WORK = (
    f"burn hold 100 sleep 2 write {FILE} 30 read {FILE} read {FILE} evict {FILE} map {FILE} "
    f"free {FILE} fork 1 {{ cpu 2 sleep 5 }} wait"
)


@dataclasses.dataclass
class Outcome:
    step: Row
    profile: list[dict[str, str]]

    def column(self, name: str) -> list[float]:
        return [float(row[name]) for row in self.profile]


def run_under(cluster: Cluster, site: Site) -> Outcome:
    cluster.run("mkdir -p /scratch/profiles")
    cluster.configure(site)
    job = cluster.sbatch(f"srun --profile=task {WORK}")
    step = job.step("0")
    cluster.run(
        f"sh5util -j {job.id} -o all.h5 && sh5util -j {job.id} -i all.h5 -o tasks.csv "
        "--extract --level=Node:TimeSeries --series=Tasks",
        folder=job.folder,
        user="user1",
    )
    return Outcome(step, list(csv.DictReader(job.read("tasks.csv").splitlines())))


@pytest.fixture(scope="module")
def theirs(cluster: Cluster) -> Outcome:
    slurm: dict[str, str | None] = {**EQUIPPED.slurm, "JobAcctGatherType": "jobacct_gather/linux"}
    return run_under(cluster, dataclasses.replace(EQUIPPED, slurm=slurm, spank=None))


@pytest.fixture(scope="module")
def ours(cluster: Cluster, theirs: Outcome) -> Outcome:
    return run_under(cluster, EQUIPPED)


@pytest.mark.parametrize(("field", "mib"), [("MaxDiskRead", 60), ("MaxDiskWrite", 30)])
def test_disk(theirs: Outcome, ours: Outcome, field: str, mib: int) -> None:
    assert theirs.step.mib(field) == about(mib)
    assert ours.step.mib(field) == pytest.approx(theirs.step.mib(field), abs=1)


def test_virtual_size(theirs: Outcome, ours: Outcome) -> None:
    # Slurm's first poll precedes the exec, so its own MaxVMSize is that of a forked slurmstepd.
    settled = statistics.mode(theirs.column("VMSize")[-4:]) / 1024
    assert settled == about(2 * 106)
    assert ours.step.mib("MaxVMSize") == pytest.approx(settled, abs=1)
    assert max(ours.column("VMSize")) / 1024 == pytest.approx(settled, abs=1)


def test_cpu_time(theirs: Outcome, ours: Outcome) -> None:
    for step in (theirs.step, ours.step):
        assert step.seconds("UserCPU") >= 1.5
        # AveCPU is the plugin's figure in whole seconds, and TotalCPU comes from wait3.
        assert step.seconds("AveCPU") == pytest.approx(step.seconds("TotalCPU"), abs=1.5)


def test_major_faults(theirs: Outcome, ours: Outcome) -> None:
    # How many faults read a file depends on how far read-ahead got meanwhile.
    assert int(theirs.step["MaxPages"]) > 0
    assert 0 < int(ours.step["MaxPages"]) <= 10 * int(theirs.step["MaxPages"])


def test_cpu_frequency(cluster: Cluster, theirs: Outcome, ours: Outcome) -> None:
    mhz = float(cluster.run("grep -m1 MHz /proc/cpuinfo").stdout.split(":")[1])
    assert int(ours.step["AveCPUFreq"].removesuffix("K")) == pytest.approx(mhz, abs=1)
    # Slurm rounds its running mean down at every poll, so only the unit can be compared.
    assert mhz / 2 < int(theirs.step["AveCPUFreq"].removesuffix("K")) <= mhz + 1


def test_energy(theirs: Outcome, ours: Outcome) -> None:
    for step in (theirs.step, ours.step):
        assert step["ConsumedEnergyRaw"] == "1234"
        assert step.tres("TRESUsageOutMax")["energy"] == "56"


@pytest.mark.parametrize(("tres", "read", "written"), [("fs/lustre", 11, 12), ("ic/sysfs", 13, 14)])
def test_node_wide_counters(ours: Outcome, tres: str, read: int, written: int) -> None:
    # Slurm 22.05's own plugins add these up once for each process, so they are no yardstick.
    assert ours.step.mib("TRESUsageInMax", tres) == read
    assert ours.step.mib("TRESUsageOutMax", tres) == written


@pytest.mark.guests("newer")
def test_gpu_use_is_summed_over_the_task(theirs: Outcome, ours: Outcome) -> None:
    for step in (theirs.step, ours.step):
        assert step.mib("TRESUsageInMax", "gres/gpumem") >= 128
    assert ours.step.mib("TRESUsageInMax", "gres/gpumem") == 128
    assert ours.step.tres("TRESUsageInMax")["gres/gpuutil"] == "40"


def test_hdf5_profile(theirs: Outcome, ours: Outcome) -> None:
    assert list(ours.profile[0]) == list(theirs.profile[0])
    assert len(ours.profile) >= 8
    assert max(ours.column("RSS")) / 1024 == about(100)
    assert sum(ours.column("ReadMB")) == pytest.approx(60, abs=1)
    assert sum(ours.column("WriteMB")) == pytest.approx(30, abs=1)
    assert 2 <= sum(ours.column("CPUTime")) <= ours.step.seconds("TotalCPU") + 0.5

"""sacct's MaxRSS is what the job needed."""

import pytest

from harness.cases import CASES, about, tolerance
from harness.cluster import Cluster

pytestmark = pytest.mark.concurrent
no_polls = pytest.mark.site(slurm={"JobAcctGatherFrequency": "0"}, spank=None)


def check_case(cluster: Cluster, name: str, options: str = "") -> None:
    case = CASES[name]
    step = cluster.sbatch(case.script(), options).step()
    assert step["State"] == "COMPLETED"
    assert step.mib("MaxRSS") == about(case.need)
    assert (step.mib("MaxRSS") * 1024).is_integer()  # Or sacct would print bare bytes.

    # Each cached page of a written file brings about 3% in buffer heads and index.
    charged = case.need + case.cache
    raw_peak = step.mib("TRESUsageOutMax", "mem")
    assert charged - tolerance(charged) <= raw_peak <= charged + 0.04 * case.cache + 8

    low, high = (step.mib("TRESUsageInMax", f"fs/mem_{bound}") for bound in ("low", "high"))
    assert low <= step.mib("MaxRSS") <= high <= raw_peak
    assert low - tolerance(case.need) <= case.need <= high + tolerance(case.need)


@pytest.mark.parametrize("name", CASES)
def test_known_case(cluster: Cluster, name: str) -> None:
    check_case(cluster, name)


@no_polls
@pytest.mark.parametrize("name", CASES)
@pytest.mark.anywhere
def test_known_case_with_no_polls_and_no_spank_plugin(cluster: Cluster, name: str) -> None:
    check_case(cluster, name)


# Slurm lets a job with a memory limit turn its polls off only where the site has.
@pytest.mark.parametrize("seconds", [pytest.param(0, marks=no_polls), 1])
@pytest.mark.anywhere
def test_the_job_chooses_its_own_frequency(cluster: Cluster, seconds: int) -> None:
    check_case(cluster, "spike", f"--acctg-freq=task={seconds}")


@pytest.mark.anywhere
def test_pss_counts_shared_memory_once(cluster: Cluster) -> None:
    # Processes are read one by one, so their sum is right only while the sharing holds still.
    job = cluster.sbatch("exec burn hold 100 fork 3 { ready up await go } wait")
    job.await_file("up")
    job.await_pss_over(90)
    job.touch("go")
    assert job.step().mib("TRESUsageInMax", "fs/mem_pss") == about(100)


@pytest.mark.anywhere
def test_the_node_figure_adds_up_only_what_coincides(cluster: Cluster) -> None:
    job = cluster.srun(
        "-n2 burn hold 40 rank 0 { alloc a 200 sleep 1 free a ready freed await done } "
        "rank 1 { await freed alloc a 200 sleep 1 ready done }"
    )
    step = job.step("0")
    assert step.mib("AveRSS") == about(240)
    assert step.mib("TRESUsageInMax", "fs/mem_node") == about(280)

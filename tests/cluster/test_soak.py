"""A short soak. `tests/benchmark GUEST soak` runs the long one."""

import pytest

from harness.cluster import Cluster
from harness.soak import holdings, run_jobs

JOBS = 16


@pytest.mark.guests("22.05-v2")
def test_jobs_leave_only_their_records_behind(cluster: Cluster) -> None:
    run_jobs(cluster, 4)
    before = holdings(cluster)
    run_jobs(cluster, JOBS)
    after = holdings(cluster)

    assert (after.helpers, after.job_cgroups) == (0, before.job_cgroups)
    assert after.descriptors <= before.descriptors
    assert after.threads <= before.threads
    assert 0 < after.state_kib - before.state_kib <= JOBS * 24

    # A record that pinned its job's cgroup would leave at least one for each job.
    assert after.memory_cgroups - before.memory_cgroups < JOBS

"""The part of tests/released that needs a node's cgroups."""

import re

import pytest

from harness.cluster import Cluster
from harness.command import running
from harness.host import poll
from harness.release import released_names


@pytest.mark.concurrent
@pytest.mark.guests("22.05-v2", "newer")
@pytest.mark.anywhere
def test_a_node_offers_every_released_metric(cluster: Cluster) -> None:
    def sampled() -> set[str]:
        return set(re.findall(r"^\w+", cluster.run("highwater metrics").stdout, re.MULTILINE))

    with running(cluster, cluster.sbatch("exec burn hold 10 ready ready pause")):
        poll(lambda: "highwater_job_peak_need_bytes" in sampled(), "the job's first checkpoint")
        assert released_names()["metric"] - sampled() == set()

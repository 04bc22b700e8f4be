"""The highwater command at a site that has loaded neither plugin."""

import pytest

from harness.accounting import MIB, parse_size
from harness.cases import about, barrier
from harness.cluster import Cluster
from harness.command import ask, running, table
from harness.sites import stock


@pytest.mark.site(stock("cgroup"))
@pytest.mark.anywhere
def test_without_our_plugins_it_uses_cgroups_and_labels_its_bound(cluster: Cluster) -> None:
    script = f"srun burn hold 60 {barrier(2)} ready ready await done"
    job = cluster.sbatch(script, "-n2 --mem=400")
    with running(cluster, job):
        for user in ("user1", "root"):
            row = table(cluster.run("highwater top", user=user))[cluster.name_in_cgroups(job)]
            assert parse_size(row["NEED"]) / MIB == about(120)
            assert (row["USER"], row["LIMIT"], row["PEAK"]) == ("user1", "400M", "-")
        assert not table(cluster.run("highwater top", user="user2"))
        # The stock plugin knows only what it has polled, and sstat makes it poll.
        job.await_sstat("0", lambda row: row.mib("TRESUsageInTot", "mem") >= 120)
        job.touch("done")
        job.sacct()
    assert ask(cluster, f"highwater show {job.id}")["need_bytes"] >= 120 * MIB
    for command in ("show", "advise"):
        text = cluster.run(f"highwater {command} {job.id}", user="user1").stdout
        assert "from a stock Slurm plugin" in text
        assert "upper bound" in text

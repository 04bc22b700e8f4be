"""Whether whole pipelines end the same under --mem-retry and --mem-auto as with ample memory."""

import sys

from harness.cluster import Cluster
from harness.pipelines import run_twice
from harness.retries import SIZING

from .table import header, row


def pipelines(cluster: Cluster, seeds: range) -> None:
    """Seeded pipelines of 20 jobs, with ample memory and with too little."""
    cluster.configure(SIZING)
    header("Seed", "The same states and output")
    for seed in seeds:
        expected, tight = run_twice(cluster, seed)
        same = tight.outcome() == expected
        row(seed, "yes" if same else "no")
        if not same:
            print(tight.errors(), file=sys.stderr)

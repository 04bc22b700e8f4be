"""How a node bears faults, and many jobs."""

import dataclasses
import statistics
import time

from harness.cluster import Cluster
from harness.faults import FAULTS, Victim, victim_of
from harness.sites import Site, stock
from harness.soak import Holdings, holdings, run_jobs

from .table import header, row

LOOKS = 4


def _sstat_seconds(victim: Victim) -> list[float]:
    seconds = []
    for _ in range(5):
        time.sleep(0.7)
        start = time.monotonic()
        victim.job.sstat("0")
        seconds.append(time.monotonic() - start)
    return seconds


def faults(cluster: Cluster, _: range) -> None:
    """How long sstat takes before and during each fault."""
    header("Fault", "Before, median s", "During, median s", "During, slowest s")
    for name, fault in FAULTS.items():
        cluster.configure(fault.site)
        with victim_of(cluster, fault) as victim:
            before = _sstat_seconds(victim)
            with fault.during(victim):
                during = _sstat_seconds(victim)
        figures = (statistics.median(before), statistics.median(during), max(during))
        row(name, *(f"{seconds:.2f}" for seconds in figures))


def soak(cluster: Cluster, jobs: range) -> None:
    """What the node holds as jobs go by, with and without the plugins."""
    header("Plugin", "Jobs", *(field.name for field in dataclasses.fields(Holdings)))
    sites = {"jobacct_gather/cgroup": stock("cgroup"), "Highwater": Site(spank="keep_size=4M")}
    for name, site in sites.items():
        cluster.configure(site)
        for look in range(LOOKS + 1):
            if look > 0:
                run_jobs(cluster, len(jobs) // LOOKS)
            row(name, look * (len(jobs) // LOOKS), *dataclasses.astuple(holdings(cluster)))

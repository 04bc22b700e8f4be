"""How a node bears faults, and many jobs."""

import dataclasses
import statistics
import time
from collections.abc import Callable

from harness.cluster import Cluster
from harness.faults import FAULTS, Victim, victim_of
from harness.sites import Site, stock
from harness.soak import Holdings, holdings, run_jobs

from .table import header, row

LOOKS = 4


def _seconds(call: Callable[[], object]) -> float:
    start = time.monotonic()
    call()
    return time.monotonic() - start


def _medians(victim: Victim) -> list[float]:
    """Of sstat, and of sacct, which never reaches the node and so shows only the load."""
    sstat, sacct = [], []
    for _ in range(3):
        time.sleep(0.7)
        sstat.append(_seconds(lambda: victim.job.sstat("0")))
        sacct.append(_seconds(lambda: victim.cluster.run(f"sacct -j {victim.job.id}")))
    return [statistics.median(sstat), statistics.median(sacct)]


def faults(cluster: Cluster, _: range) -> None:
    """How long sstat takes before and during each fault."""
    header("Fault", "sstat before, s", "sstat during", "sacct before", "sacct during")
    # These two load Slurm itself, so its own plugin gives the scale.
    beside_stock = {
        f"{name}, jobacct_gather/cgroup": dataclasses.replace(FAULTS[name], site=stock("cgroup"))
        for name in ("5000-processes", "300-sstats")
    }
    for name, fault in sorted({**FAULTS, **beside_stock}.items()):
        cluster.configure(fault.site)
        with victim_of(cluster, fault) as victim:
            before = _medians(victim)
            with fault.during(victim):
                during = _medians(victim)
        figures = (before[0], during[0], before[1], during[1])
        row(name, *(f"{seconds:.2f}" for seconds in figures))


def soak(cluster: Cluster, jobs: range) -> None:
    """What the node holds as jobs go by, with and without the plugins."""
    header("Plugin", "Jobs", *(field.name for field in dataclasses.fields(Holdings)))
    # The database and the harness's Epilog would take most of the time.
    lean = dict.fromkeys(("AccountingStorageType", "AccountingStorageTRES", "Epilog"))
    sites = {
        "jobacct_gather/cgroup": stock("cgroup", **lean),
        "Highwater": Site(slurm=lean, spank="keep_size=4M"),
    }
    for name, site in sites.items():
        cluster.configure(site)
        for look in range(LOOKS + 1):
            if look > 0:
                run_jobs(cluster, len(jobs) // LOOKS, long_every=10)
            row(name, look * (len(jobs) // LOOKS), *dataclasses.astuple(holdings(cluster)))

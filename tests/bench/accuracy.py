"""How often the need is right, and the truth within its bounds."""

import dataclasses
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from harness.accounting import MIB
from harness.cases import CASES, tolerance
from harness.cluster import Cluster
from harness.hard_cases import HARD_CASES, SLOWED, HardCase
from harness.random_workloads import workload
from harness.sites import NO_PEAK_COUNTER, Site

from .table import header, row

AT_ONCE = 2


@dataclasses.dataclass(frozen=True)
class Outcome:
    truth: int
    estimate: float
    low: float
    high: float

    @property
    def right(self) -> bool:
        return abs(self.estimate - self.truth) <= tolerance(self.truth)

    @property
    def bounded(self) -> bool:
        return self.low - tolerance(self.truth) <= self.truth <= self.high + tolerance(self.truth)

    def __str__(self) -> str:
        return f"{self.estimate:.0f} ({self.low:.0f} to {self.high:.0f})"


def measure(cluster: Cluster, case: HardCase) -> Outcome:
    record = cluster.sbatch(case.script, case.options).record()
    keys = ("need_bytes", "need_low_bytes", "need_high_bytes")
    outcome = Outcome(case.need, *(record[key] / MIB for key in keys))
    if not (outcome.right and outcome.bounded):
        print(f"job {record['job_id']}: {outcome} for {case}", file=sys.stderr, flush=True)
    return outcome


def measure_all(cluster: Cluster, site: Site, cases: list[HardCase]) -> list[Outcome]:
    cluster.configure(site)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        return list(pool.map(lambda case: measure(cluster, case), cases))


def _table(cluster: Cluster, cases: Mapping[str, HardCase], sites: Mapping[str, Site]) -> None:
    columns = [measure_all(cluster, site, list(cases.values())) for site in sites.values()]
    header("Case", "Truth", *sites)
    for (name, case), *outcomes in zip(cases.items(), *columns, strict=True):
        row(name, case.need, *outcomes)


def known(cluster: Cluster, _: range) -> None:
    """The ten known cases, with their bounds."""
    cases = {name: HardCase(case.script(), case.need) for name, case in CASES.items()}
    _table(cluster, cases, {"Default": Site()})


def hard(cluster: Cluster, _: range) -> None:
    """The hard cases: at default settings, sampled every 5 s, and without a peak counter."""
    sites = {"Default": Site(), "Every 5 s": SLOWED}
    if cluster.guest.cgroup == "v2":
        sites["No peak counter"] = NO_PEAK_COUNTER
    _table(cluster, HARD_CASES, sites)


def _random(cluster: Cluster, seeds: range, site: Site) -> None:
    jobs = map(workload, seeds)
    cases = [HardCase(job.script, job.need, f"--mem={job.limit}") for job in jobs]
    outcomes = measure_all(cluster, site, cases)
    errors = [outcome.estimate - outcome.truth for outcome in outcomes]
    header("Workloads", "Right", "Truth within the bounds", "Errors, MiB")
    row(
        len(outcomes),
        sum(outcome.right for outcome in outcomes),
        sum(outcome.bounded for outcome in outcomes),
        f"{min(errors):+.0f} to {max(errors):+.0f}",
    )


def random(cluster: Cluster, seeds: range) -> None:
    """Random workloads, one for each number of the range."""
    _random(cluster, seeds, Site())


def random_slowed(cluster: Cluster, seeds: range) -> None:
    """The same, sampled every 5 s."""
    _random(cluster, seeds, SLOWED)

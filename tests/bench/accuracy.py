"""How often the need is right, and the truth within its bounds, at a real CPU's pace."""

import dataclasses
import sys
from collections.abc import Mapping

from harness import accuracy, hard_cases, real_pace
from harness.accuracy import AWAIT_PROBE, WITH_PROBE, WITHOUT_PROBE, Outcome
from harness.hard_cases import BRIEF_CASES, MISLEADING_LISTS, SUMS, UNSEEN_REUSE, HardCase
from harness.random_workloads import workload
from harness.real_pace import Machine
from harness.sites import Site, stock

from .table import header, row

HIGHWATER = {"Probe": WITH_PROBE, "probe=no": WITHOUT_PROBE}
STOCK = {plugin: stock(plugin) for plugin in ("linux", "cgroup")}

# Eight jobs at a time, or as many as fit the guest's memory.
SHARED_NODE = "CPUs=8 RealMemory=4800"
ONE_AT_A_TIME = "CPUs=64 RealMemory=5000"


@dataclasses.dataclass(frozen=True)
class Trial:
    """Jobs that are run side by side at each of some sites."""

    cases: Mapping[str, HardCase]
    sites: Mapping[str, Site]
    before: str = ""


Columns = dict[str, dict[str, Outcome]]
"""By site, and then by case."""

COUNTERS = Trial(hard_cases.MISLEADING_COUNTERS, HIGHWATER, hard_cases.UNUSUAL_HUGE_PAGES)
MISLEADING = Trial({**MISLEADING_LISTS, **UNSEEN_REUSE, **SUMS}, HIGHWATER)


def _measure(machine: Machine, *trials: Trial) -> list[Columns]:
    """All in one boot."""
    phases = [
        accuracy.phase(trial.cases, site, before=trial.before + AWAIT_PROBE * (site.spank == ""))
        for trial in trials
        for site in trial.sites.values()
    ]
    sacct = any(name in STOCK for trial in trials for name in trial.sites)
    results = iter(real_pace.run(machine, phases, accounting=sacct, minutes=180))
    return [
        {name: accuracy.outcomes(trial.cases, next(results)) for name in trial.sites}
        for trial in trials
    ]


def _tables(machine: Machine, *trials: Trial) -> None:
    for trial, columns in zip(trials, _measure(machine, *trials), strict=True):
        header("Case", "Truth", *trial.sites)
        for name, case in trial.cases.items():
            outcomes = (column[name] for column in columns.values())
            row(name, case.need, *(it if it.record else f"{it.max_rss:.0f}" for it in outcomes))


def brief(machine: Machine, _: range) -> None:
    """Ten jobs with brief peaks, with and without the probe, and under Slurm's plugins."""
    _tables(machine, Trial(BRIEF_CASES, STOCK | HIGHWATER))


def misleading(machine: Machine, _: range) -> None:
    """Lazily freed memory, partly freed huge pages, and peaks that span cgroups."""
    _tables(machine, MISLEADING)


def counters(machine: Machine, _: range) -> None:
    """Jobs whose page faults, peak counter or kernel memory mislead."""
    _tables(machine, COUNTERS)


def large_node(machine: Machine, _: range) -> None:
    """On 64 CPUs and four NUMA nodes: the three above, 64 ranks, and spikes of 4 GiB."""
    with_probe = {"Probe": WITH_PROBE}
    alone = {"Probe": dataclasses.replace(WITH_PROBE, node=ONE_AT_A_TIME)}
    _tables(
        real_pace.enlarged(machine),
        Trial(BRIEF_CASES, HIGHWATER),
        dataclasses.replace(MISLEADING, sites=with_probe),
        Trial(hard_cases.LARGE_NODE, alone),
        COUNTERS,
    )


def _random(machine: Machine, seeds: range, name: str) -> None:
    jobs = {f"seed-{seed}": workload(seed) for seed in seeds}
    cases = {
        seed: HardCase(job.script, job.need, f"--mem={job.limit}") for seed, job in jobs.items()
    }
    site = dataclasses.replace(HIGHWATER[name], node=SHARED_NODE)
    outcomes = _measure(machine, Trial(cases, {name: site}))[0][name]
    for seed, outcome in outcomes.items():
        if not (outcome.right and outcome.bounded) or outcome.record["oom_kills"]:
            print(f"{seed}: {outcome} for {cases[seed]}", file=sys.stderr)

    errors = [outcome.estimate - outcome.truth for outcome in outcomes.values()]
    header("Site", "Workloads", "Right", "Low", "Within the bounds", "Advice enough", "Errors, MiB")
    counts = (
        sum(getattr(outcome, quality) for outcome in outcomes.values())
        for quality in ("right", "reads_low", "bounded", "advice_is_enough")
    )
    row(name, len(outcomes), *counts, f"{min(errors):+.0f} to {max(errors):+.0f}")


def random(machine: Machine, seeds: range) -> None:
    """Random workloads as each other's neighbours, one for each number of the range."""
    _random(machine, seeds, "Probe")


def random_sampled(machine: Machine, seeds: range) -> None:
    """The same with probe=no."""
    _random(machine, seeds, "probe=no")

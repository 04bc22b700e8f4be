"""`highwater run` on a site that has nothing of ours, at a real CPU's pace."""

import dataclasses
import json
import sys

from harness import real_pace, unaided
from harness.cases import CASES
from harness.hard_cases import BRIEF_CASES, HardCase
from harness.random_workloads import workload
from harness.real_pace import Machine, Phase

from .table import header, row

STEADY_CASES = {
    name: HardCase(CASES[name].script(), CASES[name].need)
    for name in ("shared", "cow", "mapfile", "orphan")
}

# Snakemake's own sampler, as its `benchmark:` directive uses it, with GNU time inside it.
OTHER_TOOLS = """
import json, os, subprocess, sys
from concurrent.futures import ThreadPoolExecutor
from snakemake.benchmark import benchmarked

def measure(number, name, script):
    os.mkdir(name)
    words = ["/usr/bin/time", "-f", "%M", "-o", "time", "bash", "-c", script]
    process = subprocess.Popen(words, cwd=name, env={**os.environ, "SLURM_JOB_ID": str(number)})
    with benchmarked(process.pid) as sampled:
        process.wait()
    return int(open(f"{name}/time").read()) / 1024, sampled.max_rss or 0, sampled.max_pss or 0

cases = json.load(sys.stdin)
with ThreadPoolExecutor(len(cases)) as pool:
    figures = pool.map(measure, range(800_000, 900_000), cases, cases.values())
json.dump(dict(zip(cases, figures)), sys.stdout)
"""


def beside_others(machine: Machine, _: range) -> None:
    """`highwater run` in a job and outside one, GNU time, and Snakemake's sampler (Debian 12)."""
    cases = BRIEF_CASES | STEADY_CASES
    scripts = json.dumps({name: case.script for name, case in cases.items()})
    others = Phase(
        f"cat >tools.py <<'END'\n{OTHER_TOOLS}\nEND\n"
        f"python3 tools.py >figures <<'END'\n{scripts}\nEND",
        unaided.STOCK,
    )
    phases = [unaided.copying_the_file(machine, unaided.in_jobs(cases))]
    *ours, theirs = real_pace.run(machine, [*phases, unaided.outside_jobs(cases, 14), others])
    columns = [unaided.outcomes(cases, files) for files in ours]
    figures = json.loads(theirs["figures"])
    header("Case", "Truth", "In a job", "Outside", "time", "Snakemake's RSS", "Snakemake's PSS")
    for name, case in cases.items():
        sizes = [*(column[name].estimate for column in columns), *figures[name]]
        row(name, case.need, *(f"{size:.0f}" for size in sizes))


def random(machine: Machine, seeds: range) -> None:
    """Random workloads under `highwater run`, as each other's neighbours."""
    jobs = {f"seed-{seed}": workload(seed) for seed in seeds}
    cases = {
        seed: HardCase(job.script, job.need, f"--mem={job.limit}") for seed, job in jobs.items()
    }
    site = dataclasses.replace(unaided.STOCK, node="CPUs=8 RealMemory=4800")
    phase = unaided.copying_the_file(machine, unaided.in_jobs(cases, site=site))
    outcomes = unaided.outcomes(cases, real_pace.run(machine, [phase], minutes=180)[0])
    for seed, outcome in outcomes.items():
        if not (outcome.right and outcome.bounded):
            print(f"{seed}: {outcome} for {cases[seed]}", file=sys.stderr)

    errors = [outcome.estimate / outcome.truth - 1 for outcome in outcomes.values()]
    header("Workloads", "Right", "Low", "Within the bounds", "Advice enough", "Errors")
    counts = (
        sum(getattr(outcome, quality) for outcome in outcomes.values())
        for quality in ("right", "reads_low", "bounded", "advice_is_enough")
    )
    row(len(outcomes), *counts, f"{min(errors):+.0%} to {max(errors):+.0%}")

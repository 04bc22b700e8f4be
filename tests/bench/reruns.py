"""Runs seeded jobs again as advised, at a real CPU's pace: do they survive and keep their speed?"""

from harness import real_pace, reruns
from harness.host import HarnessError
from harness.real_pace import Machine

from .table import header, row

MOST_SLOWDOWN = 1.1

# A mapped file with no room for it, to show that this clock does see a crippled job.
CONTROL = """
for mem in 1000 30; do
    run "control $mem" n1 -w n1 --mem=$mem --wrap 'start=$(date +%s.%N)
        burn sparse f$SLURM_JOB_ID 40 map f$SLURM_JOB_ID repeat 60 { reread } sleep 1
        echo took $start $(date +%s.%N)'
done
"""


def advised_jobs(machine: Machine, seeds: range) -> None:
    """Jobs of mixed forms, steps, nodes and endings, each run again as it was advised."""
    phase = real_pace.Phase(reruns.script(seeds) + CONTROL, reruns.SITE)
    (files,) = real_pace.run(machine, [phase], accounting=True, minutes=90)
    outcomes = [reruns.Outcome(seed, files["stdout"]) for seed in seeds]
    survivors = [outcome for outcome in outcomes if outcome.survived]
    slowed = [outcome for outcome in survivors if outcome.slowdown > MOST_SLOWDOWN]
    reported = [outcome for outcome in outcomes if outcome.advised("job")]
    disagreeing = [each for each in reported if each.advised("job") != each.advised("show")]
    control = reruns.Outcome("control", files["stdout"])

    header("Jobs", "Killed at first", "Died as advised", "Over 10% slower", "Slowest", "Control")
    row(
        len(outcomes),
        sum(bool(outcome.said("first killed")) for outcome in outcomes),
        len(outcomes) - len(survivors),
        len(slowed),
        f"{max(outcome.slowdown for outcome in survivors):.3f}",
        f"{(control.seconds('30') or 0) / (control.seconds('1000') or 1):.2f}",
    )
    print(f"\nThe report and accounting differed on {len(disagreeing)} of {len(reported)}.")
    faulty = [each for each in outcomes if not each.survived or each in slowed + disagreeing]
    for outcome in faulty:
        print(f"\n{reruns.case(int(outcome.seed))}\n{outcome.said('')}")
    if faulty:
        raise HarnessError(f"{len(faulty)} of the jobs died, were slowed or got two figures.")

"""Records the traces that tests/unit/trace_test.cpp replays."""

from harness import accuracy, real_pace
from harness.accuracy import AWAIT_PROBE
from harness.hard_cases import BRIEF_CASES, HARD_CASES, MISLEADING_LISTS
from harness.host import SOURCE, say
from harness.real_pace import MACHINES, Machine
from harness.sites import Site

# Seldom samples make the cases harder, and their traces short.
SETTINGS = "interval=3s min_interval=3s trace=/scratch/traces"

CASES = {
    name: case
    for name, case in (BRIEF_CASES | HARD_CASES | MISLEADING_LISTS).items()
    if "srun" not in case.script  # A trace is of one step.
}


def record(machine: Machine, _: range) -> None:
    """Not a benchmark: replaces this kernel's traces in tests/traces."""
    ways = {"probe": ("", AWAIT_PROBE), "samples": ("probe=no", "")}
    phases = [
        accuracy.phase(
            CASES,
            Site(spank=f"{SETTINGS} {setting}"),
            before=f"{before}mkdir -m 1777 /scratch/traces",
            after="mv /scratch/traces .",
        )
        for setting, before in ways.values()
    ]
    kernel = next(name for name, each in MACHINES.items() if each == machine)
    for way, files in zip(ways, real_pace.run(machine, phases), strict=True):
        folder = SOURCE / "tests/traces" / kernel / way
        folder.mkdir(parents=True, exist_ok=True)
        for name, case in CASES.items():
            trace = files[f"traces/{files[f'{name}/id'].strip()}.batch.n1.jsonl"]
            (folder / f"{name}.{case.need}.jsonl").write_text(trace)
        say(f"Wrote {len(CASES)} traces to {folder}")

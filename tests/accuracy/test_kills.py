"""Advice after a kill depends on how fast memory rose, which plain emulation distorts."""

import re

from harness import real_pace
from harness.accuracy import AWAIT_PROBE, WITH_PROBE
from harness.real_pace import MACHINES, Phase

JOB = "burn sleep 3 hold 75 && echo survived"
KILLED_AND_RUN_AGAIN = f"""{AWAIT_PROBE}
run() {{ as_user sbatch -Q -w n1 -o "$1" "$2" --wrap '{JOB}'; await_jobs; }}
run first --mem=60
run again "$(grep -om1 -e '--mem=[0-9]*M' first)"
"""


def test_a_kill_while_filling_an_allocation_is_answered_with_double(kernel: str) -> None:
    (files,) = real_pace.run(MACHINES[kernel], [Phase(KILLED_AND_RUN_AGAIN, WITH_PROBE)])
    assert re.findall(r"next time +at least (\S+)", files["first"]) == ["--mem=140M"]
    assert files["again"] == "survived\n"

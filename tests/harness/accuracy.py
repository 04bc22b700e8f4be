"""Runs jobs of known need side by side at a real CPU's pace, and compares the answers."""

import dataclasses
import json
import shlex
from collections.abc import Mapping

from .accounting import MIB, parse_size
from .cases import tolerance
from .hard_cases import HardCase
from .jobs import Record
from .real_pace import Files, Phase
from .sites import Site

WITH_PROBE = Site()
WITHOUT_PROBE = Site(spank="probe=no")

AWAIT_PROBE = "until [ -e /run/highwater-probe/*.status ]; do sleep 1; done\n"


@dataclasses.dataclass(frozen=True)
class Outcome:
    truth: int
    """MiB, as are the other sizes."""
    record: Record
    """Empty under a stock plugin."""
    max_rss: float | None
    """Of the job's largest step, where there is accounting."""

    def mib(self, key: str) -> float:
        return float(self.record[key]) / MIB

    @property
    def estimate(self) -> float:
        return self.mib("need_bytes")

    def is_near(self, mib: float | None) -> bool:
        return mib is not None and abs(mib - self.truth) <= tolerance(self.truth)

    @property
    def right(self) -> bool:
        return self.is_near(self.estimate)

    @property
    def reads_low(self) -> bool:
        return self.estimate < self.truth and not self.right

    @property
    def bounded(self) -> bool:
        """A process's own stack and page tables are needed too, so only `low` is given leeway."""
        low, high = self.mib("need_low_bytes"), self.mib("need_high_bytes")
        return low - tolerance(self.truth) <= self.truth <= high + 1

    @property
    def advice_is_enough(self) -> bool:
        return bool(self.record["suggested_mem_mib"] >= self.truth)

    def __str__(self) -> str:
        low, high = self.mib("need_low_bytes"), self.mib("need_high_bytes")
        return f"{self.estimate:.0f} ({low:.0f} to {high:.0f})"


def phase(
    cases: Mapping[str, HardCase],
    site: Site,
    *,
    before: str = "",
    during: str = "",
    after: str = "",
) -> Phase:
    """Submits all the cases at once, each from a folder of its own name. The rest is more bash."""
    lines = [before]
    for name, case in cases.items():
        script = shlex.quote(f"#!/bin/bash\n{case.script}\n")
        lines += [
            f"install -d -o user1 {name}",
            f"(cd {name}; as_user sbatch --parsable -w n1 -o output --open-mode=append "
            f"{case.options} <<<{script} >id)",
        ]
    lines += [
        during,
        "await_jobs",
        "if [ -e /run/harness/accounting ]; then",
        "  sleep 10; sacct -anP --noconvert -S 1970-01-02 -o JobID,MaxRSS >sacct",
        "fi",
        after,
    ]
    return Phase("\n".join(lines), site)


def outcomes(cases: Mapping[str, HardCase], files: Files) -> dict[str, Outcome]:
    rows = [line.split("|") for line in files.get("sacct", "").splitlines()]

    def outcome(name: str, case: HardCase) -> Outcome:
        job = files[f"{name}/id"].strip()
        sizes = [
            parse_size(size) / MIB for step, size in rows if size and step.startswith(f"{job}.")
        ]
        record = json.loads(files.get(f"epilog/{job}.n1.0/record.json", "{}"))
        return Outcome(case.need, record, max(sizes, default=None))

    return {name: outcome(name, case) for name, case in cases.items()}

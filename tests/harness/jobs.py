"""A submitted job, and the ways to look at it."""

import contextlib
import dataclasses
import json
import re
import time
from collections.abc import Callable
from typing import Any

import jsonschema

from .accounting import SACCT_FIELDS, SSTAT_FIELDS, Row, parse_rows
from .host import SOURCE, poll
from .shell import TIMEOUT, Result, Shell
from .sites import EPILOG_COPIES

SCHEMA = SOURCE / "docs/record.schema.json"

Record = dict[str, Any]

# slurmstepd joins its message thread, finds its cgroup still populated by that thread's remains,
# and only then starts to watch it. On a starved CPU it misses the change, and says this.
SLURMS_OWN_RACE = re.compile(r"^.*Timeout waiting for \S+/cgroup.events to become empty.\n", re.M)


@dataclasses.dataclass
class Job:
    shell: Shell = dataclasses.field(repr=False)
    id: int
    folder: str
    """The job's own working folder, on disk. File names below are relative to it."""
    result: Result | None = None
    """What srun or salloc printed. None for a batch job."""

    def await_file(self, name: str, timeout: float = TIMEOUT) -> None:
        """The other half of `burn ready NAME`."""
        self.shell.await_file(f"{self.folder}/{name}", timeout)

    def touch(self, name: str) -> None:
        """The other half of `burn await NAME`."""
        self.shell.write(f"{self.folder}/{name}")

    def read(self, name: str) -> str:
        return SLURMS_OWN_RACE.sub("", self.shell.read(f"{self.folder}/{name}"))

    def wait(self, node: str = "n1", run: int = 0, timeout: float = TIMEOUT) -> str:
        """Wait for the Epilog, and return where it copied the job's state folder."""
        copy = f"{EPILOG_COPIES}/{self.id}.{node}.{run}"
        self.shell.await_file(copy, timeout)
        return copy

    def output(self) -> str:
        """Everything that the job printed, once it has ended."""
        if self.result:
            return self.result.stdout + self.result.stderr
        self.wait()
        return self.read("output")

    def epilog_file(self, name: str, node: str = "n1", run: int = 0) -> str:
        """A file of the job's state folder, as the Epilog saw it."""
        return self.shell.read(f"{self.wait(node, run)}/{name}")

    def epilog_output(self, node: str = "n1", run: int = 0) -> str:
        return self.epilog_file("epilog.out", node, run)

    def record(self, node: str = "n1", run: int = 0) -> Record:
        """The record as the Epilog saw it, checked against the published schema."""
        record: Record = json.loads(self.epilog_file("record.json", node, run))
        jsonschema.validate(record, json.loads(SCHEMA.read_text()))
        return record

    def sacct(self, node: str = "n1") -> dict[str, Row]:
        """Rows by step, once the job has left `node` and slurmdbd has heard of it all."""

        def finished() -> dict[str, Row] | None:
            rows = self._rows("sacct", SACCT_FIELDS)
            # A short job's end can arrive before its start, which tells its owner and partition.
            started = any(row["Partition"] for row in rows.values())
            return rows if started and all(row.ended for row in rows.values()) else None

        self.wait(node)
        return poll(finished, f"sacct to show the end of job {self.id}", pause=1.5)

    def step(self, name: str = "batch") -> Row:
        return self.sacct()[name]

    def sstat(self, step: str = "batch") -> Row:
        return self._rows("sstat", SSTAT_FIELDS, f".{step}")[step]

    def await_sstat(
        self, step: str, wanted: Callable[[Row], bool], timeout: float = TIMEOUT
    ) -> Row:
        """The first row that is as `wanted`. Figures that are still missing count as not yet."""
        deadline = time.monotonic() + timeout
        while True:
            row = self._rows("sstat", SSTAT_FIELDS, f".{step}").get(step, Row())
            with contextlib.suppress(KeyError, ValueError):
                if wanted(row):
                    return row
            assert time.monotonic() < deadline, f"sstat still shows {row}"
            time.sleep(1)

    def await_pss_over(self, mib: int) -> None:
        """Until a scan of the batch step's processes has found more than so much."""
        self.await_sstat("batch", lambda row: row.mib("TRESUsageInMax", "fs/mem_pss") > mib)

    def await_checkpoint(self, wanted: Callable[[Record], bool]) -> None:
        """Until the running job's record on n1 is as `wanted`. Unknown figures count as not yet."""
        call = f"SLURMD_NODENAME=n1 highwater show {self.id} --from=node --format=json"

        def saved() -> bool:
            result = self.shell.run(call, check=False)
            with contextlib.suppress(TypeError):
                return result.status == 0 and wanted(json.loads(result.stdout))
            return False

        poll(saved, f"a checkpoint of job {self.id}", pause=1)

    def _rows(self, tool: str, fields: list[str], step: str = "") -> dict[str, Row]:
        call = f"{tool} -nP --noconvert -j {self.id}{step} -o {','.join(fields)}"
        return parse_rows(fields, self.shell.run(call).stdout)

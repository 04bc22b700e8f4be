"""Rows of sacct and sstat, parsed."""

import re

MIB = 1 << 20
UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}

USAGE_FIELDS = """MaxRSS AveRSS MaxRSSTask MaxRSSNode MaxVMSize MaxPages MaxDiskRead MaxDiskReadTask
    MaxDiskWrite MaxDiskWriteTask AveCPU MinCPU AveCPUFreq ConsumedEnergyRaw NTasks TRESUsageInMax
    TRESUsageInMin TRESUsageInTot TRESUsageOutMax TRESUsageOutTot""".split()
SSTAT_FIELDS = ["JobID", *USAGE_FIELDS]
SACCT_FIELDS = SSTAT_FIELDS + "JobIDRaw State ExitCode NodeList TotalCPU UserCPU Partition".split()


def parse_size(text: str) -> float:
    match = re.fullmatch(r"([\d.]+)([KMGT]?)", text)
    if not match:
        raise ValueError(f"Slurm printed {text!r} where a size was expected")
    return float(match[1]) * UNITS[match[2]]


def parse_seconds(text: str) -> float:
    """[DD-][HH:]MM:SS[.mmm]"""
    days, _, clock = text.rpartition("-")
    parts = reversed(clock.split(":"))
    return int(days or 0) * 86400.0 + sum(float(p) * 60.0**i for i, p in enumerate(parts))


class Row(dict[str, str]):
    """Field name to text. The methods raise on an empty field rather than call it 0."""

    def mib(self, field: str, tres: str | None = None) -> float:
        """A size: `mib("MaxRSS")`, or `mib("TRESUsageOutMax", "mem")`."""
        return parse_size(self.tres(field)[tres] if tres else self[field]) / MIB

    def seconds(self, field: str) -> float:
        return parse_seconds(self[field])

    def tres(self, field: str) -> dict[str, str]:
        return dict(item.partition("=")[::2] for item in self[field].split(",") if item)

    @property
    def ended(self) -> bool:
        return self["State"] not in {"PENDING", "RUNNING", "SUSPENDED", "COMPLETING", "REQUEUED"}


def parse_rows(fields: list[str], output: str) -> dict[str, Row]:
    """Rows by step: "batch", "extern", "0" and so on, and "" for the job itself."""
    rows = (Row(zip(fields, line.split("|"), strict=True)) for line in output.splitlines())
    return {row["JobID"].partition(".")[2]: row for row in rows}

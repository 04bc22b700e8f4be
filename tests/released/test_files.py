"""Every value in the records, archive and leak samples of a release can still be read."""

import csv
import datetime
import json
import operator
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pytest

from harness.release import RELEASE

Highwater = Callable[..., str]

RECORDS = {
    f"{path.parent.name}/{path.name}:{number}": line
    for pattern in ("*/record*.json", "*/archive.jsonl")
    for path in sorted(RELEASE.parent.glob(pattern))
    for number, line in enumerate(path.read_text().splitlines(keepends=True), 1)
}
each_record = pytest.mark.parametrize("text", RECORDS.values(), ids=list(RECORDS))

LEAK_SAMPLES = RELEASE / "leak.csv"
LEAK_ROWS = list(csv.DictReader(LEAK_SAMPLES.read_text().splitlines()))


def losses(saved: Any, shown: Any, path: str = "") -> Iterator[str]:
    """Where `shown` lacks a value of `saved`. It may have more keys, and may advise differently."""
    if isinstance(saved, dict) and isinstance(shown, dict):
        for key, value in saved.items():
            if key not in shown:
                yield f"{path}/{key} is missing"
            elif not key.startswith("suggested_"):
                yield from losses(value, shown[key], f"{path}/{key}")
    elif isinstance(saved, list) and isinstance(shown, list) and len(saved) == len(shown):
        for index, (value, its) in enumerate(zip(saved, shown, strict=True)):
            yield from losses(value, its, f"{path}/{index}")
    elif saved != shown or isinstance(saved, bool) != isinstance(shown, bool):
        yield f"{path} was {saved!r}, and is {shown!r}"


def save(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@each_record
def test_a_record_file_opens_whole(highwater: Highwater, tmp_path: Path, text: str) -> None:
    saved = json.loads(text)
    shown = json.loads(highwater("show", save(tmp_path / "report.json", text), "--format=json"))
    assert list(losses(saved, shown)) == []
    assert shown["suggested_mem_mib"] << 20 > saved["need_high_bytes"]


@each_record
def test_an_ended_job_in_the_state_folder_opens_whole(
    highwater: Highwater, tmp_path: Path, text: str
) -> None:
    saved = json.loads(text)
    job = str(saved["job_id"])
    save(tmp_path / "state/jobs" / job / "record.json", text)
    shown = json.loads(highwater("show", job, "--from=node", "--format=json"))
    assert list(losses(saved, shown)) == []


@each_record
def test_steps_saved_before_an_upgrade_open_whole(
    highwater: Highwater, tmp_path: Path, text: str
) -> None:
    saved = json.loads(text)
    job = str(saved["job_id"])
    for step in saved["steps"]:
        name = f"{round(step['started'] * 1000)}.{step['step']}.json"
        save(tmp_path / "state/live" / job / name, json.dumps({**saved, "steps": [step]}))
    shown = json.loads(highwater("show", job, "--from=node", "--format=json"))
    in_order = sorted(saved["steps"], key=operator.itemgetter("started"))
    assert list(losses(in_order, shown["steps"])) == []
    assert shown["need_bytes"] == saved["need_bytes"]


@each_record
def test_a_record_can_be_reported_and_plotted(
    highwater: Highwater, tmp_path: Path, text: str
) -> None:
    saved = json.loads(text)
    path = save(tmp_path / "report.json", text)
    report = highwater("show", path)
    assert f"job {saved['job_id']} on node" in report
    assert saved["job_name"] in report
    assert all(victim["name"] in report for victim in saved["oom_victims"])
    plot = ElementTree.fromstring(highwater("plot", path, "-o", "-"))
    assert f"job {saved['job_id']}" in "".join(plot.itertext()).lower()


def leak_report(highwater: Highwater, folder: Path, rows: list[dict[str, str]], status: int) -> Any:
    lines = [",".join(rows[0]), *(",".join(row.values()) for row in rows)]
    path = save(folder / "leak.csv", "\n".join(lines) + "\n")
    return json.loads(highwater("leak", "--from", path, "--format=json", status=status))


def test_leak_samples_open_whole(highwater: Highwater) -> None:
    report = json.loads(highwater("leak", "--from", LEAK_SAMPLES, "--format=json"))
    first, last = LEAK_ROWS[0], LEAK_ROWS[-1]
    began, ended = (datetime.datetime.fromisoformat(row["time"]) for row in (first, last))
    assert (report["samples"], report["restarts"]) == (len(LEAK_ROWS), 0)
    assert round(report["span"], 3) == (ended - began).total_seconds()

    # The other columns show only in a restart or a leak, which the next tests bring about.
    for column in set(first) - {"time", "jobs", "pid", "start_ticks", "limit_kib"}:
        unit = 1024 if column.endswith("_kib") else 1
        series = report["series"][column.removesuffix("_kib")]
        assert series["first"] == int(first[column]) * unit, column
        assert series["last"] == int(last[column]) * unit, column


@pytest.mark.parametrize("column", ["pid", "start_ticks"])
def test_leak_samples_still_tell_of_a_restart(
    highwater: Highwater, tmp_path: Path, column: str
) -> None:
    rows = LEAK_ROWS[:4] + [{**row, column: "9999"} for row in LEAK_ROWS[4:]]
    report = leak_report(highwater, tmp_path, rows, status=0)
    assert (report["samples"], report["restarts"]) == (len(LEAK_ROWS) - 4, 1)


def test_leak_samples_still_give_the_jobs_and_the_limit(
    highwater: Highwater, tmp_path: Path
) -> None:
    first = LEAK_ROWS[0]
    began = datetime.datetime.fromisoformat(first["time"])

    def leaking_4_kib_a_job(jobs: int) -> dict[str, str]:
        grown = ("rss_kib", "private_kib", "heap_kib", "in_use_kib")
        return {
            **first,
            "time": f"{began + datetime.timedelta(seconds=jobs):%FT%T}.000Z",
            "jobs": str(jobs),
            **{column: str(int(first[column]) + 4 * jobs) for column in grown},
        }

    rows = [leaking_4_kib_a_job(jobs) for jobs in range(0, 10_001, 100)]
    report = leak_report(highwater, tmp_path, rows, status=1)
    assert (report["against"], report["span"]) == ("jobs", 10_000)
    assert round(report["rate"]["estimate"]) == 4096
    assert report["limit"]["bytes"] == int(first["limit_kib"]) * 1024


def test_a_timer_can_go_on_adding_to_leak_samples(highwater: Highwater, tmp_path: Path) -> None:
    path = Path(shutil.copy(LEAK_SAMPLES, tmp_path))
    report = highwater("leak", str(os.getpid()), "--once", "--save", path, "--format=json")
    assert json.loads(report)["restarts"] == 1
    *kept, added = csv.DictReader(path.read_text().splitlines())
    assert list(losses(LEAK_ROWS, kept)) == []
    assert added["pid"] == str(os.getpid())

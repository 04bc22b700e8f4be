"""GPUs, CPUs and time in each command, from rows that a stand-in for sacct serves."""

import csv
import json
import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jsonschema
import pytest

from harness.host import SOURCE

Highwater = Callable[..., str]
Row = dict[str, object]

MIB, GIB = 1 << 20, 1 << 30
WASTE = ("waste", "--since=2025-01-01", "--until=2025-01-02")


def job(name: str, user: str, given: str, cpu: str, **step: str) -> list[Row]:
    """An hour long, of ten, with one step. It has a stock plugin's figure for its memory."""
    shared: Row = {
        "State": "COMPLETED",
        "Submit": "2025-01-01T10:00:00",
        "Start": "2025-01-01T10:00:00",
        "End": "2025-01-01T11:00:00",
        "ElapsedRaw": 3600,
        "NNodes": 1,
        "NodeList": "node",
        "AllocTRES": given,
        "TotalCPU": cpu,
        "JobIDRaw": name.replace("_", ""),
    }
    own = {"JobID": name, "User": user, "UID": 1000, "JobName": "train", "TimelimitRaw": 600}
    usage = {"JobID": f"{name}.batch", "NTasks": 1, "TRESUsageInMax": f"mem={GIB}", **step}
    return [shared | own, shared | usage]


def measured_cells(need: int) -> dict[str, str]:
    """Highwater's own. One card of 80G held 7G and was busy for 45 minutes; any other was idle."""
    return {
        "TRESUsageInMax": f"mem={need},fs/mem_node={need},gres/gpumem={7 * GIB}",
        "TRESUsageOutMax": f"pages={need},node={need},gres/gpumem={7 * GIB},gres/gpuutil=1",
        "TRESUsageOutMin": f"pages=4,gres/gpumem={80 * GIB},gres/gpuutil=2",
        "TRESUsageOutTot": "pages=1,gres/gpumem=1,gres/gpuutil=2700000",
    }


POLLED = f"mem={GIB},gres/gpumem={30 * GIB},gres/gpuutil=150"
JOBS = [
    *job("1", "memory", "cpu=4,mem=500G", "00:14.400"),
    *job("2", "cpus", "cpu=64,mem=2G", "1-08:00:00"),
    *job("3", "gpus", "cpu=1,gres/gpu=4,mem=4G", "01:00:00", **measured_cells(GIB)),
    *job(
        "4",
        "polled",
        "cpu=1,gres/gpu=2,mem=3G",
        "30:00",
        TRESUsageInMax=POLLED,
        TRESUsageInTot=POLLED,
    ),
    *job(
        "5",
        "ungathered",
        "cpu=2,gres/gpu=8,mem=4G",
        "00:00:00",
        TRESUsageInMax="mem=0,gres/gpumem=0",
        TRESUsageInTot="gres/gpuutil=0",
    ),
]


def serve(folder: Path, rows: list[Row]) -> None:
    fields = sorted({field for row in rows for field in row})
    with (folder / "rows").open("w") as file:
        table = csv.DictWriter(file, fields, delimiter="|")
        table.writeheader()
        table.writerows(rows)


@pytest.fixture(autouse=True)
def _cluster(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    monkeypatch.setenv("SACCT_ROWS", str(tmp_path / "rows"))
    monkeypatch.setenv("TZ", "UTC0")
    serve(tmp_path, JOBS)
    sinfo = tmp_path / "bin/sinfo"
    sinfo.parent.mkdir()
    sinfo.write_text("#!/bin/sh\necho 'gpu:h100:4(S:0-1),gpu:a100_40gb:2,gpu:1g.10gb:7'\n")
    sinfo.chmod(0o755)


def shown(highwater: Highwater, job: str | Path, *keys: str) -> list[Any]:
    said = json.loads(highwater("show", job, "--format=json"))
    return [said[key] for key in keys]


def test_a_stock_row_gets_a_line_for_cpus_and_one_for_time(highwater: Highwater) -> None:
    assert (
        "  cpu         0.1% of 4 CPUs (14s of CPU time)\n"
        "  time        1h00m, 10% of the 10h00m limit\n"
        "  next time   keep --mem=500G"
    ) in highwater("show", "1")
    assert shown(highwater, "2", "cpu_efficiency", "cpu_seconds") == [0.5, 32 * 3600]
    assert shown(highwater, "2.batch", "cpu_efficiency", "elapsed_seconds") == [0.5, 3600]
    variables = highwater("show", "2", "--format=env").splitlines()
    assert {"HIGHWATER_ELAPSED_SECONDS=3600", "HIGHWATER_TIME_LIMIT_SECONDS=36000"} < {*variables}
    assert "gpu" not in highwater("show", "2")


def test_highwaters_cells_give_the_peak_the_idle_cards_and_a_slice(highwater: Highwater) -> None:
    assert (
        "  gpu         the fullest of 4 cards held 7.00G, 9% of 80.0G; "
        "busy 19% of the time on average\n"
        "              3 of 4 cards: given and never used\n"
        "              the peak would fit this cluster's gpu:1g.10gb, a MIG slice of 10 GB\n"
    ) in highwater("show", "3")
    keys = "gpu_count gpu_unused_count gpu_peak_bytes gpu_peak_is_polled gpu_utilization_percent"
    assert shown(highwater, "3", *keys.split()) == [4, 3, 7 * GIB, False, 19]


def test_slurms_own_poll_is_called_so(highwater: Highwater) -> None:
    report = highwater("show", "4")
    assert (
        "2 cards; its largest task was seen with 30.0G; the highest polls show 75% busy" in report
    )
    assert "every 30 s by default), which adds up cards" in report
    assert "would fit" not in report
    keys = ("gpu_peak_bytes", "gpu_peak_is_polled", "gpu_utilization_percent")
    assert shown(highwater, "4", *keys) == [30 * GIB, True, None]


def test_what_slurm_stores_as_zero_is_unknown(highwater: Highwater) -> None:
    report = highwater("show", "5")
    assert "8 cards: given, but not measured" in report
    assert "CPU" not in report
    keys = ("gpu_peak_bytes", "gpu_unused_count", "cpu_efficiency")
    assert shown(highwater, "5", *keys) == [None] * 3


@pytest.mark.parametrize("job", ["1", "3", "4", "5"])
def test_json_saved_from_accounting_keeps_its_figures(
    highwater: Highwater, tmp_path: Path, job: str
) -> None:
    saved = tmp_path / "saved.json"
    saved.write_text(highwater("show", job, "--format=json"))
    keys = """cpu_efficiency elapsed_seconds time_limit_seconds gpu_count gpu_unused_count
        gpu_peak_bytes gpu_peak_is_polled""".split()
    assert shown(highwater, saved, *keys) == shown(highwater, job, *keys)


@pytest.mark.parametrize(
    ("sort", "first"), [("memory", "memory"), ("cpu", "cpus"), ("gpu", "gpus")]
)
def test_waste_is_ranked_as_asked_in_every_format(
    highwater: Highwater, sort: str, first: str
) -> None:
    def report(form: str) -> str:
        return highwater(*WASTE, f"--sort={sort}", "--top=1", f"--format={form}")

    assert json.loads(report("json"))["groups"][0]["name"] == first
    assert next(csv.DictReader(report("csv").splitlines()))["name"] == first
    assert f"<td>{first}</td>" in report("html")
    assert "idle GPU-h" in report("html")
    table = report("text").partition("\n\n")[2].splitlines()
    assert table[1].split()[0] == first
    assert max(map(len, table)) <= 100


def test_waste_adds_up_cpu_hours_and_idle_gpu_hours(highwater: Highwater) -> None:
    total = json.loads(highwater(*WASTE, "--format=json"))
    expected = {
        "requested_cpu_hours": 72,
        "used_cpu_hours": 0.004 + 32 + 1 + 0.5,
        "unmeasured_cpu_hours": 2,
        "requested_gpu_hours": 14,
        "idle_gpu_hours": 3.25 + 0.5,
        "unmeasured_gpu_hours": 8,
        "polled_gpu_jobs": 1,
    }
    for sums in (total, total["weeks"][0]):
        assert {key: sums[key] for key in expected} == pytest.approx(expected)
    assert "3.75 of 6.00 GPU-hours were idle (62%); another 8.00 GPU-hours" in highwater(*WASTE)

    table = csv.DictReader(highwater(*WASTE, "--format=csv").splitlines())
    ungathered = {row["name"]: row for row in table}["ungathered"]
    assert (ungathered["used_cpu_hours"], ungathered["idle_gpu_hours"]) == ("", "")
    assert list(ungathered)[-8:] == ["history_jobs", *expected]


@pytest.mark.parametrize("command", ["waste", "advise", "backtest"])
@pytest.mark.parametrize(
    ("since", "cure"), [("1m", "write 1min for minutes"), ("2999-01-01", "in the future")]
)
def test_a_doubtful_since_is_refused(
    highwater: Highwater, command: str, since: str, cure: str
) -> None:
    assert cure in highwater(command, f"--since={since}", status=2, errors=True)


def test_until_may_be_in_the_future(highwater: Highwater) -> None:
    said = highwater("waste", "--since=2025-01-01", "--until=2999-01-01", "--format=json")
    assert json.loads(said)["jobs"] == 5


def test_an_arrays_id_gives_advice_that_covers_every_task(
    highwater: Highwater, tmp_path: Path
) -> None:
    large = job("8_1", "user1", "cpu=1,mem=8G", "30:00", **measured_cells(4 * GIB))
    last = job("8_2", "user1", "cpu=1,mem=8G", "30:00", **measured_cells(100 * MIB))
    for row in last:
        row["JobIDRaw"] = 8  # the last task has the array's own id
    serve(tmp_path, large + last)
    (for_large,) = shown(highwater, "8_1", "suggested_option")
    assert shown(highwater, "8_2", "suggested_option") != [for_large]
    report = highwater("show", "8")
    assert report.startswith("job 8_2 on node needed 100M")
    assert f"{for_large}; that covers the array's 2 runs so far, of which 8_1 needed" in report


@pytest.mark.parametrize(
    ("first_state", "later_name", "same_job"),
    [
        ("COMPLETED", "train", True),
        ("COMPLETED", "other", False),
        ("REQUEUED", "renamed", True),
        ("NODE_FAIL", "allocation", True),
    ],
)
def test_an_earlier_run_counts_unless_another_job_had_the_id(
    highwater: Highwater, tmp_path: Path, first_state: str, later_name: str, same_job: bool
) -> None:
    first = job("8", "user1", "cpu=1,mem=8G", "30:00", **measured_cells(4 * GIB))
    later = job("8", "user1", "cpu=1,mem=8G", "30:00", **measured_cells(100 * MIB))
    first[0]["State"], later[0]["JobName"] = first_state, later_name
    for row in later:
        row |= {key: str(row[key]).replace("01T", "02T") for key in ("Submit", "Start", "End")}
    serve(tmp_path, first + later)
    assert ("1 earlier run" in highwater("show", "8")) == same_job


def test_a_nodes_record_of_a_kill_gives_way_to_a_later_run_elsewhere(
    highwater: Highwater, tmp_path: Path
) -> None:
    record = json.loads((SOURCE / "tests/released/1.1.0/record.json").read_text())
    (tmp_path / "state/jobs/1").mkdir(parents=True)
    (tmp_path / "state/jobs/1/record.json").write_text(json.dumps(record | {"oom_kills": 1}))
    first, later = (job("1", "user1", "cpu=1,mem=8G", "30:00", **measured_cells(GIB)) for _ in "12")
    first[0]["State"] = "REQUEUED"
    for row in later:
        row |= {key: str(row[key]).replace("01T", "02T") for key in ("Submit", "Start", "End")}
    serve(tmp_path, first)
    assert "ran out of memory" in highwater("show", "1")
    serve(tmp_path, first + later)
    assert "'train', COMPLETED" in highwater("show", "1")


def gpu_record(**changes: object) -> dict[str, Any]:
    record = json.loads((SOURCE / "tests/released/1.1.0/record.json").read_text())
    card = {
        "index": 1,
        "uuid": "GPU-1",
        "name": "NVIDIA H100",
        "total_bytes": 80 * GIB,
        "peak_bytes": 30 * GIB,
        "latest_bytes": GIB,
        "used": True,
        "utilization_percent": 45,
        "timeline": [[record["steps"][0]["started"], GIB]],
    }
    return {**record, "uid": os.getuid(), "gpus": [card], **changes}


def test_a_record_with_a_gpu_follows_the_schema(highwater: Highwater, tmp_path: Path) -> None:
    file = tmp_path / "record.json"
    file.write_text(json.dumps(gpu_record()))
    said = json.loads(highwater("show", file, "--format=json"))
    schema = json.loads((SOURCE / "docs/record.schema.json").read_text())
    jsonschema.validate(said, schema)
    assert said["gpus"][0].keys() == schema["$defs"]["gpu"]["properties"].keys()
    assert said["nodes"][0]["gpus"][0]["peak_bytes"] == said["gpu_peak_bytes"] == 30 * GIB
    assert "would fit this cluster's gpu:a100_40gb, a card of 40 GB" in highwater("show", file)


@pytest.mark.parametrize(("age", "held"), [(0, GIB), (600, None)])
def test_top_and_metrics_have_a_running_jobs_card(
    highwater: Highwater, tmp_path: Path, age: int, held: int | None
) -> None:
    record = gpu_record(job_id=1, cgroup=None)
    record["steps"] = [{**record["steps"][0], "partial": True, "updated": time.time() - age}]
    (tmp_path / "state/live/1").mkdir(parents=True)
    (tmp_path / "state/live/1/1798222593000.batch.checkpoint").write_text(json.dumps(record))

    jobs = json.loads(highwater("top", "--format=json", "-d", "100ms"))["jobs"]
    (card,) = {each["job_id"]: each for each in jobs}[1]["gpus"]
    assert (card["latest_bytes"], card["peak_bytes"]) == (held, 30 * GIB)

    series = r'^(\w+)\{job_id="1",user="\w*",gpu="1",uuid="GPU-1",model="NVIDIA H100"\} (\S+)$'
    values = {name: float(value) for name, value in re.findall(series, highwater("metrics"), re.M)}
    assert values.get("highwater_job_gpu_held_bytes") == held
    assert values["highwater_job_gpu_utilization_ratio"] == 0.45
    dashboard = json.loads((SOURCE / "examples/grafana/gpus.json").read_text())
    drawn = set(re.findall(r"highwater_\w+", json.dumps(dashboard["panels"])))
    assert drawn - values.keys() == (set() if held else {"highwater_job_gpu_held_bytes"})


def test_a_run_outside_slurm_is_listed_by_its_file(highwater: Highwater, tmp_path: Path) -> None:
    file = tmp_path / "first.json"
    file.write_text(json.dumps(gpu_record(job_id=0)))
    assert re.search(rf"^ *{re.escape(str(file))} ", highwater("advise", file, "--list"), re.M)

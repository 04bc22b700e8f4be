"""The rows that release 1.1.0 left in Slurm's accounting still read, whatever the settings."""

import json
from collections.abc import Callable
from pathlib import Path

import pytest

from harness.host import SOURCE
from harness.release import key_paths, released_names

Highwater = Callable[..., str]

RELEASE = SOURCE / "tests/released/1.1.0"
SAMPLES = {"1": "from-accounting.json", "2": "from-accounting-oom.json"}
FACTS = """job_id job_name uid node requested_bytes need_bytes need_low_bytes need_high_bytes
    mapped_files_bytes limit_bytes state gatherer out_of_memory need_is_upper_bound""".split()


@pytest.fixture(autouse=True)
def _rows(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("SACCT_ROWS", str(RELEASE / "sacct.txt"))


def set_headroom(folder: Path, percent: int) -> None:
    with (folder / "slurm.conf").open("a") as conf:
        conf.write(f"JobAcctGatherParams=headroom={percent}\n")


@pytest.mark.parametrize("job", SAMPLES)
@pytest.mark.parametrize("gather_type", ["highwater", "linux"])
def test_a_row_gives_the_same_facts(
    highwater: Highwater, tmp_path: Path, job: str, gather_type: str
) -> None:
    (tmp_path / "slurm.conf").write_text(f"JobAcctGatherType=jobacct_gather/{gather_type}\n")
    set_headroom(tmp_path, 50)
    saved = json.loads((RELEASE / SAMPLES[job]).read_text())
    shown = json.loads(highwater("show", job, "--from=accounting", "--format=json"))
    assert {key: shown[key] for key in FACTS} == {key: saved[key] for key in FACTS}
    assert shown["steps"] == [
        {**step, **then} for step, then in zip(shown["steps"], saved["steps"], strict=True)
    ]
    assert set(key_paths(saved)) <= set(key_paths(shown))


def test_headroom_changes_the_advice_and_not_the_need(highwater: Highwater, tmp_path: Path) -> None:
    def advice_and_need() -> tuple[int, int]:
        shown = json.loads(highwater("show", "1", "--format=json"))
        advised = json.loads(highwater("advise", "1", "--format=json"))
        assert advised["suggested_mem_mib"] == shown["suggested_mem_mib"]
        replayed = highwater("backtest", "--since=2020-01-01", "--each").splitlines()
        return shown["suggested_mem_mib"], json.loads(replayed[0])["need_bytes"]

    advice, need = advice_and_need()
    assert advice == 170
    set_headroom(tmp_path, 50)
    assert advice_and_need() == (230, need)


@pytest.mark.parametrize(
    "call",
    [
        ["waste", "--since=2020-01-01"],
        ["backtest", "--since=2020-01-01"],
        ["advise", "1", "2"],
        ["show", str(RELEASE / "record.json")],
    ],
    ids=["waste", "backtest", "advise", "show"],
)
def test_json_keys(highwater: Highwater, call: list[str]) -> None:
    keys = {name for name in released_names(RELEASE)[call[0]] if not name.startswith("--")}
    assert keys - set(key_paths(json.loads(highwater(*call, "--format=json")))) == set()


def test_show_takes_several_jobs(highwater: Highwater) -> None:
    lines = highwater("show", "1", "2", "--format=json").splitlines()
    assert [json.loads(line)["job_id"] for line in lines] == [1, 2]
    assert highwater("show", "9", "2", status=2).lstrip().startswith("job 2 on node")
    assert highwater("show", "1,2") == highwater("show", "1", "2")


def test_the_cpu_line_has_seffs_figure(highwater: Highwater) -> None:
    # The job's row has a TotalCPU of 3.575 s, two CPUs and 12 s.
    report = highwater("show", "1")
    assert "  cpu         15% of 2 CPUs (3s of CPU time)\n" in report
    assert "  time        12s, with no limit\n" in report
    shown = json.loads(highwater("show", "1", "--format=json"))
    assert shown["cpu_efficiency"] == pytest.approx(3.575 / 24)
    assert (shown["elapsed_seconds"], shown["time_limit_seconds"]) == (12, None)


def test_advise_reads_record_files(highwater: Highwater) -> None:
    advice = json.loads(highwater("advise", RELEASE / "record.json", "--format=json"))
    assert (advice["runs"], advice["suggested_option"]) == (1, "--mem=170M")


def advice_of(highwater: Highwater, command: str, job: str | Path) -> tuple[str, bool]:
    said = json.loads(highwater(command, job, "--format=json"))
    return said["suggested_option"], said["suggestion_is_minimum"]


@pytest.mark.parametrize("command", ["show", "advise"])
@pytest.mark.parametrize("job", SAMPLES)
def test_json_saved_from_accounting_gives_the_rows_advice(
    highwater: Highwater, command: str, job: str
) -> None:
    from_rows = advice_of(highwater, command, job)
    assert advice_of(highwater, command, RELEASE / SAMPLES[job]) == from_rows


@pytest.mark.parametrize("command", ["show", "advise"])
def test_a_saved_stock_figure_never_lowers_the_request(
    highwater: Highwater, tmp_path: Path, command: str
) -> None:
    saved = json.loads((RELEASE / SAMPLES["1"]).read_text())
    file = tmp_path / "saved.json"
    file.write_text(json.dumps({**saved, "gatherer": "stock"}))
    assert advice_of(highwater, command, file)[0] == f"--mem={saved['requested_bytes'] >> 20}M"


def test_files_are_chosen_as_jobs_are(highwater: Highwater) -> None:
    file = RELEASE / "record.json"
    assert json.loads(highwater("advise", file, file, "--format=json"))["runs"] == 1
    highwater("advise", file, "--name=another", status=2)
    highwater("advise", file, "--format=snakemake", status=2)

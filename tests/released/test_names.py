"""Every option, key, variable and metric that a release offered is still offered."""

import json
import re
from collections.abc import Callable
from pathlib import Path

import pytest

from harness.release import RELEASE, key_paths, released_names

Highwater = Callable[..., str]

NAMES = released_names()
OPTIONS = {owner: {name for name in NAMES[owner] if name.startswith("--")} for owner in NAMES}
KEYS = {owner: NAMES[owner] - OPTIONS[owner] for owner in NAMES}

# names.txt took this word from the help's summary, where it means sbatch's option.
OPTIONS["advise"].remove("--mem")

JSON_CALLS = {
    "show": ["show", str(RELEASE / "record.json")],
    "accounting": ["show", "1", "--from=accounting"],
    "advise": ["advise", "1", "2"],
}


def test_each_kind_of_name_has_a_test() -> None:
    assert {owner for owner in KEYS if KEYS[owner]} == {*JSON_CALLS, "env", "metric"}


@pytest.mark.parametrize("command", [owner for owner in OPTIONS if OPTIONS[owner]])
def test_options(highwater: Highwater, command: str) -> None:
    # Only where the help declares an option: its prose and examples may outlast one.
    declared = re.findall(r"^ +(?:-\w, *)?(--[\w-]+)", highwater(command, "--help"), re.MULTILINE)
    assert OPTIONS[command] - set(declared) == set()


@pytest.mark.parametrize("output", JSON_CALLS)
def test_json_keys(highwater: Highwater, output: str) -> None:
    printed = json.loads(highwater(*JSON_CALLS[output], "--format=json"))
    assert KEYS[output] - set(key_paths(printed)) == set()


@pytest.mark.parametrize("origin", ["show", "accounting"])
def test_variables(highwater: Highwater, origin: str) -> None:
    lines = highwater(*JSON_CALLS[origin], "--format=env").splitlines()
    assert KEYS["env"] - {line.partition("=")[0] for line in lines} == set()


def test_what_a_release_stored_in_accounting_keeps_its_meaning(highwater: Highwater) -> None:
    job = json.loads(highwater(*JSON_CALLS["accounting"], "--format=json"))
    assert (job["need_bytes"], job["requested_bytes"]) == (145 << 20, 800 << 20)
    assert (job["gatherer"], job["need_is_upper_bound"]) == ("highwater", False)
    keys = "largest_task need_low need_high pss_peak charged_peak".split()
    assert [job["steps"][0][f"{key}_bytes"] >> 20 for key in keys] == [145, 144, 146, 144, 147]


def test_metrics(highwater: Highwater, tmp_path: Path) -> None:
    cgroup = tmp_path / "job_1"
    cgroup.mkdir()
    (cgroup / "memory.current").write_text("4096\n")
    (cgroup / "memory.stat").write_text(
        "active_anon 4096\ninactive_anon 0\nactive_file 0\ninactive_file 0\n"
    )
    record = json.loads((RELEASE / "record.json").read_text())
    (tmp_path / "state/jobs").mkdir(parents=True)
    (tmp_path / "state/live/1").mkdir(parents=True)
    (tmp_path / "state/live/1/1798222593000.batch.checkpoint").write_text(
        json.dumps({**record, "cgroup": str(cgroup), "uid": tmp_path.stat().st_uid})
    )
    sampled = set(re.findall(r"^\w+", highwater("metrics"), re.MULTILINE))

    # Not every host counts dying cgroups, so tests/cluster/test_metric_names.py looks for it.
    assert KEYS["metric"] - sampled <= {"highwater_dying_cgroups"}

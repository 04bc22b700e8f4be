"""`highwater run` on stand-in GPUs: through NVML, and in the portable file through nvidia-smi."""

import json
import os
import subprocess
import time
from pathlib import Path

import pytest

from harness.build import PORTABLE
from harness.gpus import A100, GIB, HOLD, NVIDIA_SMI, SLICE
from harness.host import SOURCE

PORTABLE_FILE = Path(os.environ.get("HIGHWATER_COMMAND", SOURCE / "build-plain" / PORTABLE))
LINKED = PORTABLE_FILE.parent.parent / "highwater"
both_commands = pytest.mark.parametrize("command", [LINKED, PORTABLE_FILE], ids=["nvml", "smi"])

# The watcher has sampled every card by then.
SETTLE = "sleep 2.5"


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    source = SOURCE / "tests/workloads/stand_in_nvml.cpp"
    library = folder / "libnvidia-ml.so.1"
    subprocess.run(["g++", "-std=c++20", "-shared", "-fPIC", source, "-o", library], check=True)
    (folder / "nvidia-smi").write_text(NVIDIA_SMI)
    (folder / "nvidia-smi").chmod(0o755)
    return folder


@pytest.fixture(autouse=True)
def gpus(driver, _surroundings, tmp_path, monkeypatch):
    folder = tmp_path / "gpus"
    for card in "012":
        (folder / card).mkdir(parents=True)
        (folder / card / "card").write_text(A100)
    monkeypatch.setenv("STAND_IN_GPUS", str(folder))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(driver))
    monkeypatch.setenv("PATH", f"{driver}:{os.environ['PATH']}")
    return folder


def measure(script, command=LINKED, given=None):
    job = {"SLURM_JOB_ID": "7", "SLURMD_NODENAME": "n1", "SLURM_JOB_GPUS": given}
    subprocess.run(
        [command, "run", "-o", "record.json", "bash", "-c", HOLD + script],
        env={**os.environ, **({} if given is None else job)},
        check=True,
        timeout=120,
    )
    return json.loads(Path("record.json").read_text())


def cards(script, **options):
    return {gpu["index"]: gpu for gpu in measure(script, **options).get("gpus") or []}


@both_commands
def test_the_peak_is_of_one_instant_and_without_the_neighbour(command, gpus):
    (gpus / f"1/{os.getpid()}.held").write_text("20480 0 0")
    first = f"(hold 1 10; {SETTLE})"
    second = f"(hold 1 4; {SETTLE}) & (hold 1 9; {SETTLE}); wait"
    [card] = cards(f"{first}; {second}", command=command).values()
    assert (card["index"], card["uuid"], card["name"]) == (1, "GPU-1", "NVIDIA A100-SXM4-80GB")
    assert (card["peak_bytes"], card["total_bytes"]) == (13 * GIB, 80 * GIB)
    assert (card["peak_high_bytes"], card["stale"], card["looks_reserved"]) == (None, False, False)


@both_commands
def test_a_card_that_was_given_and_never_used(command):
    found = cards(f"hold 2 3; {SETTLE}", command=command, given="0,2")
    assert {index: (gpu["used"], gpu["peak_bytes"]) for index, gpu in found.items()} == {
        0: (False, 0),
        2: (True, 3 * GIB),
    }


def test_cards_are_renumbered_inside_a_devices_cgroup():
    found = cards(f"hold 1 3; {SETTLE}", given="4,5,7")
    assert {index: gpu["peak_bytes"] for index, gpu in found.items()} == {4: 0, 5: 3 * GIB, 7: 0}


def test_the_card_is_found_where_slurm_numbers_it_otherwise():
    found = cards(f"hold 2 3; {SETTLE}", given="0")
    assert {index: gpu["peak_bytes"] for index, gpu in found.items()} == {2: 3 * GIB}


def test_a_job_without_a_gpu_never_loads_the_library(gpus):
    assert cards("sleep 1", given="") == {}
    assert not (gpus / "loaded").exists()


def test_a_list_that_grows_between_calls(gpus):
    (gpus / "growing").touch()
    assert cards(f"hold 0 5; {SETTLE}", given="0")[0]["peak_bytes"] == 5 * GIB


def test_a_slice_has_its_own_size_and_no_utilisation(gpus):
    for number in "01":
        (gpus / "0" / number).mkdir()
        (gpus / "0" / number / "card").write_text(SLICE)
    card = cards(f"hold 0/1 6 50; {SETTLE}", given="1")[1]
    assert (card["uuid"], card["total_bytes"], card["peak_bytes"]) == ("MIG-0/1", 10 * GIB, 6 * GIB)
    assert card["utilization_percent"] is None


def test_accounting_finds_a_spike_at_the_very_end(gpus):
    (gpus / "0/accounting").touch()
    card = cards(f"hold 0 1; {SETTLE}; hold 0 1 0 44", given="0")[0]
    assert (card["peak_bytes"], card["peak_high_bytes"]) == (44 * GIB, 44 * GIB)


def test_managed_memory_is_unlisted(gpus):
    card = cards(f"hold 0 5; {SETTLE}; echo 56320 >{gpus}/0/managed; {SETTLE}", given="0")[0]
    assert (card["peak_bytes"], card["unlisted_bytes"]) == (5 * GIB, 55 * GIB)


@pytest.mark.parametrize("error", [3, 4, 15], ids=["unsupported", "forbidden", "lost"])
def test_an_error_is_not_zero(gpus, error):
    (gpus / "0/error").write_text(str(error))
    card = cards(f"hold 0 5; {SETTLE}", given="0")[0]
    assert (card["total_bytes"], card["peak_bytes"], card["used"]) == (80 * GIB, None, None)


def test_a_driver_that_hangs_costs_only_the_later_figures(gpus):
    record = measure(f"hold 0 5; {SETTLE}; touch {gpus}/hang; burn hold 100 sleep 5", given="0")
    [card] = record["gpus"]
    assert (card["peak_bytes"], card["stale"]) == (5 * GIB, True)
    assert record["need_bytes"] >= 100 << 20

    watcher = Path("/proc", (gpus / "loaded").read_text().strip(), "maps")
    deadline = time.monotonic() + 20
    while subprocess.run(["grep", "-qs", "libnvidia-ml", watcher], check=False).returncode == 0:
        assert time.monotonic() < deadline, "the watcher still holds the driver"
        time.sleep(0.1)

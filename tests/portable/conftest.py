"""Puts a copy of the portable file and `burn` in PATH, and runs each test in an empty folder."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.build import PORTABLE
from harness.host import SOURCE


@pytest.fixture(scope="session")
def programs(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("bin")
    built = os.environ.get("HIGHWATER_COMMAND", SOURCE / "build-plain" / PORTABLE)
    shutil.copy(built, folder / "highwater")
    source = SOURCE / "tests/workloads/burn.cpp"
    subprocess.run(["g++", "-std=c++20", "-pthread", source, "-o", folder / "burn"], check=True)
    return folder


@pytest.fixture(autouse=True)
def _surroundings(programs: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PATH", f"{programs}:/usr/bin:/bin")
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("SLURM")]:
        monkeypatch.delenv(name)

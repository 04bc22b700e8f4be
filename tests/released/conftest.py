"""Runs the built command with no Slurm: its configuration and its sacct are stand-ins."""

import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

from harness.host import SOURCE


@pytest.fixture
def highwater(tmp_path: Path) -> Callable[..., str]:
    """Takes the command's arguments and the status to expect, and returns what it printed.

    With `errors`, that is its standard error. A program in tmp_path/bin comes first in PATH.
    """
    command = Path(os.environ.get("HIGHWATER_COMMAND", SOURCE / "build-plain/cli/highwater"))
    (tmp_path / "slurm.conf").write_text(
        "JobAcctGatherType=jobacct_gather/highwater\n"
        "AccountingStorageTRES=fs/mem_pss,fs/mem_low,fs/mem_high,fs/mem_node\n"
    )
    (tmp_path / "plugstack.conf").write_text(f"optional spank_highwater.so dir={tmp_path}/state\n")
    environment = {
        "PATH": f"{tmp_path}/bin:{Path(__file__).parent}/bin:/usr/bin:/bin",
        "SLURM_CONF": str(tmp_path / "slurm.conf"),
        "SLURMD_NODENAME": "node",
    }

    def run(*arguments: str | Path, status: int = 0, errors: bool = False) -> str:
        result = subprocess.run(
            [command, *arguments],
            env={**os.environ, **environment},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == status, result.stderr
        return result.stderr if errors else result.stdout

    return run

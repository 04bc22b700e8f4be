"""The portable file reads a table without any of the C library's converters."""

import json
import subprocess
from pathlib import Path

import pytest


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_leak_table_in_utf16(encoding: str) -> None:
    table = "\ufeffjobs\trss_kib\r\n0\t1000\r\n100\t3000\r\n"
    Path("table.txt").write_bytes(table.encode(encoding))
    report = subprocess.check_output(["highwater", "leak", "--from=table.txt", "--format=json"])
    assert json.loads(report)["growth_bytes"] == 2000 * 1024

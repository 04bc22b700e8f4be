"""Prometheus's own checker, taken out of Debian's package, whose installation starts a server."""

import subprocess
import tempfile
from pathlib import Path

from .host import CACHE, locked, long_step

UNPACK = """cd "$1"
apt-get download promtool || apt-get download prometheus # Debian 12 has only the second.
dpkg-deb --fsys-tarfile ./*.deb | tar -x ./usr/bin/promtool
mv usr/bin/promtool "$2"
"""


def promtool(*arguments: str | Path, stdin: str = "") -> None:
    """Fail the test if promtool has any complaint."""
    program = CACHE / "promtool"
    with locked(program):
        if not program.exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as folder:
                script: list[str | Path] = ["sh", "-ec", UNPACK, "unpack", folder, program]
                long_step("Unpacking promtool", script, CACHE / "promtool.log")
    done = subprocess.run([program, *arguments], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

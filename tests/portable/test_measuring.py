"""What `highwater run` finds outside a job, and what becomes of its record."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import jsonschema
import pytest

from harness.accuracy import Outcome
from harness.host import SOURCE

CASES = {
    "a spike after a rest": ("burn hold 20 sleep 1 spike 100 sleep 0.1", 120),
    "a spike at the very end": ("burn hold 20 sleep 1 hold 100", 120),
    "tools in turn": ("for _ in 1 2 3; do burn hold 60; sleep 0.5; done", 60),
    "shared memory": ("burn share 60 fork 4 { reread sleep 1 } wait", 60),
    "forked readers": ("burn hold 60 fork 4 { reread sleep 1 } wait", 60),
    "forked writers": ("burn alloc a 20 fork 2 { dirty a sleep 5 } wait", 60),
    "a daemon": ("burn hold 20 daemon { hold 60 ready up sleep 2 } await up", 80),
    "a written and mapped file": (  # /tmp may be a tmpfs
        "f=$(mktemp -p /var/tmp); burn hold 20 write $f 60 map $f delete $f sleep 1",
        20,
    ),
}


def highwater(*words: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["highwater", *words], capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("name", CASES)
def test_the_need_is_right_beside_a_stranger(name: str) -> None:
    script, need = CASES[name]
    with subprocess.Popen(["burn", "hold", "100", "pause"]) as stranger:
        result = highwater("run", "-o", "record.json", "sh", "-c", script)
        stranger.kill()
    outcome = Outcome(need, json.loads(Path("record.json").read_text()), None)
    assert outcome.right, result.stderr
    assert outcome.bounded, result.stderr
    assert outcome.advice_is_enough
    assert "in the command's own processes" in result.stderr


def test_a_peak_of_several_processes_is_seen_among_hundreds() -> None:
    script = """for _ in {1..300}; do sleep 600 & done; idle=$(jobs -p)
        for n in 1 2 3; do burn hold 60 ready up$n await go & done
        burn await up1 await up2 await up3 sleep $((SECONDS + 1)); touch go; kill $idle; wait"""
    highwater("run", "-o", "record.json", "bash", "-c", script)
    assert json.loads(Path("record.json").read_text())["need_low_bytes"] >= 180 << 20


def test_the_record_is_one_that_show_and_plot_read() -> None:
    report = highwater("run", "-o", "%j-%%.json", "burn", "hold", "50", "sleep", "0.5").stderr
    record = json.loads(Path("0-%.json").read_text())
    jsonschema.validate(record, json.loads((SOURCE / "docs/record.schema.json").read_text()))
    assert record["peak_process"]["command"] == "burn hold 50 sleep 0.5"
    assert record["suggested_option"] in report
    assert record["suggested_option"] in highwater("show", "0-%.json").stdout
    assert "<svg" in highwater("plot", "0-%.json", "-o", "-").stdout


@pytest.mark.parametrize("file", ["no/such/folder", ".", "/proc/record", "-", ""])
def test_a_file_that_cannot_be_written_is_refused_first(file: str) -> None:
    result = highwater("run", "-o", file, "touch", "ran")
    assert result.returncode == 2
    assert "-o" in result.stderr
    assert os.listdir() == []


def test_names_come_from_the_hosts_own_look_up(monkeypatch: pytest.MonkeyPatch) -> None:
    getent = Path("getent").resolve()
    entry = shlex.quote(f"from-ldap:*:{os.getuid()}:100::/home/from-ldap:/bin/sh")
    getent.write_text(f'#!/bin/sh\n[ "$*" = "passwd {os.getuid()}" ] && echo {entry}\n')
    getent.chmod(0o755)
    monkeypatch.setenv("PATH", str(getent.parent), prepend=":")
    highwater("run", "-o", "%u.json", "true")
    assert Path("from-ldap.json").exists()


def test_the_file_needs_no_library(programs: Path) -> None:
    headers = subprocess.check_output(["readelf", "-ld", programs / "highwater"], text=True)
    assert "LOAD" in headers
    assert "INTERP" not in headers
    assert "NEEDED" not in headers


def test_doctor_says_what_works_without_the_plugins() -> None:
    result = highwater("doctor")
    assert result.returncode == 0, result.stdout
    assert "'highwater run' measures" in result.stdout
    assert "this build" not in result.stdout


@pytest.mark.parametrize("call", ["backtest --since", "top --interval"])
def test_a_long_bad_value_is_not_echoed_whole(call: str) -> None:
    result = highwater(*call.split(), "x" * 16_000)
    assert result.returncode == 2
    assert f"cannot be '{'x' * 80}...'; give" in result.stderr

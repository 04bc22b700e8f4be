"""Neither the command nor its caller can tell that `highwater run` is in between."""

import os
import pty
import select
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness.host import poll

RUN = ["highwater", "run"]
Process = subprocess.Popen[str]

# Prints its pid, and then the name of each signal that it gets.
LISTENER = """import os, signal
signals = {signal.SIGINT, signal.SIGRTMIN, signal.SIGRTMAX, signal.SIGUSR1, signal.SIGHUP}
signal.pthread_sigmask(signal.SIG_BLOCK, signals)
print(os.getpid(), flush=True)
while (number := signal.sigwait(signals)) != signal.SIGRTMAX:
    print(signal.Signals(number).name, flush=True)
"""


def bash(script: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(["bash", "-c", script], capture_output=True, text=True, timeout=300)


def line_of(process: Process) -> str:
    assert process.stdout
    return process.stdout.readline().strip()


def state_of(pid: int) -> str:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


@pytest.fixture
def listener() -> Iterator[tuple[Process, int]]:
    """`highwater` at the head of a process group, and its command's pid."""
    words = [*RUN, sys.executable, "-c", LISTENER]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, process_group=0) as process:
        yield process, int(line_of(process))
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize("status", [0, 1, 2, 127, 255])
def test_the_status_is_the_commands(status: int) -> None:
    result = bash(f"highwater run sh -c 'exit {status}'")
    assert (result.returncode, result.stdout) == (status, "")
    assert " needed " in result.stderr


@pytest.mark.parametrize("name", ["TERM", "KILL", "SEGV", "INT"])
def test_so_is_death_by_a_signal(name: str) -> None:
    words = ["env", "--default-signal", *RUN, "sh", "-c", f"ulimit -c 0; kill -{name} $$"]
    result = subprocess.run(words, capture_output=True, text=True)
    assert result.returncode == -signal.Signals[f"SIG{name}"]
    assert " needed " in result.stderr


@pytest.mark.parametrize(("command", "status"), [("no-such", 127), ("./text", 126), ("/", 126)])
def test_what_cannot_be_run_gets_a_shells_status(command: str, status: int) -> None:
    Path("text").write_text("")
    result = bash(f"highwater run {command}")
    assert result.returncode == status
    assert result.stderr.startswith(f"highwater: cannot run {command}: ")
    assert result.stderr.count("\n") == 1


@pytest.mark.parametrize("options", [[], ["--"], ["-o", "file"], ["--output=file", "--"]])
def test_the_arguments_arrive_untouched(options: list[str]) -> None:
    arguments = ["-o", "--help", "--", "", "[a,b]", "show", "a b", "++", "-V"]
    printed = subprocess.check_output([*RUN, *options, "printf", "%s\\n", *arguments], text=True)
    assert printed.splitlines() == arguments


def test_the_command_inherits_what_it_would_without_us() -> None:
    look = (
        "grep -E '^(Sig[BI]|NoNew|Seccomp|Tracer|Umask|NSpgid|NSsid)' /proc/self/status",
        "cat /proc/self/limits /proc/self/oom_score_adj",
        "ls /proc/self/fd",
        "env -u _",
        "cat",
    )
    odd = "env --ignore-signal=CHLD,HUP --block-signal=USR2"
    script = "; ".join(f"{odd} $1 {each} 7</dev/null <<<input" for each in look)
    result = bash(
        f"ulimit -Sn 50; look() {{ {script}; {odd} $1 ls /proc/self/fd <&- 2>&-; }};"
        "look >plain; look 'highwater run' >measured"
    )
    assert result.stderr.count(" needed ") == len(look)
    assert Path("measured").read_text() == Path("plain").read_text()


def test_a_pipe_ends_when_the_command_closes_it() -> None:
    result = bash("highwater run sh -c 'exec >&- 3>&-; burn await read' 3>&1 | (cat; touch read)")
    assert " needed " in result.stderr


def test_a_daemon_is_not_waited_for() -> None:
    result = bash(
        "highwater run burn daemon { await over ready alive } 2>report; touch over;"
        "burn await alive; cat report"
    )
    assert " needed " in result.stdout


def test_each_signal_arrives_once(listener: tuple[Process, int]) -> None:
    process, _ = listener
    for send in (os.kill, os.killpg, os.kill):
        send(process.pid, signal.SIGRTMIN)  # These queue, so a second one would show.
        assert line_of(process) == "SIGRTMIN"
        os.kill(process.pid, signal.SIGUSR1)
        assert line_of(process) == "SIGUSR1"
    os.kill(process.pid, signal.SIGRTMAX)
    assert (process.communicate()[0], process.returncode) == ("", 0)


def test_the_command_runs_on_if_we_are_killed(listener: tuple[Process, int]) -> None:
    process, command = listener
    process.kill()
    process.wait()
    os.kill(command, signal.SIGUSR1)
    assert line_of(process) == "SIGUSR1"
    os.kill(command, signal.SIGRTMAX)
    assert line_of(process) == ""


def test_the_status_survives_our_other_processes(listener: tuple[Process, int]) -> None:
    process, command = listener
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
    poll(lambda: len(children.read_text().split()) == 3, "its three children", pause=0.05)
    for pid in set(map(int, children.read_text().split())) - {command}:
        os.kill(pid, signal.SIGKILL)
    os.kill(process.pid, signal.SIGRTMAX)
    assert process.wait() == 0


def test_a_command_that_is_stopped_and_continued_alone(listener: tuple[Process, int]) -> None:
    process, command = listener
    os.kill(command, signal.SIGSTOP)
    assert os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1]) == signal.SIGSTOP
    os.kill(command, signal.SIGCONT)
    os.kill(command, signal.SIGRTMAX)
    assert process.wait(300) == 0


def test_job_control_in_a_terminal() -> None:
    Path("listener.py").write_text(LISTENER)
    pid, terminal = pty.fork()
    if pid == 0:
        os.execvp("env", ["env", "--default-signal", "PS1=", "bash", "--norc", "--noediting", "-i"])

    def answer(keys: str, expected: str) -> str:
        os.write(terminal, keys.encode())
        shown = ""
        while expected not in shown:
            assert select.select([terminal], [], [], 300)[0], shown
            shown += os.read(terminal, 4096).decode()
        return shown

    try:
        answer("stty -echo; echo $((1 + 1))nd\n", "2nd\r\n")
        command = int(answer(f"highwater run {sys.executable} listener.py\n", "\n"))
        answer("\x03", "SIGINT")
        answer("\x1a", "Stopped")
        assert state_of(command) == "T"
        answer("fg; echo status $?\n", "listener.py")
        os.kill(command, signal.SIGRTMAX)
        assert "SIGINT" not in answer("", "status 0")
        answer("highwater run head -n 1\nfrom the terminal\n", "from the terminal")
    finally:
        os.close(terminal)
        os.waitpid(pid, 0)

"""slurmstepd and Highwater's helpers, as seen in the guest's /proc."""

from .host import poll
from .shell import Shell


def stepd_pid(shell: Shell, job: int, step: str = "0") -> int:
    return int(shell.run(rf"pgrep -f '^slurmstepd: \[{job}\.{step}\]'").stdout.split()[0])


def helpers_of(shell: Shell, stepd: int, role: str = "(watch|write)") -> list[int]:
    found = shell.run(f"pgrep -f '^[^ ]*/highwater-helper {role} [^ ]+ {stepd}$'", check=False)
    return [int(pid) for pid in found.stdout.split()]


def await_helper_start(shell: Shell, pid: int) -> None:
    """A helper maps its progress file once it has left the step's cgroups."""
    poll(lambda: "highwater-progress" in shell.read(f"/proc/{pid}/maps"), "the helper to start")


def status(shell: Shell, pid: int | str, file: str = "status") -> dict[str, int]:
    """The numbers in a "Key: value" file of /proc/PID. Sizes are in KiB."""
    pairs = (line.split() for line in shell.read(f"/proc/{pid}/{file}").splitlines())
    return {p[0].rstrip(":"): int(p[1]) for p in pairs if len(p) > 1 and p[1].isdigit()}


def thread_count(shell: Shell, pid: int) -> int:
    return status(shell, pid)["Threads"]

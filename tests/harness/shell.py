"""Commands and files in a guest, through its agent."""

import base64
import dataclasses
import json
import socket
import threading
from concurrent.futures import Future
from typing import Any

from .host import HarnessError

TIMEOUT = 420.0
"""Only to end a hang. Four jobs that write files can take three minutes in a starved guest."""


@dataclasses.dataclass(frozen=True)
class Result:
    status: int
    stdout: str
    stderr: str


class CommandError(HarnessError):
    """A command in the guest failed, or ran out of time."""


def _encode(data: str | bytes) -> str:
    raw = data.encode(errors="surrogateescape") if isinstance(data, str) else data
    return base64.b64encode(raw).decode()


def _decode(data: str) -> str:
    return base64.b64decode(data).decode(errors="surrogateescape")


class Shell:
    """Safe to use from several threads. Bytes that are not UTF-8 travel as surrogates."""

    def __init__(self, port: int, token: str) -> None:
        self._port = port
        self._token = token

    def _ask(self, operation: str, patience: float, **arguments: object) -> Any:
        request = json.dumps({"operation": operation, "arguments": arguments})
        with socket.create_connection(("127.0.0.1", self._port), patience) as connection:
            connection.sendall(f"{self._token}\n{request}\n".encode())
            with connection.makefile("rb") as stream:
                line = stream.readline()
        if not line:
            raise ConnectionError("The guest's agent hung up.")
        reply = json.loads(line)
        if "error" in reply:
            raise HarnessError(f"In the guest, {operation} failed: {reply['error']}")
        return reply["value"]

    def answers(self) -> bool:
        try:
            return bool(self._ask("appears", 3, path="/", timeout=0))
        except OSError:
            return False

    def run(
        self,
        script: str,
        *,
        user: str = "root",
        folder: str = "/scratch",
        stdin: str | bytes = "",
        check: bool = True,
        timeout: float = TIMEOUT,
    ) -> Result:
        """Run a bash script. Failure raises unless `check` is off; a timeout always does."""
        reply = self._ask(
            "run",
            timeout + TIMEOUT,
            script=script,
            user=user,
            folder=folder,
            stdin=_encode(stdin),
            timeout=timeout,
        )
        status, stdout, stderr = reply["status"], _decode(reply["stdout"]), _decode(reply["stderr"])
        if status is None or (check and status != 0):
            outcome = f"took over {timeout:.0f} s" if status is None else f"gave status {status}"
            raise CommandError(f"`{script}` {outcome}:\n{stdout}{stderr}")
        return Result(status, stdout, stderr)

    def start(self, script: str, **options: Any) -> Future[Result]:
        """Like `run`, in the background."""
        future: Future[Result] = Future()

        def work() -> None:
            try:
                future.set_result(self.run(script, **options))
            except (HarnessError, OSError) as error:
                future.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        return future

    def read_if_present(self, path: str) -> str | None:
        data = self._ask("read", TIMEOUT, path=path)
        return None if data is None else _decode(data)

    def read(self, path: str) -> str:
        text = self.read_if_present(path)
        if text is None:
            raise FileNotFoundError(f"The guest has no {path}")
        return text

    def write(self, path: str, data: str | bytes = "", mode: int = 0o644) -> None:
        self._ask("write", TIMEOUT, path=path, data=_encode(data), mode=mode)

    def make_folder(self, path: str, user: str) -> None:
        self._ask("make_folder", TIMEOUT, path=path, user=user)

    def exists(self, path: str, within: float = 0) -> bool:
        return bool(self._ask("appears", within + TIMEOUT, path=path, timeout=within))

    def await_file(self, path: str, timeout: float = TIMEOUT) -> None:
        if not self.exists(path, timeout):
            raise HarnessError(f"Waited {timeout:.0f} s in vain for {path} in the guest.")

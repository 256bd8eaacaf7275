"""`Client`: command jobs and workflows on a running server. It calls the command line, so the two cannot differ."""

import json
import os
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from . import _interpreter, _program
from ._bridge import Bridge
from ._errors import Error, JobFailed
from ._future import Future
from ._pool import Pool

# A job's id or name.
JobReference = int | str
# An object as `docs/api.md` describes it.
Json = dict[str, Any]

OPEN_STATES = ("queued", "running")


class Client:
    """`server` is `True` for the running server that the command line would find, or its URL or state folder."""

    def __init__(self, server: bool | str | os.PathLike[str] = True, token: str | None = None) -> None:
        self._environment = _program.environment(server, token)

    def submit(self, command: str | Sequence[str | os.PathLike[str]] = (), **fields: Any) -> int:
        """Adds a job, and gives its id. A text is run by the shell. `fields` are a job file's, with `in_` for `in`."""
        job = {name.rstrip("_"): value for name, value in fields.items()}
        if command:
            job |= {"command": [command], "shell": True} if isinstance(command, str) else {"command": command}
        return self._submit("-", job)[0]

    def submit_workflow(
        self, steps: str | os.PathLike[str] | Sequence[Mapping[str, Any]], resume: bool = False
    ) -> list[int]:
        """Adds the jobs of a job file, or of a list like one, and gives their ids."""
        flags = ["--resume"] if resume else []
        if isinstance(steps, str | os.PathLike):
            return self._submit(os.fspath(steps), None, *flags)
        return self._submit("-", steps, *flags)

    def _submit(self, file: str, content: object, *flags: str) -> list[int]:
        text = json.dumps(content, default=_as_json, ensure_ascii=False)
        printed = self._run("submit", f"--file={file}", *flags, stdin=_program.text_of(text).encode())
        return [int(line) for line in printed.split()]

    def wait(self, *jobs: JobReference, timeout: float | None = None) -> None:
        """Returns when all have succeeded. Raises `JobFailed` if one has not, or `TimeoutError`."""
        _check_may_wait()
        flags = [] if timeout is None else [f"--timeout={max(timeout, 0.001):.3f}s"]
        ended = self._try("wait", *flags, "--", *map(str, jobs))
        if ended.returncode == 1:
            is_open = timeout is not None and any(self.job(job)["state"] in OPEN_STATES for job in jobs)
            raise (TimeoutError if is_open else JobFailed)(_message(ended.stderr))
        if ended.returncode:
            raise Error(_message(ended.stderr))

    def job(self, job: JobReference) -> Json:
        """Its state, its counts and its members."""
        found: Json = json.loads(self._run("show", "--json", "--", str(job)))
        return found

    def jobs(self, status: str | None = None) -> list[Json]:
        flags = [f"--status={status}"] if status else []
        found: list[Json] = json.loads(self._run("jobs", "--json", *flags))
        return found

    def results(self, job: JobReference) -> list[Json]:
        """A row for each member as it is now, with its parameters, its state and the fields of its value."""
        return [json.loads(line) for line in self._lines("results", "--json", "--", str(job))]

    def logs(self, job: JobReference, follow: bool = False) -> Iterator[str]:
        """The lines of its stdout. With `follow` they come as they are printed, until the job is over."""
        if follow:
            _check_may_wait()
        flags = ["--follow"] if follow else []
        return (line.decode(errors="replace") for line in self._lines("logs", *flags, "--", str(job)))

    def fetch(self, *jobs: JobReference) -> None:
        """Brings the files of jobs that ran in fresh folders into the working folder."""
        self._run("fetch", "--", *map(str, jobs))

    def cancel(self, *jobs: JobReference) -> None:
        self._run("cancel", "--", *map(str, jobs))

    def collect(self, name: str) -> list[Future[Any]]:
        """The futures of the newest detached pool of this name, in the order in which its calls were made."""
        _check_may_wait()
        pool = Pool(Bridge(["--submit"], self._environment), is_detached=True)
        try:
            jobs = pool.bridge.ask({"collect": name})
            calls = sorted((number, job["id"], index) for job in jobs for index, number in enumerate(job["numbers"]))
            return [pool.pending.expect(job, index) for _, job, index in calls]
        finally:
            pool.start()
            pool.shutdown(wait=False)

    def _try(self, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        return subprocess.run([_program.path(), *arguments], input=stdin, capture_output=True, env=self._environment)

    def _run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        ended = self._try(*arguments, stdin=stdin)
        if ended.returncode:
            raise Error(_message(ended.stderr))
        return ended.stdout

    def _lines(self, *arguments: str) -> Iterator[bytes]:
        # Slow to import, and interpreters have no use for it.
        import tempfile

        command = [_program.path(), *arguments]
        with (
            tempfile.TemporaryFile() as errors,
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, env=self._environment) as process,
        ):
            assert process.stdout
            try:
                yield from process.stdout
            except BaseException:
                process.kill()
                raise
            if process.wait():
                errors.seek(0)
                raise Error(_message(errors.read()))


def _check_may_wait() -> None:
    if _interpreter.is_serving:
        raise Error("a call cannot wait for a server's jobs: they might need the cpu that it holds itself")


def _as_json(value: Any) -> Any:
    """For paths, ranges and arrays."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else list(value)


def _message(stderr: bytes) -> str:
    return stderr.decode(errors="replace").strip().removeprefix("anagrammer: ").removeprefix("error: ")

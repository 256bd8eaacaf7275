"""The design to beat, at its best: one Mesos task per empty job, on a warm executor, with REVIVE each round.

Imported, this is the scheduler. Run as a program, it is the executor.
"""

import base64
import getpass
import http.client
import json
import os
import sys
import time
import uuid
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]
SECONDS = 8
CPUS = 0.1


class Session:
    """Just enough of Mesos's JSON API."""

    def __init__(self, address: str, path: str, subscribe: Json) -> None:
        self.path = path
        self.headers = {"Content-Type": "application/json", "Accept": "application/json"}
        self.subscription, self.calls = http.client.HTTPConnection(address), http.client.HTTPConnection(address)
        self.stream = self.post(self.subscription, subscribe)
        if stream_id := self.stream.getheader("Mesos-Stream-Id"):
            self.headers["Mesos-Stream-Id"] = stream_id

    def post(self, connection: http.client.HTTPConnection, body: Json) -> http.client.HTTPResponse:
        connection.request("POST", self.path, json.dumps(body).encode(), self.headers)
        reply = connection.getresponse()
        if reply.status >= 300:
            raise OSError(f"{reply.status} {reply.read()!r}")
        return reply

    def call(self, body: Json) -> None:
        self.post(self.calls, body).read()

    def __iter__(self) -> Iterator[Json]:
        while length := self.stream.readline():
            yield json.loads(self.stream.read(int(length)))


def task(number: int, offer: Json) -> Json:
    amounts = {"cpus": CPUS, "mem": 32}
    return {
        "name": "job",
        "task_id": {"value": str(number)},
        "agent_id": offer["agent_id"],
        "executor": {"executor_id": {"value": "e"}, "command": {"value": f"exec {sys.executable} {__file__}"}},
        "resources": [{"name": name, "type": "SCALAR", "scalar": {"value": value}} for name, value in amounts.items()],
    }


def jobs_per_second(address: str) -> float:
    """Counted from the first update, so start-up is not held against it."""
    info = {"user": getpass.getuser(), "name": "task per job", "checkpoint": True}
    master = Session(address, "/api/v1/scheduler", {"type": "SUBSCRIBE", "subscribe": {"framework_info": info}})
    events = iter(master)
    framework = next(events)["subscribed"]["framework_id"]

    def call(kind: str, **body: object) -> None:
        master.call({"type": kind.upper(), "framework_id": framework, **({kind: body} if body else {})})

    launched, finished, first = 0, 0, 0.0
    while not first or time.monotonic() - first < SECONDS:
        event = next(events)
        for offer in event.get("offers", {}).get("offers", []):
            cpus = sum(r["scalar"]["value"] for r in offer["resources"] if r["name"] == "cpus")
            tasks = [task(launched + n, offer) for n in range(int(cpus / CPUS + 1e-6))]
            launched += len(tasks)
            launch = {"type": "LAUNCH", "launch": {"task_infos": tasks}}
            call("accept", offer_ids=[offer["id"]], operations=[launch], filters={"refuse_seconds": 0})
        if status := event.get("update", {}).get("status"):
            if status["state"] != "TASK_FINISHED":
                raise SystemExit(f"{status['state']}: {status.get('message')}")
            call("acknowledge", agent_id=status["agent_id"], task_id=status["task_id"], uuid=status["uuid"])
            first, finished = first or time.monotonic(), finished + 1
            if finished == launched:
                call("revive")
    rate = finished / (time.monotonic() - first)
    call("teardown")
    return rate


def finish_every_task() -> None:
    ids = {f"{name}_id": {"value": os.environ[f"MESOS_{name.upper()}_ID"]} for name in ("framework", "executor")}
    subscribe = {"type": "SUBSCRIBE", "subscribe": {}, **ids}
    agent = Session(os.environ["MESOS_AGENT_ENDPOINT"], "/api/v1/executor", subscribe)
    for event in agent:
        if event["type"] == "SHUTDOWN":
            return
        if event["type"] == "LAUNCH":
            status = {
                "task_id": event["launch"]["task"]["task_id"],
                "state": "TASK_FINISHED",
                "source": "SOURCE_EXECUTOR",
                "uuid": base64.b64encode(uuid.uuid4().bytes).decode(),
            }
            agent.call({"type": "UPDATE", "update": {"status": status}, **ids})


if __name__ == "__main__":
    finish_every_task()

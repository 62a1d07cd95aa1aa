"""The agent and the person: callers of the HTTP API who send a request again until it is answered."""

import random
import threading
import time
from collections.abc import Callable
from typing import Any

import httpx

from stormlib.evidence import Evidence, Json
from stormlib.fleet import Fleet
from stormlib.plans import SUBSCRIPTION, Tree

REPEATED = 0.25  # the share of answered writes that are sent again, as if the answer had been lost
UNANSWERED_S = 120


class Refused(Exception):
    pass


class Over(Exception):
    """The storm has ended, and this caller with it."""


class Callers:
    def __init__(self, server: Fleet, seed: int, evidence: Evidence) -> None:
        self._server, self._seed, self._evidence = server, seed, evidence
        self._over = threading.Event()
        self._bell = threading.Condition()
        self._agents: list[threading.Thread] = []

    def start_tree(self, tree: Tree) -> None:
        self._agents.append(self._in_background(self._be_agent, tree))

    def start_person(self) -> None:
        self._in_background(self._be_person)

    def have_sent_everything(self) -> bool:
        return not any(agent.is_alive() for agent in self._agents)

    def stop(self) -> None:
        self._over.set()
        self.hurry()

    def hurry(self) -> None:
        """Whoever is pausing sends now."""
        with self._bell:
            self._bell.notify_all()

    def get(self, path: str) -> Json:
        return self._insist("person", "GET", path)

    def get_all(self, path: str) -> list[Json]:
        page = self.get(path)
        results = page["results"]
        while page["next"]:
            page = self.get(httpx.URL(page["next"]).raw_path.decode())
            results += page["results"]
        return results

    def _be_agent(self, tree: Tree) -> None:
        dice, agent = random.Random(f"{self._seed} agent {tree.name}"), "agent"
        start = {"request": tree.request, "key": tree.name, "title": tree.name, "subscriptions": [SUBSCRIPTION]}
        self._pause(dice.uniform(0, 1.5))
        id = self._evidence.roots[tree.name] = self._insist(agent, "POST", "/api/threads", start)["id"]
        if dice.random() < REPEATED:
            self._insist(agent, "POST", "/api/threads", start)
        path = f"/api/threads/{id}/input"
        for body in tree.inputs:
            self._pause(dice.uniform(0, 5))
            answers = [self._insist(agent, "POST", path, body)["duplicate"]]
            self._evidence.inputs.append({"thread": id, "body": body, "duplicate": answers})
            if dice.random() < REPEATED:
                self._pause(dice.uniform(0, 3))
                answers.append(self._insist(agent, "POST", path, body)["duplicate"])

    def _be_person(self) -> None:
        noticed: set[str] = set()
        while True:
            for item in self.get_all("/api/review?limit=200"):
                if item["id"] not in noticed:
                    noticed.add(item["id"])
                    self._in_background(self._decide, item)
            self._pause(1)

    def _decide(self, item: Json) -> None:
        proposed = item["arguments"] or {}
        dice = random.Random(f"{self._seed} person {proposed.get('tag')}")
        body: Json = {"decision": "approve"}
        if item["kind"] == "approval":
            edited = body | {"arguments": proposed | {"cents": proposed["cents"] // 2}}
            body = dice.choice([body, body, edited, {"decision": "reject"}])
        self._pause(dice.uniform(0, 3))
        # On record before it is sent, because it can take effect though its answer is lost.
        record = {"kind": item["kind"], "proposed": proposed, "body": body, "at": time.time(), "accepted": False}
        self._evidence.decisions[item["id"]] = record
        for _ in range(1 + (dice.random() < REPEATED)):
            self._insist("person", "POST", f"/api/review/{item['id']}/decide", body)
            record["accepted"] = True

    def _insist(self, caller: str, method: str, path: str, body: Json | None = None) -> Json:
        deadline = time.monotonic() + UNANSWERED_S
        while time.monotonic() < deadline:
            try:
                response = getattr(self._server, caller).request(method, path, body)
            except httpx.ConnectError:
                pass
            except httpx.TransportError:
                if body:
                    self._evidence.lost_answers.append(path)
            else:
                if response.is_success:
                    return response.json()
                if response.status_code != 503:
                    raise Refused(f"{method} {path} got {response.status_code}: {response.text[:300]}")
            self._pause(0.5)
        raise Refused(f"{method} {path} had no answer but 503 for {UNANSWERED_S} s")

    def _pause(self, seconds: float) -> None:
        with self._bell:
            self._bell.wait(seconds)
        if self._over.is_set():
            raise Over

    def _in_background(self, work: Callable[..., None], *arguments: Any) -> threading.Thread:
        def run() -> None:
            try:
                work(*arguments)
            except Exception as error:
                if not self._over.is_set():
                    self._evidence.mishaps.append(repr(error))

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread

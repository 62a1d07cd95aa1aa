"""Chooses, kills and restarts the server's processes. It only ever signals descendants of the storm, by pid."""

import ctypes
import random
import time
from contextlib import nullcontext, suppress

import psutil

from stormlib import trap
from stormlib.callers import Callers
from stormlib.evidence import Evidence
from tests.support.server import Server, eventually, is_gone

MEMBERS = 5  # the sentinel, the pusher, the monitor and two workers
AIM_S = 25
DYING_S = 15
PR_SET_CHILD_SUBREAPER = 36


def adopt_orphans() -> None:
    """Whatever outlives its parent stays a descendant of the storm, where it can be found and ended."""
    if ctypes.CDLL(None, use_errno=True).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "cannot adopt orphaned processes")


def survivors(processes: list[psutil.Process], seconds: float = DYING_S) -> list[psutil.Process]:
    deadline = time.monotonic() + seconds
    while (alive := [process for process in processes if not is_gone(process)]) and time.monotonic() < deadline:
        time.sleep(0.1)
    return alive


def descendants() -> list[psutil.Process]:
    return [process for process in psutil.Process().children(recursive=True) if not is_gone(process)]


def end_descendants() -> None:
    for _ in range(10):  # one of them may fork between the look and the kill
        if not (found := descendants()):
            return
        for process in found:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        survivors(found, 1)


class Killer:
    def __init__(self, server: Server, callers: Callers, seed: int, evidence: Evidence) -> None:
        self._server, self._callers, self._evidence = server, callers, evidence
        self._dice = random.Random(f"{seed} killer")
        # A shuffled deck and no dice, so that even a short storm kills both sorts.
        self._victims = ["cluster" if number % 3 else "serve" for number in range(evidence.kills_wanted)]
        self._dice.shuffle(self._victims)

    def strike(self, number: int) -> dict[str, str | None]:
        """Every other kill waits for one kind of work. The rest fall at a random moment, some during start-up."""
        aim = None if number % 2 else trap.KINDS[number // 2 % len(trap.KINDS)]
        delay, early, pick = self._dice.uniform(0.5, 5), self._dice.random() < 0.2, self._dice.random()
        if aim or not early:
            self._members(MEMBERS)
        time.sleep(delay)
        with trap.aimed_at(self._server.folder, aim, AIM_S) if aim else nullcontext():
            members = self._members(1)
            is_serve = self._victims[number] == "serve"
            if is_serve:  # a request takes milliseconds, so chance alone would seldom cut one off
                self._callers.hurry()
                time.sleep(0.01 + pick / 10)
            (self._server.process if is_serve else members[int(pick * len(members))]).kill()
            self._evidence.leftovers += [process.pid for process in survivors(members)]
        if is_serve:
            self._server.process.wait(DYING_S)
            self._server.start(healthy=False)
        return {"victim": self._victims[number], "aim": aim}

    def _members(self, least: int) -> list[psutil.Process]:
        def look() -> list[psutil.Process]:
            if (status := self._server.process.poll()) is not None:
                raise RuntimeError(f"the server ended unasked, with status {status}")
            members = [member for member in self._server.members() if not is_gone(member)]
            if len(members) >= least:
                return sorted(members, key=lambda member: member.pid)
            time.sleep(0.15)  # each look reads the whole process table
            return []

        return eventually(look, 60)

"""A worker that the test drives by hand: the real journal, claims and slices, with flights held until told to fly."""

from datetime import timedelta

from flowrs import clock
from journal import runner
from journal.claims import Claims
from journal.cluster import LEASE_S
from journal.store import Queued


class Rig:
    id = "wk-rig"

    def __init__(self, traveller):
        self.traveller = traveller
        self.flights = []

    def take_off(self, task, key, work):
        self.flights.append((task, key, work))

    def claim(self):
        return Claims().take()

    def run_slices(self):
        """Until none is due. Nothing flies."""
        for _ in range(1000):
            if not (claims := self.claim()):
                return
            runner.run_claims(self, claims)
        raise AssertionError("the slices never end")

    def fly(self, index=0):
        """Do a flight's work, and return its landing unrecorded."""
        task, key, work = self.flights.pop(index)
        return runner.Landing(task, key, Queued(*work()))

    def land(self, index=0):
        runner.land(self, [self.fly(index)])

    def settle(self, holding=lambda work: False):
        """Until everything waits, but for the flights that `holding` picks."""
        for _ in range(5000):
            self.run_slices()
            free = [index for index, (_, _, work) in enumerate(self.flights) if not holding(work)]
            if not free:
                return
            self.land(free[0])
        raise AssertionError("the work never ends")

    def until_a_tool_is_out(self):
        self.settle(holding=is_a_tool)
        assert self.flights

    def until_a_completion_is_out(self):
        self.settle(holding=is_a_completion)
        assert self.flights

    def crash(self):
        """All that was in flight is lost, and the next worker finds out."""
        self.flights.clear()
        self.pass_time(seconds=LEASE_S + 1)
        runner.cut_off_lost_flights()

    def pass_time(self, **span):
        self.traveller.move_to(clock.now() + timedelta(**span))

    def stop_the_clock(self):
        """For a test that is long enough, on a busy machine, for a retry to come due unasked."""
        self.traveller.move_to(clock.now(), tick=False)

    def chores(self):
        runner.do_chores()


def is_a_tool(work):
    return work.func.__name__ == "run_tool"


def is_a_completion(work):
    return work.func.__name__ == "complete"

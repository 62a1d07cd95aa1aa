"""The machine alone, with every state and history held in the process."""

from flowrs.text import to_json
from scalelib import workload
from threads.machine import compaction, effects, inputs, reading, start
from threads.machine.budget import Cost, Purse
from threads.machine.slice import run_slice
from threads.machine.state import Entry, Offer, OpenCall, State
from threads.machine.transcript import Prompt, Reply, Usage, User

WINDOW, BUDGET = 10**6, 10**15


def answer(prompt: Prompt, size: int, shown: list[int]) -> Reply:
    usage, text = Usage(size // 4, workload.COMPLETION // 4), workload.prose(workload.COMPLETION)
    if not prompt.tools:  # a summary
        return Reply(text, usage=usage)
    shown.append(len(prompt.messages))
    call = (workload.TOOL, to_json({"q": workload.prose(workload.QUERY)}))
    return Reply(text, (call,) if isinstance(prompt.messages[-1], User) else (), usage)


class Memory(workload.Subject):
    purse, halted = Purse(Cost(BUDGET, None)), False

    def __init__(self, path: str, window: int | None) -> None:
        super().__init__(path)
        self.threads: dict[int, tuple[State, list[Entry]]] = {}
        self.reader = reading.Reader(reading.SYSTEM, [{"name": workload.TOOL}], "scale", window or WINDOW, 1024)

    def turn(self, agent: int, number: int, words: str) -> None:
        if not number:
            first = start.root(str(agent), words, "person")
            self.threads[agent] = first.state, first.entries
        state, self.history = self.threads[agent]
        queue: list[inputs.Queued] = [inputs.Words(words, "person")] if number else []
        while queue or state.unread:
            change, queue = run_slice(state, queue, self), []
            state = change.state
            self.history += change.entries
            for effect in change.effects:
                if isinstance(effect, effects.Ask):
                    reply = answer(self.draft.prompt, self.draft.size, self.shown)
                    queue.append(inputs.Replied(effect.key, reply, None, "scale"))
                elif isinstance(effect, effects.Send):
                    queue.append(inputs.Result(effect.call.key, workload.lookup("")))
        self.threads[agent] = state, self.history

    def vet(self, call: OpenCall) -> inputs.Verdict:
        return inputs.Verdict(repeatable=True)

    def offer(self, state: State, unsaved: list[Entry]) -> Offer:
        entries = self.history[: bool(state.through)] + self.history[state.through :] + unsaved
        draft = compaction.draft(state, entries, self.reader)
        assert isinstance(draft, compaction.Draft), draft
        self.draft = draft
        return Offer(draft.purpose, Cost(draft.size, None), draft.size, draft.through)

"""The one exception for a request that will not be carried out. Anything else that is raised is a bug."""

from flowrs.actors import Actor


class Refusal(Exception):
    """`detail` names the cause and the cure."""

    def __init__(self, status: int, detail: str, *, retry_after: int | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.detail = detail
        self.retry_after = retry_after


def not_found(noun: str) -> Refusal:
    return Refusal(404, f"There is no {noun} with that id. It may have been erased.")


def require_person(actor: Actor) -> None:
    if not actor.is_person:
        raise Refusal(403, "Only a person may do this. Use the person's token, or sign in as a reviewer.")

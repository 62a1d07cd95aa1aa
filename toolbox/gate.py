"""Whether a call waits for a person. Every doubt is a yes. Standard library only."""

import inspect
from collections.abc import Callable
from typing import Any


class Arguments(dict[str, Any]):
    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def asks(answer: object) -> bool:
    return answer is not False


def consult(rule: Callable[..., Any], values: dict[str, Any]) -> Any:
    """Pass the rule the arguments that it names, or all of them as one mapping if it names none."""
    parameters = inspect.signature(rule).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return rule(**values)
    named = {parameter.name: values[parameter.name] for parameter in parameters if parameter.name in values}
    return rule(Arguments(values)) if len(parameters) == 1 and not named else rule(**named)

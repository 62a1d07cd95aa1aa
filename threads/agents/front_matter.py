"""Splitting a Markdown file into its YAML 1.2 front matter and its body."""

import re
from collections.abc import Callable
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode
from ruamel.yaml.reader import ReaderError

from flowrs.core.text import MAX_DEPTH, size

MAX_BYTES = 65_536  # as it is written, and again with its aliases written out

_OPENING = re.compile(r"\s*^-{3,}[ \t]*$", re.MULTILINE)
_CLOSING = re.compile(r"^(-{3,}|\.\.\.)[ \t]*$", re.MULTILINE)
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep. Flatten it, and let no alias refer to itself."


class _Constructor(SafeConstructor):
    """Leaves a date as the text that it is in YAML 1.2 and in JSON."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def split(text: str) -> tuple[str, str]:
    """The front matter, padded so that its lines have the file's numbers, and the body. Raises ValueError."""
    if not (opening := _OPENING.match(text)):
        return "", text
    if not (closing := _CLOSING.search(text, opening.end())):
        raise ValueError("Its front matter never ends. Put a line of --- between the keys and the instructions.")
    front = "\n" * opening[0].count("\n") + text[opening.end() : closing.start()]
    if size(front) > MAX_BYTES:
        raise ValueError(f"Its front matter is larger than {MAX_BYTES:,} bytes. Move long text below the second ---.")
    # Text that is copied from a web page is often indented with no-break spaces, which YAML takes for part of a key.
    front = re.sub(r"(?m)^[ \xa0]*([\w-]+:\xa0|-\xa0)?", lambda start: start[0].replace("\xa0", " "), front)
    return front, text[closing.end() :]


def parse(front: str) -> dict[Any, Any]:
    """The keys and their values. Raises ValueError."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    try:
        if (root := yaml.compose(front)) is None:
            return {}
        if not isinstance(root, MappingNode):
            raise ValueError("Its front matter has no keys. Write each as `key: value`, with a space after the colon.")
        _check_nodes(root)
        try:
            return dict(yaml.constructor.construct_document(root))
        except (ValueError, TypeError, LookupError) as error:  # such as !!int on a word
            raise YAMLError(error) from None
    except RecursionError:
        raise ValueError(f"Its front matter {_TOO_DEEP}") from None
    except ReaderError as error:
        line = front.count("\n", 0, error.position) + 1
        raise ValueError(f"Line {line} holds the control character U+{error.character:04X}. Remove it.") from None
    except YAMLError as error:
        advice = "Indent with spaces, close each bracket, and put text that holds any of : * @ ! { [ in quotes."
        raise ValueError(f"{_described(error, front)}. {advice}") from None


def take_text(front: str, key: str, starts_a_key: Callable[[str], bool]) -> tuple[str, str]:
    """The front matter with a key's value emptied, and that value as plain text, up to the next key's line."""
    lines = front.split("\n")
    if (first := next((at for at, line in enumerate(lines) if line.startswith(f"{key}:")), None)) is None:
        return front, ""
    end = next((at for at in range(first + 1, len(lines)) if starts_a_key(lines[at])), len(lines))
    text = "\n".join(lines[first:end]).removeprefix(f"{key}:").strip()
    lines[first:end] = [f'{key}: ""', *[""] * (end - first - 1)]
    return "\n".join(lines), text


def _check_nodes(root: MappingNode) -> None:
    """Refuse repeated keys, and aliases that multiply. Nothing has been built from the nodes yet."""
    room = MAX_BYTES

    def visit(node: Node, path: tuple[str, ...], depth: int) -> None:
        nonlocal room
        room -= max(len(node.value), 1) if isinstance(node, ScalarNode) else 1
        if room < 0:
            raise ValueError(f"{path[0]}: Its aliases expand to more than {MAX_BYTES:,} bytes. Use fewer of them.")
        if depth > MAX_DEPTH:
            raise ValueError(f"{path[0]}: It {_TOO_DEEP}")
        if isinstance(node, MappingNode):
            lines = dict[str, int]()
            for key, value in node.value:
                name, line = key.value if isinstance(key, ScalarNode) else "?", key.start_mark.line + 1
                inner = (*path, name[:80])
                if name in lines:
                    raise ValueError(f"{'.'.join(inner)}: Is given twice, on lines {lines[name]} and {line}. Keep one.")
                lines[name] = line
                visit(key, inner, depth + 1)
                visit(value, inner, depth + 1)
        elif not isinstance(node, ScalarNode):
            for each in node.value:
                visit(each, path, depth + 1)

    visit(root, (), 0)


def _described(error: YAMLError, front: str) -> str:
    if not (isinstance(error, MarkedYAMLError) and error.problem_mark):
        return f"Its front matter is not YAML: {str(error).splitlines()[0][:200]}"
    # An open bracket or quote is noticed only on a later line.
    is_unclosed = error.context_mark and re.search("flow (seq|map)|quoted|simple key", error.context or "")
    line = (error.context_mark if is_unclosed else error.problem_mark).line + 1
    keys = re.findall(r"(?m)^[\w-]{1,80}", "\n".join(front.split("\n")[:line]))
    return f"{keys[-1] + ': ' if keys else ''}Line {line} is not YAML: {str(error.problem)[:200]}"

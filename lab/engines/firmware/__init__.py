"""The engine that turns a graph into C, and the C into a Cortex-M ELF."""

import base64
import hashlib
import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lab.engines import Fault, Message
from lab.engines.firmware import board, toolchain
from lab.graph.c_names import symbols
from lab.graph.kinds.definition import NO_RECORDINGS
from lab.graph.wording import listed, shown

SAMPLE_GRAPH: dict[str, Any] = {
    "name": "hum removal",
    "rate_hz": 1000,
    "nodes": {
        "signal": {"kind": "sine", "hz": 2},
        "hum": {"kind": "sine", "hz": 50, "amplitude": 0.4},
        "hiss": {"kind": "noise", "amplitude": 0.1},
        "mixed": {"kind": "add", "in": ["signal", "hum", "hiss"]},
        "notched": {"kind": "notch", "in": "mixed", "hz": 50, "q": 5},
        "smooth": {"kind": "lowpass", "in": "notched", "cutoff_hz": 30},
        "raw": {"kind": "scope", "in": "mixed"},
        "clean": {"kind": "scope", "in": "smooth"},
    },
}


def run(request: Message) -> Iterator[Message]:
    document, target = request["document"], request["target"]
    if target not in toolchain.TARGETS:
        raise Fault(f"there is no target {shown(target)}. The targets are {listed(toolchain.TARGETS)}.")
    if not symbols(document):
        raise Fault("the graph has no sink, so its firmware would have no output. Add a scope or a print.")
    yield {"phase": "generating"}
    c = board.program(document, request.get("recordings") or NO_RECORDINGS)
    yield {"phase": "compiling"}
    elf = toolchain.build(c, board.LINKER_SCRIPT, target, Path(request["cache"]))
    encoded = base64.b64encode(elf).decode()
    yield {"result": {"c": c, "linker_script": board.LINKER_SCRIPT, "elf": encoded, **_sizes(elf)}}


def demo_elf(cache: Path) -> bytes:
    """The demo's firmware, cached by its source's digest, so that a change to the demo or the generator rebuilds it."""
    c = board.program(SAMPLE_GRAPH, NO_RECORDINGS)
    path = cache / f"demo-{hashlib.sha256((c + board.LINKER_SCRIPT).encode()).hexdigest()[:16]}.elf"
    if not path.exists():
        toolchain.write_atomically(path, toolchain.build(c, board.LINKER_SCRIPT, "m4f", cache))
    return path.read_bytes()


def _sizes(elf: bytes) -> dict[str, int]:
    # Imported here, so that `SAMPLE_GRAPH` can be read without the lab extra.
    from elftools.elf.constants import SH_FLAGS
    from elftools.elf.elffile import ELFFile

    loaded = [each for each in ELFFile(io.BytesIO(elf)).iter_sections() if each["sh_flags"] & SH_FLAGS.SHF_ALLOC]
    return {
        "flash_bytes": sum(each["sh_size"] for each in loaded if each["sh_type"] != "SHT_NOBITS"),
        "ram_bytes": sum(each["sh_size"] for each in loaded if each["sh_addr"] >= board.RAM_START),
    }

"""Building firmware and running it, in this process."""

import base64
import os
import tempfile
from pathlib import Path

from lab.engines import firmware, twin
from lab.engines.firmware import board, toolchain
from lab.graph.c_names import symbols

# Shared by every test run on a machine, since a target's first build takes seconds.
CACHE = Path(tempfile.gettempdir()) / f"flowrs-test-firmware-{os.getuid()}"
TARGETS = list(toolchain.TARGETS)

_START_UP = """
#include <stdint.h>
#define REGISTER(address) (*(volatile uint32_t *)(address))
#define START_SYSTICK() (REGISTER(0xE000E014) = 15999, REGISTER(0xE000E010) = 7)
#define SLEEP() for (;;) __asm__ volatile("wfi")
extern uint32_t flow_stack_top[], flow_data_load[], flow_data_start[], flow_data_end[];
void SysTick_Handler(void);
__attribute__((noinline)) int main(void);
void Reset_Handler(void) {
    for (uint32_t *to = flow_data_start, *from = flow_data_load; to < flow_data_end;) *to++ = *from++;
    main();
}
__attribute__((section(".vectors"), used)) static void *const vectors[16] = {
    flow_stack_top, Reset_Handler, [15] = SysTick_Handler};
"""


def graph(rate_hz=1000, **nodes):
    return {"rate_hz": rate_hz, "nodes": nodes}


def build(document, target="m4f", recordings=None):
    *_, last = firmware.run({"document": document, "recordings": recordings or {}, "target": target, "cache": CACHE})
    return last["result"]


def foreign(c, target="m4f", flash=0x08000000):
    """An ELF in base64, from C that defines `main` and `SysTick_Handler`."""
    script = board.LINKER_SCRIPT.replace("0x00000000", hex(flash))
    return encoded(toolchain.build(_START_UP + c, script, target, CACHE))


def encoded(data):
    return base64.b64encode(data).decode()


def request(elf=None, **fields):
    defaults = {"symbols": None, "rate_hz": None, "tick_hz": None, "seconds": 0.05, "chunk_points": 64, "paced": False}
    return {**({"elf": elf} if elf is not None else {"demo": True}), "cache": str(CACHE), **defaults, **fields}


def watch(elf=None, **fields):
    """The chunks and the result."""
    messages = list(twin.run(request(elf, **fields)))
    return [each["chunk"] for each in messages if "chunk" in each], messages[-1]["result"]


def samples(elf=None, **fields):
    chunks, result = watch(elf, **fields)
    return {name: [point for each in chunks for point in each["series"][name]["points"]] for name in result["series"]}


def on_twin(document, count, target="m4f", recordings=None):
    """Each sink's first samples, by the sink's name."""
    # The tick rate only labels time, so this samples every tick even of a graph too fast or too slow to watch.
    found = samples(build(document, target, recordings)["elf"], tick_hz=1000, seconds=count / 1000)
    return {name: found[symbol] for name, symbol in symbols(document).items()}

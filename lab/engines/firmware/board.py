"""What surrounds a graph's C on a Cortex-M: start-up code, SysTick and the memory map."""

import math
from string import Template
from typing import Any

from lab.engines import Fault
from lab.graph.c_names import symbols
from lab.graph.c_source import TooLarge, source
from lab.graph.kinds.definition import Recordings

FLASH_BYTES = 2**20
RAM_START = 0x20000000
RAM_BYTES = 256 * 2**10
STACK_BYTES = 2 * 2**10
MANIFEST_SECTION = ".flowrs"

LINKER_SCRIPT = f"""\
/* Set the origins and lengths to those of your part. */
MEMORY
{{
    FLASH (rx) : ORIGIN = 0x00000000, LENGTH = {FLASH_BYTES >> 10}K
    RAM (rw)   : ORIGIN = {RAM_START:#x}, LENGTH = {RAM_BYTES >> 10}K
}}

ENTRY(Reset_Handler)

SECTIONS
{{
    .text : {{ KEEP(*(.vectors)) *(.text .text.*) *(.rodata .rodata.*) . = ALIGN(4); }} > FLASH

    /* Lowest in RAM, so that an overflow faults and does not overwrite the variables. */
    .stack (NOLOAD) : {{ . += {STACK_BYTES}; flow_stack_top = .; }} > RAM

    .data : ALIGN(8) {{ flow_data_start = .; *(.data .data.*) . = ALIGN(4); flow_data_end = .; }} > RAM AT > FLASH
    flow_data_load = LOADADDR(.data);

    .bss (NOLOAD) : ALIGN(8) {{ flow_bss_start = .; *(.bss .bss.* COMMON) . = ALIGN(4); flow_bss_end = .; }} > RAM

    {MANIFEST_SECTION} 0 (INFO) : {{ KEEP(*({MANIFEST_SECTION})) }}
    /DISCARD/ : {{ *(.ARM.exidx*) *(.ARM.extab*) *(.comment) }}
}}
"""

_PROGRAM = Template("""\
/*
 * A flowRS graph as Cortex-M firmware, at $rate samples a second. Generated: change the graph and build again.
 *
 * Compile as freestanding C11 with -ffp-contract=off. A fused multiply-add would round differently.
 */
#include <stdint.h>

/* The clock that drives SysTick. This file does not configure it. */
#ifndef FLOW_CORE_HZ
#define FLOW_CORE_HZ 16000000u
#endif

#define FLOW_TICKS_PER_SAMPLE ${divider}u
#define FLOW_TICK_MICROHZ ${microhertz}ull
#define FLOW_TICK_CYCLES ((FLOW_CORE_HZ * 1000000ull + FLOW_TICK_MICROHZ / 2) / FLOW_TICK_MICROHZ)
_Static_assert(FLOW_TICK_CYCLES >= 2 && FLOW_TICK_CYCLES <= 1u << 24, "SysTick cannot make this rate from this clock");

#define FLOW_SYST_CSR (*(volatile uint32_t *)0xE000E010u)
#define FLOW_SYST_RVR (*(volatile uint32_t *)0xE000E014u)
#define FLOW_SYST_CVR (*(volatile uint32_t *)0xE000E018u)
#define FLOW_CPACR (*(volatile uint32_t *)0xE000ED88u)

$graph
void SysTick_Handler(void)
{
$divide    flow_advance();
}

void Fault_Handler(void)
{
    for (;;) {
    }
}

/* Not inlined, so that no floating-point instruction can move ahead of the FPU's start. */
__attribute__((noinline)) static void flow_main(void)
{
    flow_start();
    FLOW_SYST_RVR = FLOW_TICK_CYCLES - 1;
    FLOW_SYST_CVR = 0;
    FLOW_SYST_CSR = 7; /* count the core's clock, and interrupt */
    for (;;)
        __asm__ volatile("wfi");
}

/* From the linker script. */
extern uint32_t flow_data_load[], flow_data_start[], flow_data_end[];
extern uint32_t flow_bss_start[], flow_bss_end[], flow_stack_top[];

void Reset_Handler(void)
{
#ifdef __ARM_FP
    FLOW_CPACR |= 0xFu << 20; /* start the FPU */
    __asm__ volatile("dsb\\n\\tisb" ::: "memory");
#endif
    const uint32_t *from = flow_data_load;
    for (uint32_t *to = flow_data_start; to < flow_data_end; to++)
        *to = *from++;
    for (uint32_t *to = flow_bss_start; to < flow_bss_end; to++)
        *to = 0;
    flow_main();
}

__attribute__((section(".vectors"), used)) static const struct {
    uint32_t *stack;
    void (*reset)(void), (*faults[5])(void), (*unused[8])(void), (*systick)(void);
} flow_vectors = {
    .stack = flow_stack_top,
    .reset = Reset_Handler,
    .faults = {Fault_Handler, Fault_Handler, Fault_Handler, Fault_Handler, Fault_Handler},
    .systick = SysTick_Handler,
};

/* For a twin: the rate, the ticks a sample and the sinks. It is in the ELF and takes no flash. */
__attribute__((section("$section"), used)) static const char flow_manifest[] =
    "$rate $divider"
$sinks;
""")

_DIVIDE = """\
    /* SysTick's 24 bits cannot count a whole sample period. */
    static uint32_t _ticks;
    if (++_ticks < FLOW_TICKS_PER_SAMPLE)
        return;
    _ticks = 0;
"""


def program(document: Any, recordings: Recordings) -> str:
    rate_hz = document["rate_hz"]
    divider = math.ceil(1 / rate_hz)
    try:
        graph = source(document, recordings, RAM_BYTES - STACK_BYTES)
    except TooLarge as error:
        raise overflow("RAM", error.excess_bytes) from None
    return _PROGRAM.substitute(
        rate=rate_hz,
        divider=divider,
        divide=_DIVIDE if divider > 1 else "",
        microhertz=round(rate_hz * divider * 1e6),
        graph=graph,
        section=MANIFEST_SECTION,
        sinks="\n".join(f'    " {symbol}"' for symbol in symbols(document).values()),
    )


def overflow(region: str, excess_bytes: int) -> Fault:
    if region == "RAM":
        memory, advice = f"{RAM_BYTES >> 10} KiB of RAM", "Shorten its delays and moving averages"
    else:
        memory, advice = f"{FLASH_BYTES >> 10} KiB of flash", "Shorten its series"
    return Fault(f"the firmware does not fit in {memory}: it is at least {excess_bytes:,} bytes over. {advice}.")

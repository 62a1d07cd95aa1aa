"""A memory map guessed from an ELF, which does not say what part it is for."""

from itertools import groupby

from unicorn.unicorn_const import UC_PROT_ALL, UC_PROT_EXEC, UC_PROT_READ
from unicorn.unicorn_py3.unicorn import Uc

from lab.engines import Fault
from lab.engines.twin.image import Image
from lab.engines.twin.peripherals import REGIONS

# A handler returns to a WFI here, which stops the emulator without a hook.
RETURN_ADDRESS = 0x9FFF0000
WFI = b"\x30\xbf"

_PAGE = 1024
_MAX_BYTES = 64 * 2**20
_SRAM = range(0x20000000, 0x20400001)
_STACK_BYTES = 64 * 2**10
_CODE = UC_PROT_READ | UC_PROT_EXEC
_NOT_MEMORY = {**REGIONS, RETURN_ADDRESS: _PAGE, 2**32: 2**33}


def load(cpu: Uc, image: Image) -> tuple[int, int]:
    """Maps and fills the memory. Returns the initial stack pointer and the reset vector."""
    stack, reset = _first_vectors(image)
    stack_floor = _SRAM.start if stack in _SRAM else max(stack - _STACK_BYTES, _PAGE)
    flash = [(each.load_address, len(each.content)) for each in image.segments]
    ram = [
        (each.address, each.size) for each in image.segments if each.is_writable or each.address != each.load_address
    ]
    ram.append((stack_floor, stack - stack_floor))
    if sum(size for _, size in flash + ram) > _MAX_BYTES:
        raise Fault(f"the ELF asks for more than {_MAX_BYTES >> 20} MiB of memory.")

    pages = dict.fromkeys(_pages(flash), _CODE) | dict.fromkeys(_pages(ram), UC_PROT_ALL)
    runs = groupby(enumerate(sorted(pages)), key=lambda pair: (pair[1] - pair[0], pages[pair[1]]))
    for (_, access), run in runs:
        numbers = [page for _, page in run]
        cpu.mem_map(numbers[0] * _PAGE, len(numbers) * _PAGE, access)
    for each in image.segments:
        if each.content:
            cpu.mem_write(each.load_address, each.content)
    cpu.mem_map(RETURN_ADDRESS, _PAGE, _CODE)
    cpu.mem_write(RETURN_ADDRESS, WFI)
    return stack, reset


def _first_vectors(image: Image) -> tuple[int, int]:
    def contents(address: int, size: int) -> bytes:
        inside = (each for each in image.segments if 0 <= address - each.load_address <= len(each.content) - size)
        return next((each.content[address - each.load_address :][:size] for each in inside), b"")

    stack, reset = (int.from_bytes(contents(image.vector_table + offset, 4), "little") for offset in (0, 4))
    if stack % 4 or stack <= _PAGE or not reset & 1 or not contents(reset - 1, 2):
        raise Fault(
            f"the ELF has no Cortex-M vector table at {image.vector_table:#010x}: "
            f"its stack pointer would be {stack:#010x} and its reset vector {reset:#010x}."
        )
    return stack, reset


def _pages(ranges: list[tuple[int, int]]) -> list[int]:
    pages: list[int] = []
    for start, size in ranges:
        if size <= 0:
            continue
        if any(start < base + length and base < start + size for base, length in _NOT_MEMORY.items()):
            raise Fault(f"the ELF puts memory at {start:#010x}, where a twin has none.")
        pages += range(start // _PAGE, (start + size - 1) // _PAGE + 1)
    return pages

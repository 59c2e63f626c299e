"""Machine code for the boards' processors."""

from dataclasses import dataclass

import llvmlite.binding as binding

from plantfit.errors import TableError
from plantfit.tables.native import llvm


@dataclass(frozen=True)
class Chip:
    """`architecture` is the number that MicroPython's .mpy files give it."""

    triple: str
    cpu: str
    architecture: int
    features: str = ""
    pointer_bits: int = 32


CHIPS = {
    "rp2040": Chip("thumbv6m-none-eabi", "cortex-m0plus", 4),
    "rp2350": Chip("thumbv8m.main-none-eabi", "cortex-m33", 6),
    "cortex-m4": Chip("thumbv7em-none-eabi", "cortex-m4", 6),
    "cortex-m7": Chip("thumbv7em-none-eabi", "cortex-m7", 6),
    "rv32": Chip("riscv32-unknown-elf", "generic-rv32", 11, "+m,+c,-relax"),
    "x64": Chip("x86_64-unknown-linux-gnu", "x86-64", 2, pointer_bits=64),  # The unix port
}


def machine_code(source: str, chip: str) -> bytes:
    """From LLVM's text for one function. The code runs at any address that is a multiple of 4."""
    target = CHIPS[chip]
    options = {"cpu": target.cpu, "features": target.features, "codemodel": "default"}
    machine = llvm.target_machine(target.triple, **options)
    module = llvm.optimised(source, machine)
    file = binding.ObjectFileRef.from_data(machine.emit_object(module))
    sections = {each.name(): each.data() for each in file.sections()}
    functions = sum(not each.is_declaration for each in module.functions)
    if functions != 1 or {b".rel.text", b".rela.text"} & sections.keys():
        raise TableError(f"This version of LLVM gives code for {chip} that needs a linker.")
    return bytes(sections[b".text"])

"""The program that turns LLVM's instructions into machine code. It imports neither PyTorch nor SteadyGAN.

Each line of its input is a function's instructions as a JSON string, and each line of its output is that function's
code in hexadecimal. The code starts at its first byte, and runs at any address.
"""

import json
import re
import sys
from typing import Any

from llvmlite import binding

TRIPLE = "x86_64-unknown-linux-gnu"  # it only chooses the object file's format, so it serves every system


def compiled(instructions: str, machine: Any) -> bytes:
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()  # puts variables into registers; the kernels need no other pass
    # Windows grows a stack one page at a time, so a large frame must touch each.
    module = binding.parse_assembly(instructions.replace(")\n{", ') nounwind "probe-stack"="inline-asm"\n{'))
    module.triple, module.data_layout = TRIPLE, str(machine.target_data)
    module.verify()
    passes.run(module, binding.create_pass_builder(machine, binding.create_pipeline_tuning_options()))

    # With the constants in the code's own section, the assembler resolves every address, and no linker is needed.
    assembly = re.sub(r"\.section.*", ".text", machine.emit_assembly(module)).replace("\nkernel:", "\nkernel:\nstart:")
    escaped = f"jmp start\n{assembly}".replace("\\", r"\5C").replace('"', r"\22")
    whole = binding.parse_assembly("\n".join(f'module asm "{line}"' for line in escaped.splitlines()))
    whole.triple = TRIPLE
    sections = binding.ObjectFileRef.from_data(machine.emit_object(whole)).sections()
    found = {section.name(): section.data() for section in sections}
    assert b".rela.text" not in found, "a kernel may call no library"
    return bytes(found[b".text"])


def main(cpu: str) -> None:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    binding.initialize_native_asmparser()
    machine = binding.Target.from_triple(TRIPLE).create_target_machine(cpu, opt=2, reloc="pic", codemodel="small")
    for line in sys.stdin:
        print(compiled(json.loads(line), machine).hex(), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])

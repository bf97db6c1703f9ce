"""Checks what nvcc made of the kernels, without a GPU: check_machine_code.py MODULE

It needs cuobjdump and nvdisasm, from the toolkit or from NVIDIA's wheels.
"""

import os
import re
import subprocess
import sys
import sysconfig

# For each source, how many of its kernels must load and store 16 bytes at once, for each of the
# four element types, and how many more need only store so.
WIDE = {
    "relu": (2, 0),
    "mish": (2, 0),
    "dropout": (1, 0),
    "adam": (1, 0),
    "maxout": (3, 1),
    "seq2col": (2, 0),
    "reduce": (4, 0),
    "gather": (2, 0),
    "layer_norm": (3, 0),
    "affine": (2, 0),
    "encoder": (2, 0),
    "encoder_backward": (3, 0),
}
N_TYPES, MOST_REGISTERS = 4, 80


def dump(option, module):
    path = os.pathsep.join([os.environ["PATH"], f"{sysconfig.get_path('purelib')}/nvidia/cu13/bin"])
    command = ["cuobjdump", option, module]
    return subprocess.check_output(command, env=os.environ | {"PATH": path}, text=True)


def source_of(mangled):
    """None for a kernel whose name would not tell a profile where it is from."""
    length, rest = re.match(r"_Z(\d+)(.*)", mangled).groups()
    name = rest[: int(length)]
    return name.removeprefix("layerops_") if name.startswith("layerops_") else None


def faults_of(module):
    counts = {}
    for part in dump("-sass", module).split("Fatbin elf code:"):  # a source for an architecture
        architecture = re.search(r"arch = (\w+)|$", part)[1]
        for name, code in re.findall(r"Function : (\S+)(.*?)(?=Function : |\Z)", part, re.DOTALL):
            if not source_of(name):
                yield f"{name} is not named after its source"
            loads, stores = (
                bool(re.search(rf"\b{kind}G?\.E\S*\.128", code)) for kind in ("LD", "ST")
            )
            both, storing = counts.get((source_of(name), architecture), (0, 0))
            counts[source_of(name), architecture] = both + (loads and stores), storing + stores
    for architecture in {architecture for _, architecture in counts} or ["any architecture"]:
        for source, (both, more) in WIDE.items():
            found, wanted = (
                counts.get((source, architecture), (0, 0)),
                (N_TYPES * both, N_TYPES * (both + more)),
            )
            if found[0] < wanted[0] or found[1] < wanted[1]:
                yield f"{source}.cu for {architecture}: {found} kernels are wide, not {wanted}"
    for name, count in re.findall(r"Function (\S+):\s+REG:(\d+)", dump("-res-usage", module)):
        if int(count) > MOST_REGISTERS and source_of(name) in WIDE:
            yield f"{name} takes {count} registers"


if __name__ == "__main__":
    sys.exit("\n".join(faults_of(sys.argv[1])) or 0)

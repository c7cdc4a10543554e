"""Usage: allow_old_verbs.py CONDA_PREFIX STAND_INS LIBRARY_FOLDER

conda links UCX against the newest rdma-core. Beside an older one its RDMA modules would not load,
and UCX would use TCP without a word. This makes the newest functions optional.
"""

import re
import subprocess
import sys
from pathlib import Path

prefix, stand_ins, folder = map(Path, sys.argv[1:])
VERBS = "libibverbs.so.1"
FLAGS_OFFSET, WEAK = 4, 2  # Of Elf64_Vernaux.


def run(tool: str, *arguments: str | Path) -> str:
    return subprocess.check_output([prefix / "bin" / tool, *arguments], text=True)


def make_optional(module: Path, version: str, *functions: str) -> None:
    # Before 2.30, glibc takes a function with a version from no other library than the linker saw.
    for function in functions:
        run("patchelf", "--clear-symbol-version", function, module)
    needs = run("x86_64-conda-linux-gnu-readelf", "--version-info", module).split("_r'")[1]
    [start] = re.findall(r"Offset: (\w+)", needs)
    [entry] = re.findall(rf"(\w+): +Name: {re.escape(version)} ", needs)
    with module.open("r+b") as file:
        file.seek(int(start, 16) + int(entry, 16) + FLAGS_OFFSET)
        file.write(bytes([WEAK]))


ib, mlx5 = folder / "ucx/libuct_ib.so.0", folder / "ucx/libuct_ib_mlx5.so.0"
make_optional(ib, "IBVERBS_1.16", "ibv_query_port_speed")
make_optional(mlx5, "MLX5_1.25", "mlx5dv_get_data_direct_sysfs_path", "mlx5dv_reg_dmabuf_mr")

run("x86_64-conda-linux-gnu-strip", "--strip-unneeded", "-o", folder / stand_ins.name, stand_ins)
run("patchelf", "--remove-rpath", folder / stand_ins.name)
# Each addition goes first, so the machine's functions win. The other module needs this one.
run("patchelf", "--remove-needed", VERBS, "--add-needed", stand_ins.name, ib)
run("patchelf", "--add-needed", VERBS, ib)

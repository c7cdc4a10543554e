"""Hatch's hook: builds the extension and the C++ package with Bazel, and puts them in the wheel."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def run(*command: str | Path, **options: Any) -> None:
    subprocess.run(command, check=True, **options)


class BazelHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            raise ValueError("kvhaul has no editable install: run `pip install .` after a change")
        root = Path(self.root)
        # The server would outlive pip's temporary checkout.
        run(
            root / "bazelw",
            "--max_idle_secs=10",
            "build",
            "//:package",
            "//python:_native.so",
            f"--repo_env=KVHAUL_PYTHON={sys.executable}",
            cwd=root,
        )

        self.staging = tempfile.TemporaryDirectory()
        package = Path(self.staging.name, "kvhaul")
        shutil.copytree(
            root / "python/kvhaul", package, ignore=shutil.ignore_patterns("__pycache__")
        )
        (package / "_sdk").mkdir()
        archive = root / "bazel-bin/kvhaul.tar.gz"
        run("tar", "-xf", archive, "-C", package / "_sdk", "bin", "lib", "share")
        extension = shutil.copyfile(root / "bazel-bin/python/_native.so", package / "_native.so")
        patchelf = root / ".tools/build/bin/patchelf"
        run(patchelf, "--set-rpath", "$ORIGIN/_sdk/lib", extension)
        link = package / "_sdk/lib/libkvhaul.so"
        run(patchelf, "--replace-needed", link.name, link.readlink(), extension)
        link.unlink()  # A wheel would hold a second copy.
        run(
            sys.executable,
            "-B",
            "-m",
            "nanobind.stubgen",
            "-m",
            "kvhaul._native",
            "-i",
            package.parent,
            "-o",
            package / "_native.pyi",
        )

        python = f"cp{sys.version_info.major}{sys.version_info.minor}"
        build_data["tag"] = f"{python}-{python}-linux_x86_64"
        build_data["pure_python"] = False
        build_data["force_include"][str(package)] = "kvhaul"

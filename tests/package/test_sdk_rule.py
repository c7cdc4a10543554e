"""The Bazel rule that other projects load, on a stand-in whose package takes no time to build."""

import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACK = """#!/bin/sh
mkdir -p bazel-bin && tar czf bazel-bin/kvhaul.tar.gz -C engine .
"""
WORKSPACE = (ROOT / "docs/install.md").read_text().split("```starlark\n")[1].split("```")[0]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def commit(source):
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "--message=next"]):
        subprocess.run([*git, *command], check=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


def test_another_commit_gives_another_package(tmp_path):
    source, project, output = tmp_path / "source", tmp_path / "project", tmp_path / "output"
    for empty in ("WORKSPACE", "BUILD", ".bazelrc", "tools/package/BUILD"):
        write(source / empty, "")
    shutil.copy(ROOT / "tools/package/sdk.bzl", source / "tools/package")
    write(source / "bazelw", PACK)
    (source / "bazelw").chmod(0o755)
    bazel = [ROOT / "bazelw", "--batch", f"--output_base={output}", "query", "--noenable_bzlmod"]
    bazel += [
        f"--override_repository=rules_java_builtin={ROOT}/tools/bazel/stubs/rules_java",
        f"--override_repository=rules_cc={ROOT}/tools/bazel/stubs/rules_cc",
    ]
    for version in ("old", "new"):
        write(source / "engine/bin/kvhaul", version)
        workspace = WORKSPACE.replace("COMMIT", commit(source)).replace("URL", f"file://{source}")
        write(project / "WORKSPACE", workspace)
        subprocess.run([*bazel, "@kvhaul_sdk//:bin/kvhaul"], cwd=project, check=True)
        assert (output / "external/kvhaul_sdk/bin/kvhaul").read_text() == version

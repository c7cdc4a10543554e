"""Copies each package's licence texts into share/licenses of the environment that runs this.

conda leaves them in its cache, which may be cleaned before the packages are built.
"""

import json
import shutil
import sys
from pathlib import Path

for path in Path(sys.prefix).glob("conda-meta/*.json"):
    record = json.loads(path.read_bytes())
    texts = Path(record["extracted_package_dir"], "info/licenses")
    if texts.is_dir():
        shutil.copytree(
            texts, Path(sys.prefix, "share/licenses", record["name"]), dirs_exist_ok=True
        )

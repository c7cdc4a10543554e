"""Usage: forget_prefix.py CONDA_PREFIX LIBRARY...

conda writes its prefix into UCX and OpenSSL, which read settings and load modules from there. On
another machine, or once pip has deleted its checkout, anyone might make that folder.
"""

import os
import sys
from pathlib import Path

prefix = os.fsencode(sys.argv[1])
nowhere = b"/proc/none".ljust(len(prefix), b"/")  # As long, so that nothing moves.
for library in map(Path, sys.argv[2:]):
    library.write_bytes(library.read_bytes().replace(prefix, nowhere))

"""The kvhaul command."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that.
    os.execv(Path(__file__).parent / "_sdk/bin/kvhaul", ["kvhaul", *sys.argv[1:]])


if __name__ == "__main__":
    main()

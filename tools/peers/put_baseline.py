"""One UCX put per run, which stands in for a peer that cannot run."""

import os
import subprocess
import time
from pathlib import Path

from peer import PeerError
from results import Figure
from workload import Medium, Workload

NAME = "UCX put"

_PORT = 13337  # Free, since the network namespace is our own.
_TIMEOUT_S = 60
_ENVIRONMENT = {
    Medium.TCP: {"UCX_TLS": "tcp", "UCX_TCP_TX_SEG_SIZE": "1M", "UCX_TCP_RX_SEG_SIZE": "1M"},
    Medium.SHM: {"UCX_TLS": "sm"},
}


def measure(perftest: Path, medium: Medium, workload: Workload) -> Figure:
    environment = os.environ | _ENVIRONMENT[medium]
    serve = [str(perftest), "-p", str(_PORT)]
    put = [*serve, "127.0.0.1", "-t", "ucp_put_bw", "-f", "-v", "-w", "16"]
    put += ["-s", str(workload.run_bytes), "-n", str(workload.runs)]
    try:
        with subprocess.Popen(serve, env=environment, stdout=subprocess.DEVNULL) as server:
            try:
                while server.poll() is None and not _is_listening():
                    time.sleep(0.01)
                report = subprocess.check_output(
                    put, env=environment, text=True, timeout=_TIMEOUT_S
                )
            finally:
                server.kill()
    except (OSError, subprocess.SubprocessError) as error:
        raise PeerError(str(error)) from error
    puts_per_s = float(report.splitlines()[-1].rpartition(",")[2])
    return Figure(puts_per_s * workload.run_bytes / 1e9, "ucx_perftest: one buffer, unchecked")


def _is_listening() -> bool:
    """Does not connect to find out, because the server accepts only one client."""
    return f":{_PORT:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()

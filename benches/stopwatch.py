"""Measures the wall time and the peak resident memory of a command, on Linux."""

import subprocess
import sys

# A child inherits its parent's peak memory, so a bare interpreter starts each tool.
STOPWATCH = """
import os, sys, time
start = time.perf_counter()
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""


def fastest(command: list[str], runs: int) -> tuple[float, float] | None:
    """The seconds and the MiB of the fastest run, or None if one fails."""
    timed = [sys.executable, "-I", "-S", "-c", STOPWATCH, *command]
    results = [subprocess.run(timed, capture_output=True, text=True, check=False) for _ in range(runs)]
    if any(result.returncode for result in results):
        return None
    seconds, mebibytes = min(tuple(map(float, result.stdout.split())) for result in results)
    return seconds, mebibytes

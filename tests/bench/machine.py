"""What the benchmark reads from Linux, and what it gives to the processes that it starts."""

import os
import platform
import re
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]


def cpu_seconds(pid):
    """User and system time of all its threads, and of the children that it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


def resident_mib(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def bytes_under(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def description():
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = f"{len(os.sched_getaffinity(0))} cores" + (f" ({named[1]})" if named else "")
    return f"{cores} with Python {platform.python_version()}"


def bare_environment(scratch):
    """None of the user's keys, tokens or settings, so that a run can reach only the stand-ins."""
    (scratch / "user").mkdir(exist_ok=True)
    return {"PATH": os.environ["PATH"], "HOME": str(scratch / "user"), "LANG": "C.UTF-8", "PYTHONPATH": str(CHECKOUT)}

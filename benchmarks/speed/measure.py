"""Times one runner in a forked process, for each request that arrives on standard input.

It runs in skiw's environment and in ADAPT's. Libraries are imported once, before forking.
"""

import importlib
import json
import os
import pkgutil
import resource
import signal
import sys
import time
import warnings

from benchmarks.speed import cases
from benchmarks.speed.case import Case

REPEAT_FOR_SECONDS = 0.35


def all_cases() -> dict[str, Case]:
    modules = [
        importlib.import_module(f"{cases.__name__}.{module.name}")
        for module in pkgutil.iter_modules(cases.__path__)
    ]
    return {case.name: case for module in modules for case in getattr(module, "CASES", [])}


def best_time(work, at_least: float = REPEAT_FOR_SECONDS):
    """Return the best time of as many repeats as fill a short while, and the last result."""
    times = []
    while (sum(times) < at_least and len(times) < 25) or (len(times) == 1 and times[0] < 1):
        result = None  # so that two results are never held at once
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def measure(case: Case, runner_name: str, size: int) -> dict:
    runner = case.ours if runner_name == "skiw" else case.peers[runner_name]
    runner(case.data((case.sizes or [200])[0]))  # lazy imports and first calls are not timed
    data = case.data(size)
    seconds, result = best_time(lambda: runner(data))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return {"seconds": seconds, "peak_gb": peak, "quality": float(case.quality(data, result))}


def serve(libraries: list[str]) -> None:
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # what a library prints must not pass for a reply
    warnings.simplefilter("ignore")
    for library in libraries:
        importlib.import_module(library)
    known = all_cases()
    for line in sys.stdin:
        name, runner_name, size, limit = json.loads(line)
        if os.fork() == 0:
            signal.alarm(limit)
            try:
                reply = measure(known[name], runner_name, size)
            except Exception as error:
                reply = {"error": f"{type(error).__name__}: {error}"[:120]}
            print(json.dumps(reply), file=replies)
            os._exit(0)
        if status := os.wait()[1]:
            timed_out = os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGALRM
            print(json.dumps({"error": f"over {limit} s" if timed_out else "killed"}), file=replies)


if __name__ == "__main__":
    serve(sys.argv[1:])

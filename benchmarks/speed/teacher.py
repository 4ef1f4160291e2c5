"""The exact fidelity teacher on a GPU beside the same machine's CPU.

Run as ``python -m benchmarks.speed.teacher``. The times include every transfer.
"""

import argparse
from time import perf_counter

import numpy as np

from benchmarks.report import print_table
from benchmarks.speed.cases.weak_labels import teacher, teacher_rows

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--true", type=int, default=10_000)
    parser.add_argument("--weak", type=int, default=1_000_000)
    parser.add_argument("--dtype", default="float32", help="float32 is what the estimators use")
    options = parser.parse_args()

    dtype = np.dtype(options.dtype).type
    teacher(teacher_rows(20_000, dtype), "cuda")  # compiles the kernels
    data = teacher_rows(options.true + options.weak, dtype, options.true)
    seconds, results = {}, {}
    for device in ("cuda", "cpu"):
        start = perf_counter()
        results[device] = np.array(teacher(data, device))
        seconds[f"{device} seconds"] = perf_counter() - start
    gaps = np.abs(results["cuda"] - results["cpu"]).max(axis=1)
    row = {
        **seconds,
        "times as fast (goal 20)": seconds["cpu seconds"] / seconds["cuda seconds"],
        "largest gap in mean and variance": f"{gaps[0]:.1e}, {gaps[1]:.1e}",
    }
    print_table(f"{options.true:,} true and {options.weak:,} weak rows, {options.dtype}", [row])

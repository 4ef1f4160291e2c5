"""The networks that adapt to an unlabelled target, between USPS and MNIST as 16 x 16 images.

Every method has its defaults and is scored after its last epoch. The whole table takes about 45
minutes of one core; name some methods to run those alone.
"""

import argparse
import time
from itertools import product

import numpy as np
from joblib import Parallel, delayed

import skiw
from benchmarks import tasks
from benchmarks.report import Figure, print_figures, print_table

#: The estimator, its parameters, and the goals to MNIST and to USPS.
METHODS = {
    "none": ("DANNClassifier", {"strength": 0}, (None, None)),
    "DANN": ("DANNClassifier", {}, (75, 82)),
    "ADDA": ("ADDAClassifier", {}, (80, 85)),
    "CORAL": ("DeepCORALClassifier", {}, (None, None)),
    "MMD": ("DeepMMDClassifier", {}, (None, None)),
    "CoGAN": ("CoGANClassifier", {}, (80, 85)),
    "CDD": ("CDDClassifier", {}, (80, 85)),
    "E-CDD": ("CDDClassifier", {"autoencode": True}, (80, 85)),
    "SBADA": ("SBADAGANClassifier", {}, (80, 85)),
}


def measure(method: str, task: tasks.Task, seed: int, device: str) -> dict[str, object]:
    name, params, _ = METHODS[method]
    source, target = (X.reshape(-1, 1, 16, 16) for X in (task.X_source, task.X_target))
    X, y, domain = skiw.stack(source, task.y_source, target)
    model = getattr(skiw, name)(device=device, random_state=seed, **params)
    started, cpu_started = time.perf_counter(), time.process_time()
    model.fit(X, y, sample_domain=domain)
    times = {"seconds": time.perf_counter() - started, "CPU s": time.process_time() - cpu_started}
    accuracy = 100 * model.score(target, task.y_target)
    return {"method": method, "task": task.name, "seed": seed, "accuracy": accuracy, **times}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, default=1, help="fits to run at once")
    options = parser.parse_args()

    both_ways = list(tasks.digits())
    fits = product(options.methods, both_ways, options.seeds)
    rows = []
    for row in Parallel(options.jobs, return_as="generator_unordered")(
        delayed(measure)(*fit, options.device) for fit in fits
    ):
        print(*(f"{v:.1f}" if isinstance(v, float) else v for v in row.values()), flush=True)
        rows.append(row)
    rows.sort(key=lambda row: (row["method"], row["task"], row["seed"]))
    print_table("Each fit", rows, digits=1)

    def mean(method: str, task: tasks.Task) -> float | None:
        found = [r["accuracy"] for r in rows if (r["method"], r["task"]) == (method, task.name)]
        return float(np.mean(found)) if found else None

    figures = [
        Figure(f"{method}, {task.name}", mean(method, task), mean("none", task), goal)
        for method in options.methods
        for task, goal in zip(both_ways, METHODS[method][2], strict=True)
    ]
    print_figures("Mean target accuracy, beside no adaptation", figures, digits=1)


if __name__ == "__main__":
    main()

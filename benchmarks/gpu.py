"""Run the tests marked ``gpu``, then time the GPU beside the same machine's CPU.

    python -m benchmarks.gpu

Times include validation and every transfer. The GPU is warm: its kernels are already compiled.
"""

import argparse
import subprocess
import sys
import warnings
from functools import partial

import numpy as np

import skiw
from benchmarks.report import print_table
from benchmarks.speed.case import shifted_rows
from benchmarks.speed.cases.weak_labels import teacher, teacher_rows
from benchmarks.speed.measure import best_time

PARTS = ("tests", "large", "switch")


def stacked(n_rows, n_features):
    data = shifted_rows(n_rows, n_features, np.float32)
    return skiw.stack(data.X_source, data.y_source, data.X_target)


def tca(n_rows, n_features, **params):
    X, _, domain = stacked(n_rows, n_features)
    model = partial(skiw.TCATransformer, 30, kernel="rbf", **params)
    return lambda device: model(device=device).fit_transform(X, sample_domain=domain)


def coral(n_rows, n_features):
    X, _, domain = stacked(n_rows, n_features)
    model = skiw.CORALTransformer
    return lambda device: model(device=device).fit_transform(X, sample_domain=domain)


def kmm(n_rows, n_features, **params):
    X, _, domain = stacked(n_rows, n_features)
    model = partial(skiw.KMMWeighter, random_state=0, **params)
    return lambda device: model(device=device).fit(X, sample_domain=domain).sample_weight_


def mmd(n_rows, n_features):
    data = shifted_rows(n_rows, n_features, np.float32)
    return lambda device: skiw.metrics.mmd(data.X_source, data.X_target, device=device)


def fidelity_teacher(n_true, n_weak):
    return partial(teacher, teacher_rows(n_true + n_weak, np.float32, n_true))


LARGE = {
    "exact RBF TCA, 50,000 x 800": partial(tca, 50_000, 800, n_landmarks=None),
    "KMM, 50,000 + 50,000 x 100": partial(kmm, 100_000, 100),
    "exact KMM, 50,000 + 50,000 x 100": partial(kmm, 100_000, 100, n_landmarks=None),
    "teacher, 10,000 true and 100,000 weak": partial(fidelity_teacher, 10_000, 100_000),
    "teacher, 10,000 true and 1,000,000 weak": partial(fidelity_teacher, 10_000, 1_000_000),
    "MMD, 50,000 + 50,000 x 100": partial(mmd, 100_000, 100),
}
SWITCH = {
    f"{method.__name__}, {n_rows:,} x {n_features}": partial(method, n_rows, n_features)
    for method, n_features, sizes in (
        (tca, 100, (500, 1000, 2000, 4000)),
        (kmm, 100, (2000, 8000, 32_000)),
        (mmd, 100, (1000, 4000, 16_000)),
        (coral, 500, (2000, 8000, 32_000)),
    )
    for n_rows in sizes
}


def compare_devices(name, make_work):
    work = make_work()
    work("cuda")
    (on_gpu, gpu_result), (on_cpu, cpu_result) = (
        best_time(partial(work, device), at_least=0.3) for device in ("cuda", "cpu")
    )
    difference = np.linalg.norm(np.subtract(gpu_result, cpu_result)) / np.linalg.norm(cpu_result)
    row = {
        "Work, float32": name,
        "GPU, s": on_gpu,
        "CPU, s": on_cpu,
        "Times as fast": f"{on_cpu / on_gpu:.1f}",
        "Difference": f"{difference:.0e} of the norm",
    }
    print(*row.values(), file=sys.stderr, flush=True)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--only", default="", help="a part of the names to time")
    options = parser.parse_args()
    if "tests" in options.parts:
        subprocess.run([sys.executable, "-m", "pytest", "-m", "gpu"], check=True)
    warnings.simplefilter("ignore", skiw.exceptions.SkiwWarning)
    for part, title, works in (
        ("large", "Large problems", LARGE),
        ("switch", "Where the GPU starts to gain", SWITCH),
    ):
        if part in options.parts:
            rows = [compare_devices(*item) for item in works.items() if options.only in item[0]]
            print_table(title, rows, digits=3)


if __name__ == "__main__":
    main()

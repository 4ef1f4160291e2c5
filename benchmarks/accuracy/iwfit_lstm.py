"""IW-Fit with TextLSTM, Amazon to Yelp: five weightings, three freezings and three baselines."""

import argparse
import warnings

import numpy as np
from joblib import Parallel, delayed

from benchmarks import tasks
from benchmarks.few_labels import draw_labels, pooled
from benchmarks.report import print_table
from skiw import IWFitClassifier, stack
from skiw.exceptions import NoAdaptationWarning
from skiw.nn import TextLSTM, TokenIdEncoder

WEIGHTINGS = ("uniform", "loss", "variance", "hard", "soft")
FREEZINGS = (None, "embedding", "encoder")
BASELINES = ("target only", "source only", "pooled")


def accuracy(task, setting, seed, options):
    warnings.simplefilter("ignore", NoAdaptationWarning)
    known, test = draw_labels(task, options.labels, seed)
    source = task.X_source, task.y_source
    model = IWFitClassifier(
        TextLSTM(),
        max_epochs=options.epochs,
        pretrain_epochs=options.epochs,
        device=options.device,
        random_state=seed,
    )
    if setting in BASELINES:
        rows = dict(zip(BASELINES, (known, source, pooled(source, known)), strict=True))
        model.fit(*rows[setting])
    else:
        X, y, domain = stack(*source, *known)
        model.set_params(weighting=setting[0], freeze=setting[1]).fit(X, y, sample_domain=domain)
    return 100 * model.score(*test)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--labels", type=int, default=500, help="labelled target rows")
    parser.add_argument("--epochs", type=int, help="of each stage; by default 'auto'")
    parser.add_argument("--length", type=int, default=128, help="tokens kept of each review")
    options = parser.parse_args()
    options.epochs = options.epochs or "auto"

    task = tasks.vectorized(next(tasks.review_stars()), TokenIdEncoder(max_length=options.length))
    settings = [*BASELINES, *((w, f) for f in FREEZINGS for w in WEIGHTINGS)]
    scores = Parallel(options.jobs)(
        delayed(accuracy)(task, setting, seed, options)
        for setting in settings
        for seed in range(options.seeds)
    )
    cells = {
        setting: f"{row.mean():.1f} ± {row.std(ddof=1) / len(row) ** 0.5:.1f}"
        for setting, row in zip(settings, np.reshape(scores, (len(settings), -1)), strict=True)
    }
    print_table(
        f"Accuracy on Yelp and its standard error over {options.seeds} seeds",
        [{"freeze": str(f), **{w: cells[w, f] for w in WEIGHTINGS}} for f in FREEZINGS],
    )
    print_table("The same network without fine-tuning", [{b: cells[b] for b in BASELINES}])


if __name__ == "__main__":
    main()

"""AutoTransfer's cost on real reviews, from raw text: ``python -m benchmarks.speed.amazon``."""

from sklearn.linear_model import LogisticRegression

import skiw
from benchmarks import tasks
from benchmarks.report import Figure, print_figures
from benchmarks.speed.measure import best_time


def fit_seconds(last_step, task):
    model = skiw.make_pipeline(tasks.words(), last_step)
    return best_time(lambda: model.fit(task.X_source, task.y_source, X_target=task.X_target), 2)[0]


if __name__ == "__main__":
    task, learner = next(tasks.amazon_text()), LogisticRegression(C=0.1)
    plain = fit_seconds(learner, task)
    auto = fit_seconds(skiw.AutoTransferClassifier(learner, random_state=0), task)
    figures = [
        Figure("seconds", auto, plain),
        Figure("times the source-only fit", auto / plain, goal=30, lower_is_better=True),
    ]
    print_figures(f"AutoTransferClassifier, {task.name}", figures)

"""PUIW and PUIS beside naive Bayes trained on the whole source."""

from itertools import chain

import numpy as np
from sklearn.naive_bayes import MultinomialNB

import skiw
from benchmarks import tasks
from benchmarks.report import Figure, print_figures, print_table


def accuracies(task: tasks.Task) -> dict[str, object]:
    X, y, domain = skiw.stack(task.X_source, task.y_source, task.X_target)
    models = {"naive Bayes": MultinomialNB().fit(task.X_source, task.y_source)}
    for name, model in (("PUIW", skiw.PUIWClassifier), ("PUIS", skiw.PUISClassifier)):
        models[name] = model(random_state=0).fit(X, y, sample_domain=domain)
    scores = {name: 100 * m.score(task.X_target, task.y_target) for name, m in models.items()}
    return {"task": task.name, **scores}


def mixed_sources():
    """Each Amazon domain as the target of the other three, pooled."""
    domains = {task.name.split()[0]: (task.X_source, task.y_source) for task in tasks.amazon_text()}
    for name, target in domains.items():
        texts, labels = zip(*(domains[other] for other in domains if other != name), strict=True)
        pooled = list(chain(*texts)), np.concatenate(labels)
        yield tasks.vectorized(tasks.Task(f"the rest > {name}", *pooled, *target))


def report(title: str, family) -> dict:
    rows = [accuracies(task) for task in family]
    means = {name: np.mean([row[name] for row in rows]) for name in rows[0] if name != "task"}
    print_table(title, [*rows, {"task": "mean", **means}])
    return means


if __name__ == "__main__":
    amazon = report("Amazon pairs", tasks.amazon_words())
    report("Amazon, three domains pooled", mixed_sources())
    report("Newsgroups", tasks.newsgroups())
    report("Reuters", tasks.reuters())
    print_figures("Goal", [Figure("PUIW, Amazon", amazon["PUIW"], amazon["naive Bayes"], 75.8)])

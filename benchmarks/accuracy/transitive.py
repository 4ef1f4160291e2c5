"""Transfer through an intermediate domain: the generated bridge, newsgroups and reviews."""

import warnings
from itertools import combinations

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression

import skiw
from benchmarks.report import Figure, print_figures, print_table
from skiw import datasets


def accuracies(source, candidates, target, seed=0):
    """Each domain is a pair of rows and labels. Only the source's labels are fitted on."""
    domains = {"source": source, **candidates, "target": target}
    X = sparse.vstack([sparse.csr_array(rows) for rows, _ in domains.values()], format="csr")
    domain = np.repeat(list(domains), [len(labels) for _, labels in domains.values()])
    y = np.full(len(domain), np.nan)
    y[domain == "source"] = source[1]

    weighted = TfidfTransformer().fit_transform(X)
    plain = LogisticRegression(C=10).fit(weighted[domain == "source"], source[1])
    ends = np.isin(domain, ["source", "target"])
    with warnings.catch_warnings(action="ignore", category=skiw.exceptions.NoAdaptationWarning):
        direct = skiw.TransitiveClassifier(random_state=seed).fit(X[ends], y[ends])
    selector = skiw.IntermediateDomainSelector(random_state=seed).fit(X, y, sample_domain=domain)
    return {
        "source only": 100 * plain.score(weighted[domain == "target"], target[1]),
        "no intermediate": 100 * direct.score(*target),
        "transitive": 100 * selector.score(*target),
        "through": selector.best_domain_,
    }


def bridge(seed):
    task = datasets.make_bridge(random_state=seed)
    source, middle, target = zip(np.split(task.X, 3), np.split(task.y, 3), strict=True)
    return accuracies(source, {"bridge": middle}, (target[0], task.y_target), seed)


def newsgroups():
    names = ("comp", "rec", "sci", "talk")
    categories = {name: datasets.fetch_newsgroups(name) for name in names}
    for pair in combinations(names, 2):
        subgroups = []
        for number in range(4):
            parts = [categories[name].data[categories[name].target == number] for name in pair]
            labels = np.repeat([0, 1], [part.shape[0] for part in parts])
            subgroups.append((sparse.vstack(parts, format="csr"), labels))
        source, second, third, target = subgroups
        candidates = {"subgroups 2": second, "subgroups 3": third}
        yield {"task": " vs ".join(pair)} | accuracies(source, candidates, target)


def reviews():
    names = ("books", "dvd", "electronics", "kitchen")
    bunches = {name: datasets.fetch_amazon_sentiment(name) for name in names}
    words = CountVectorizer(binary=True, min_df=2)
    words.fit([text for bunch in bunches.values() for text in bunch.data])
    domains = {name: (words.transform(bunch.data), bunch.target) for name, bunch in bunches.items()}
    for source, target in zip(names, names[::-1], strict=True):
        others = {name: domains[name] for name in names if name not in (source, target)}
        yield {"task": f"{source} > {target}"} | accuracies(
            domains[source], others, domains[target]
        )


def main():
    draws = [{"seed": seed} | bridge(seed) for seed in range(10)]
    print_table("The generated bridge, accuracy in %", draws)
    ours, plain = (np.mean([row[key] for row in draws]) for key in ("transitive", "source only"))
    print_figures("Goal", [Figure("bridge, mean of 10 draws", ours, plain, 95.0)])
    print_table("Real text, accuracy in %", [*newsgroups(), *reviews()])


if __name__ == "__main__":
    main()

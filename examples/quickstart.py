"""The five core estimators, each beside its baseline. Nothing is downloaded."""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import root_mean_squared_error
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier

import skiw
from skiw.datasets import make_fidelity_toy, make_reviews


def report(method, score, baseline, baseline_score):
    print(f"  {method:<26} {score:.3f}   {baseline:<32} {baseline_score:.3f}", flush=True)


print("Generated reviews, books to kitchen, no target labels (accuracy)")
books, book_labels, kitchen, kitchen_labels = make_reviews(random_state=0)


def on_reviews(*steps):
    model = skiw.make_pipeline(CountVectorizer(binary=True), *steps)
    return model.fit(books, book_labels, X_target=kitchen).score(kitchen, kitchen_labels)


puiw = on_reviews(skiw.PUIWClassifier(random_state=0))
report("PUIWClassifier", puiw, "naive Bayes", on_reviews(MultinomialNB()))
sfa = on_reviews(skiw.SFATransformer(), LogisticRegression(C=0.1))
report("SFATransformer", sfa, "logistic regression", on_reviews(LogisticRegression(C=0.1)))

print("Real handwritten digits; we add a fixed glare to the target's scans (accuracy)")
X, y = load_digits(return_X_y=True)
glare = np.random.default_rng(0).uniform(0, 24, size=64)
source, y_source, target, y_target = X[::2], y[::2], X[1::2] + glare, y[1::2]


def on_digits(*steps):
    model = skiw.make_pipeline(*steps, KNeighborsClassifier(1))
    return model.fit(source, y_source, X_target=target).score(target, y_target)


report("TCATransformer", on_digits(skiw.TCATransformer()), "nearest neighbour", on_digits())

few, rest = slice(30), slice(30, None)
iwfit = skiw.make_pipeline(skiw.IWFitClassifier(random_state=0))
iwfit.fit(target[few], y_target[few], X_source=source, y_source=y_source)
alone = LogisticRegression(max_iter=1000).fit(target[few], y_target[few])
scores = [model.score(target[rest], y_target[rest]) for model in (iwfit, alone)]
report("IWFitClassifier", scores[0], "the 30 target labels alone", scores[1])

print("Generated sine curve, 100 weak labels and 10 true ones (RMSE, lower is better)")
toy = make_fidelity_toy(random_state=0)
fidelity = skiw.make_pipeline(skiw.FidelityWeightedRegressor(random_state=0))
fidelity.fit(toy.X_true, toy.y_true, X_source=toy.X_weak, y_source=toy.y_weak)
errors = [
    root_mean_squared_error(toy.y_test, predict(toy.X_test))
    for predict in (fidelity.predict, toy.weak_annotator)
]
report("FidelityWeightedRegressor", errors[0], "the weak annotator", errors[1])

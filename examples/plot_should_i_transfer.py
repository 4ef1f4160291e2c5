"""
Should I transfer?
==================

:func:`skiw.compare` runs the baselines and the methods that suit the data on the same folds, and
gives a verdict. The data is scikit-learn's handwritten digits. We make the target by adding a fixed
glare to half of them, and give it 60 labels.
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.svm import SVC

import skiw

X, y = load_digits(return_X_y=True)
glare = np.random.default_rng(0).uniform(0, 24, size=64)
source, y_source, target, y_target = X[::2], y[::2], X[1::2] + glare, y[1::2]
few_labels = np.where(np.arange(len(target)) < 60, y_target, np.nan)


def compare(source_labels):
    options = {"y_target": few_labels, "verbose": False, "random_state": 0}
    return skiw.compare(SVC(), source, source_labels, X_target=target, **options)


comparison = compare(y_source)
comparison

# %%
_ = comparison.plot()

# %%
# Now the source's labels are off by one. The alignment methods fall to chance, and nothing but
# target labels could reveal that.
print(compare((y_source + 1) % 10))

"""
Should I transfer?
==================

:func:`skiw.compare` runs the baselines and the methods that suit the data on the same folds, and
gives a verdict. The reviews here are generated.
"""

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import skiw
from skiw.datasets import make_reviews

books, book_labels, kitchen, kitchen_labels = make_reviews(500, random_state=0)
model = make_pipeline(CountVectorizer(binary=True), LogisticRegression())
few_labels = np.where(np.arange(len(kitchen)) < 60, kitchen_labels, np.nan)

comparison = skiw.compare(
    model, books, book_labels, X_target=kitchen, y_target=few_labels, random_state=0
)
comparison  # noqa: B018

# %%
_ = comparison.plot()

# %%
# Now the source's labels mean the opposite. Nothing but target labels could reveal that.
flipped = skiw.compare(
    model, books, 1 - book_labels, X_target=kitchen, y_target=few_labels, random_state=0
)
print(flipped.verdict, flipped.reason, sep="\n")

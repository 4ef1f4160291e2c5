"""
Review sentiment across products
================================

A model of book reviews has never seen "sturdy" or "leaks". Spectral feature alignment ties such
words to book words that keep the same company. The reviews here are generated; for real ones, use
:func:`skiw.datasets.fetch_amazon_sentiment`.
"""

from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

import skiw
from skiw.datasets import make_reviews
from skiw.plotting import FeatureShiftDisplay

books, book_labels, kitchen, kitchen_labels = make_reviews(random_state=0)
print(books[0], kitchen[0], sep="\n")

# %%
# Which words differ most between the two domains?
_ = FeatureShiftDisplay.from_data(books, kitchen)

# %%
# The kitchen labels are used for scoring only.
for name, middle in [("source only", "passthrough"), ("SFA", skiw.SFATransformer())]:
    model = skiw.make_pipeline(CountVectorizer(binary=True), middle, LogisticRegression(C=0.1))
    model.fit(books, book_labels, X_target=kitchen)
    print(f"{name}: {model.score(kitchen, kitchen_labels):.3f}")

"""
A data frame with categories, NaN and string labels
===================================================

Generated customers: the labelled ones are mostly young, and those that matter are older. A weighter
between a ``ColumnTransformer`` and gradient boosting turns the model's attention to them. Weights
matter when a model cannot fit everyone at once, so the boosting here uses stumps.
"""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder

import skiw
from skiw.plotting import WeightDisplay

rng = np.random.default_rng(0)


def customers(n_rows, mean_age):
    age, spend = rng.normal(mean_age, 11, n_rows), rng.normal(60, 15, n_rows)
    plan = rng.choice(["basic", "family", "plus"], n_rows)
    # Spending keeps the young, and drives the old away.
    risk = (spend - 60) * (age - 44) / 60 + (plan == "basic") + rng.normal(size=n_rows)
    frame = pd.DataFrame({"age": age, "spend": spend, "plan": pd.Categorical(plan)})
    frame.loc[rng.random(n_rows) < 0.1, "spend"] = np.nan
    return frame, np.where(risk > 0.3, "leaves", "stays")


source, y_source = customers(4000, mean_age=38)
target, y_target = customers(2000, mean_age=52)
source.head()

# %%
for name, middle in [
    ("source only", "passthrough"),
    ("weighted", skiw.ClassifierWeighter(random_state=0)),
]:
    model = skiw.make_pipeline(
        make_column_transformer((SimpleImputer(), ["age", "spend"]), (OneHotEncoder(), ["plan"])),
        middle,
        HistGradientBoostingClassifier(max_depth=1, random_state=0),
    )
    model.fit(source, y_source, X_target=target)
    print(f"{name}: {model.score(target, y_target):.3f}")

# %%
# Weighting has a price: the rows count as fewer.
_ = WeightDisplay.from_estimator(model)

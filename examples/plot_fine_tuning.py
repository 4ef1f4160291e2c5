"""
Fine-tuning on few labels
=========================

Scikit-learn's handwritten digits. We make the target by moving half of the images one pixel to the
right, and give it 40 labels. IW-Fit trains on the source, then on those 40 rows.
"""

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import skiw
from skiw.plotting import AlignmentDisplay, TrainingCurveDisplay

digits = load_digits()
source, y_source = digits.data[::2], digits.target[::2]
target, y_target = np.roll(digits.images[1::2], 1, axis=2).reshape(-1, 64), digits.target[1::2]
few, rest = slice(40), slice(40, None)

both = {"X_source": source, "y_source": y_source}
linear = LogisticRegression(max_iter=2000)
for name, step, (X, y), other in [
    ("source only", linear, (source, y_source), {}),
    ("target only", linear, (target[few], y_target[few]), {}),
    ("pooled", linear, (target[few], y_target[few]), both),
    ("IW-Fit", skiw.IWFitClassifier(random_state=0), (target[few], y_target[few]), both),
]:
    model = skiw.make_pipeline(step).fit(X, y, **other)
    print(f"{name}: {model.score(target[rest], y_target[rest]):.3f}")

# %%
# The loss jumps where the network first meets the target.
_ = TrainingCurveDisplay.from_estimator(model)

# %%
# The pixels, and the features that the network learned.
_ = AlignmentDisplay.from_estimator(model, source, target)

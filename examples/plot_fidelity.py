"""
Weak labels, and how far the teacher trusts itself
==================================================

A generated toy: the truth is a sine curve, a weak annotator labels 100 points badly, and 10 points
have true labels. The teacher relabels the weak points, and is surest near the true ones.
"""

import matplotlib.pyplot as plt

import skiw
from skiw.datasets import make_fidelity_toy
from skiw.plotting import FidelityDisplay

toy = make_fidelity_toy(random_state=0)
X, y, domain = skiw.stack(toy.X_weak, toy.y_weak, toy.X_true, toy.y_true)
model = skiw.FidelityWeightedRegressor(random_state=0).fit(X, y, sample_domain=domain)

_, ax = plt.subplots(layout="constrained")
ax.plot(toy.X_test, toy.y_test, color="black", linewidth=1, label="truth")
ax.plot(toy.X_weak, toy.y_weak, ".", color="0.6", label="weak labels")
ax.plot(toy.X_true, toy.y_true, "o", color="black", label="true labels")
ax.plot(toy.X_test, model.predict(toy.X_test), label="student")
_ = ax.legend()

# %%
# A row's fidelity is its weight in the student's last stage of training.
display = FidelityDisplay.from_estimator(model, toy.X_test)
_ = display.ax_.plot(toy.X_true, toy.y_true, "o", color="black")

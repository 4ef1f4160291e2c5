"""
Digits in two styles: sampling and translating
==============================================

The source is scikit-learn's 8 x 8 digits. The target is other digits of the same set under a made
shift: faded, smeared sideways and on paper that darkens to the right. No target label is used in
fitting. The fits are cut short to keep the example quick.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import uniform_filter1d
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import skiw

digits = load_digits()
X_source, X_target, y_source, y_target = train_test_split(
    digits.images[:, None] / 16, digits.target, test_size=0.5, random_state=0
)
X_target = 0.5 * uniform_filter1d(X_target, 2, axis=3) + np.linspace(0, 0.5, 8)
X, y, domain = skiw.stack(X_source, y_source, X_target)


def fit(model):
    model.set_params(random_state=0).fit(X, y, sample_domain=domain)
    print(f"target accuracy: {model.score(X_target, y_target):.2f}")
    return model


def show(title, rows):
    figure, axes = plt.subplots(len(rows), 10, figsize=(8, 0.3 + 0.8 * len(rows)))
    figure.set_layout_engine("constrained")
    figure.suptitle(title)
    for row, (name, images) in zip(axes, rows.items(), strict=True):
        row[0].set_ylabel(name, rotation=0, ha="right", va="center")
        for ax, image in zip(row, images, strict=True):
            ax.imshow(image[0], cmap="gray_r", vmin=0, vmax=1)
            ax.set(xticks=[], yticks=[])


# %%
# A network without adaptation.
_ = fit(skiw.DANNClassifier(strength=0, max_epochs=10))

# %%
# CDD draws a chosen class in either domain. One seed gives corresponding pictures.
cdd = fit(skiw.CDDClassifier(max_epochs=35))
show(
    "CDDClassifier.sample",
    {name: cdd.sample(range(10), sample_domain=name, random_state=0) for name in np.unique(domain)},
)

# %%
# SBADA-GAN restyles real rows, in both directions.
sbada = fit(skiw.SBADAGANClassifier(max_epochs=25))
show(
    "SBADAGANClassifier.translate",
    {
        "source": X_source[:10],
        "as target": sbada.translate(X_source[:10], sample_domain="source"),
        "target": X_target[:10],
        "as source": sbada.translate(X_target[:10]),
    },
)

"""Generated product reviews from two domains."""

import numpy as np

from skiw.core.random import make_rng
from skiw.core.types import Seed

# Each pair is the negative words, then the positive ones.
_SHARED = (
    "awful bad disappointing horrible mediocre poor regret terrible waste worst",
    "amazing best excellent fantastic good great love perfect recommend wonderful",
)
_BOOKS = (
    "boring clumsy confusing contrived dull preachy rambling shallow stilted tedious trite wordy",
    "eloquent gripping haunting insightful lyrical moving poignant profound riveting vivid wise "
    "witty",
)
_KITCHEN = (
    "blunt broke chipped cracked dented faulty flimsy jammed leaky noisy rusty wobbly",
    "compact durable efficient handy nonstick precise reliable roomy sharp sleek solid sturdy",
)
# Faults in a book that are virtues in a kitchen, and the other way round.
_FLIPPED = ("flat light predictable simple", "complex dense heavy surprising")
_BOOK_TOPICS = "author chapter character dialogue ending essay hero novel page plot prose story"
_KITCHEN_TOPICS = "blade blender bowl handle kettle knife lid mixer oven pan skillet toaster"
_FILLER = "also and bought but for had it just quite really that the this very was with"


def _write_review(label: int, about_kitchen: bool, rng: np.random.Generator) -> str:
    def draw(words: str, mean_count: float) -> list[str]:
        return list(rng.choice(words.split(), rng.poisson(mean_count)))

    own_words = _KITCHEN if about_kitchen else _BOOKS
    words = draw(_FILLER, 6) + draw(_KITCHEN_TOPICS if about_kitchen else _BOOK_TOPICS, 4)
    for opinion, strength in ((label, 1.0), (1 - label, 0.15)):  # no review is all of one mind
        words += draw(_SHARED[opinion], 1.5 * strength)
        words += draw(own_words[opinion], 3.0 * strength)
        words += draw(_FLIPPED[opinion ^ about_kitchen], 0.5 * strength)
    return " ".join(rng.permutation(words))


def make_reviews(
    n_samples: int = 1000, *, overlap: float = 0.03, random_state: Seed = None
) -> tuple[list[str], np.ndarray, list[str], np.ndarray]:
    """Generate bags of words that imitate reviews of books (source) and kitchenware (target).

    Some sentiment words serve both domains ("great"), most serve one ("gripping", "sturdy"), and a
    few change sides ("predictable"). Feature alignment can use the first kind to match the second.
    Row weighting can find the few source reviews that are about kitchenware.

    Parameters
    ----------
    n_samples : int, default=1000
        Reviews in each domain.
    overlap : float, default=0.03
        The probability that a source review is about kitchenware.
    random_state : int, RandomState instance or None, default=None
        Seed of the draw.

    Returns
    -------
    X_source : list of str
        The source reviews.
    y_source : ndarray
        Their labels, 1 for positive and 0 for negative.
    X_target : list of str
        The target reviews.
    y_target : ndarray
        Their labels.
    """
    rng = make_rng(random_state)
    y_source, y_target = rng.integers(2, size=(2, n_samples))
    X_source = [_write_review(label, rng.random() < overlap, rng) for label in y_source]
    X_target = [_write_review(label, True, rng) for label in y_target]
    return X_source, y_source, X_target, y_target

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from skiw import datasets


@pytest.fixture
def fetch(real_data):
    def fetch(name, *arguments, **options):
        fetcher = getattr(datasets, f"fetch_{name}")
        return fetcher(*arguments, **options, data_home=real_data, download_if_missing=False)

    return fetch


@pytest.mark.parametrize(
    ("arguments", "shape", "labels"),
    [
        (["amazon_sentiment", "books"], (1956,), (0, 1)),
        (["review_stars", "yelp"], (2000,), (0, 4)),
        (["youtube_spam", "valid"], (120,), (0, 1)),
        (["semeval_tweets", "val"], (2000,), (0, 2)),
        (["glue", "mrpc", "dev"], (408, 2), (0, 1)),
        (["glue", "rte"], (2490, 2), (0, 1)),
        (["ag_news"], (7600,), (0, 3)),
        (["office_caltech", "caltech"], (1123, 800), (0, 9)),
        (["usps_mnist", "usps"], (1800, 256), (0, 9)),
        (["newsgroups", "comp"], (3870, 25804), (0, 3)),
        (["wine_quality", "red"], (1359, 11), (3, 8)),
        (["airfoil"], (1503, 5), (103.38, 140.987)),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_shapes_and_labels(fetch, arguments, shape, labels):
    bunch = fetch(*arguments)
    data = np.array(bunch.data, dtype=object) if isinstance(bunch.data, list) else bunch.data
    assert data.shape == shape
    assert bunch.target.shape == shape[:1]
    assert (bunch.target.min(), bunch.target.max()) == labels


def test_reviews_are_bodies_without_repeats(fetch):
    books = fetch("amazon_sentiment", "books")
    assert len(set(books.data)) == len(books.data)
    assert books.data[0].startswith("THis book was horrible")
    assert books.target_names[books.target[0]] == "negative"


def test_deep_office_features(fetch):
    for features, width in (("decaf6", 4096), ("googlenet", 1024)):
        bunch = fetch("office_caltech", "dslr", features=features)
        assert bunch.data.shape == (157, width)
        assert set(bunch.target) == set(range(10))


def test_digits_are_upright(fetch):
    for domain in ("usps", "mnist"):
        digits = fetch("usps_mnist", domain)
        one = digits.images[digits.target == 1, 0].mean(axis=0)
        assert one[:, 7:9].sum() > 2 * one[7:9, :].sum()


def test_reuters(fetch):
    task = fetch("reuters", "org_vs_place")
    assert task.X_source.shape[0] == len(task.y_source) == 1016
    assert task.X_target.shape[0] == len(task.y_target) == 1043
    assert set(task.y_source) == set(task.y_target) == {0, 1}


def test_vader(fetch):
    vader = fetch("vader", "amazon")
    assert len(vader.data) == len(vader.target) == 3708
    assert len(vader.lexicon) == 7506
    assert vader.lexicon["great"] > 0 > vader.lexicon["awful"]


def test_cranfield_judgements_belong_to_their_queries(fetch):
    collection = fetch("cranfield")
    assert collection.relevance.shape == (len(collection.queries), 1400) == (225, 1400)
    words = TfidfVectorizer().fit(collection.documents)
    similarity = words.transform(collection.queries) @ words.transform(collection.documents).T
    relevant = collection.relevance == 1
    assert similarity.toarray()[relevant].mean() > 2 * similarity.toarray()[~relevant].mean()

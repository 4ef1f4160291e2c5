import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import skiw
from skiw.nn import TextCNN, TextLSTM, TokenIdEncoder

SMALL = [
    pytest.param(lambda: TextLSTM(20, 8, 8, 8), id="TextLSTM"),
    pytest.param(lambda: TextCNN(20, 8, n_filters=8, n_features=8), id="TextCNN"),
]


def test_ids_run_from_the_commonest_word_after_padding_and_unknown():
    encoder = TokenIdEncoder(n_tokens=4, max_length=3, min_df=1).fit(["b A a", "a b c!"])
    assert encoder.vocabulary_ == {"a": 2, "b": 3}
    ids = encoder.transform(pd.Series(["c b a a", "", "A"]))
    assert_array_equal(ids, [[1, 3, 2], [0, 0, 0], [2, 0, 0]])
    assert len(encoder.get_feature_names_out()) == 3


@pytest.mark.parametrize("X", ["one text", ["a a", None], np.ones((2, 2)), []])
def test_refuses_what_is_not_texts(X):
    with pytest.raises(ValueError, match="sequence of strings"):
        TokenIdEncoder().fit(X)


@pytest.mark.parametrize("make", SMALL)
def test_a_text_is_encoded_alike_alone_and_beside_a_longer_one(make):
    encoder = make().eval()
    ids = torch.tensor([[4, 5, 0, 0, 0, 0], [3, 9, 8, 7, 6, 0], [0, 0, 0, 0, 0, 0]])
    with torch.no_grad():
        assert_allclose(encoder(ids), torch.cat([encoder(row[None]) for row in ids]), atol=1e-6)
        assert_allclose(encoder(ids[:1, :2]), encoder(ids[:1]), atol=1e-6)


@pytest.mark.parametrize("make", SMALL)
def test_names_an_id_beyond_the_vocabulary(make):
    with pytest.raises(ValueError, match=r"from 3 to 20.*n_tokens=20"):
        make()(torch.tensor([[3, 20]]))


@pytest.mark.parametrize("make", SMALL)
def test_learns_word_order_from_raw_text_and_the_seed_alone_sets_the_weights(make):
    texts, y = ["so not good but bad", "so not bad but good"] * 20, [0, 1] * 20
    state = torch.get_rng_state()

    def probabilities():
        network = skiw.IWFitClassifier(make(), max_epochs=15, pretrain_epochs=25, lr=0.02)
        model = skiw.make_pipeline(TokenIdEncoder(), network.set_params(random_state=0))
        return model.fit(texts, y, X_source=texts, y_source=y).predict_proba(texts[:2])

    first = probabilities()
    assert first.diagonal().min() > 0.9
    assert torch.equal(torch.get_rng_state(), state)
    with torch.random.fork_rng([]):
        torch.manual_seed(1)
        assert_array_equal(probabilities(), first)

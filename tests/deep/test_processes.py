"""Two processes under ``accelerate launch`` learn what one does. This file is also their script."""

import os
import pickle
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from torch import nn

from skiw import DeepCORALClassifier, IWFitClassifier, SimultaneousTransferClassifier
from skiw.nn import MLP


class RowCounter(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers, self.largest = MLP([8], "tanh"), 0

    def forward(self, X):
        self.largest = max(self.largest, len(X) * self.training)
        return self.layers(X)


def results(device, folder):
    X = np.random.default_rng(0).normal(size=(101, 4))
    y, domain = X[:, 0] > 0, np.repeat(["source", "target"], [70, 31])
    shared = {"max_epochs": 3, "batch_size": 16, "device": device}
    fits = {
        "iwfit": (IWFitClassifier(RowCounter(), pretrain_epochs=2, checkpoint=folder), X),
        "sparse": (SimultaneousTransferClassifier(pretrain_epochs=2), sparse.csr_array(X)),
        "coral": (DeepCORALClassifier(early_stopping=True), X),
    }
    for model, rows in fits.values():
        model.set_params(random_state=0, **shared).fit(rows, y, sample_domain=domain)
    unseeded = IWFitClassifier(pretrain_epochs=1, **shared).fit(X, y, sample_domain=domain)
    return {
        "seeded": {name: model.predict_proba(X) for name, (model, _) in fits.items()},
        "unseeded": unseeded.predict_proba(X),
        "rows encoded": fits["iwfit"][0].module_.encoder.largest,
    }


def test_two_processes_share_the_rows_and_learn_what_one_does(tmp_path):
    pytest.importorskip("accelerate")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # --multi_gpu is what makes Accelerate start local processes; ACCELERATE_USE_CPU keeps them
    # on the CPU.
    options = (
        f"--multi_gpu --num_processes 2 --main_process_ip 127.0.0.1 --main_process_port {port}"
    )
    subprocess.run(
        [sys.executable, "-m", "accelerate.commands.launch", *options.split(), __file__, tmp_path],
        env=os.environ | {"ACCELERATE_USE_CPU": "true", "CUDA_VISIBLE_DEVICES": ""},
        check=True,
        timeout=300,
    )
    alone = results("cpu", None)
    first, second = (pickle.loads((tmp_path / rank).read_bytes()) for rank in "01")
    assert (alone["rows encoded"], first["rows encoded"], second["rows encoded"]) == (16, 8, 8)
    np.testing.assert_array_equal(first["unseeded"], second["unseeded"])
    for name, expected in alone["seeded"].items():
        np.testing.assert_allclose(first["seeded"][name], expected, atol=1e-5, err_msg=name)
        np.testing.assert_array_equal(first["seeded"][name], second["seeded"][name])


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    (folder / os.environ["RANK"]).write_bytes(pickle.dumps(results("accelerate", folder / "saved")))

"""IW-Fit: fine-tuning with instance weights (Wang, Bi, Wang and Liu, 2019)."""

from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from skiw.core.data import FitData
from skiw.core.domains import TargetKind
from skiw.core.sklearn_private import Interval, StrOptions
from skiw.deep.base import AUTO, POSITIVE, NetworkClassifier, NetworkRegressor, NetworkTransformer
from skiw.deep.encoders import has_weights
from skiw.deep.network import Network
from skiw.deep.parameters import network_estimator
from skiw.deep.run import Run
from skiw.deep.stages import Phase, Stage, Step

_FROM_ZERO = Interval(Integral, 0, None, closed="left")


class InstanceWeights(nn.Module):
    """Each target row's weight in a batch, from its present loss and its losses in past epochs."""

    mean: torch.Tensor
    deviations: torch.Tensor
    latest: torch.Tensor

    def __init__(
        self,
        n_rows: int,
        weighting: str,
        epsilon: float,
        burn_in: int,
        clip: tuple[float, float] | None,
    ) -> None:
        super().__init__()
        self.weighting, self.epsilon, self.burn_in, self.clip = weighting, epsilon, burn_in, clip
        # Welford's running mean and sum of squared deviations; the count is the epoch.
        self.register_buffer("mean", torch.zeros(n_rows))
        self.register_buffer("deviations", torch.zeros(n_rows))
        self.register_buffer("latest", torch.ones(n_rows))

    def share_of_loss(self, epoch: int, n_epochs: int) -> float:
        """How much of a row's score is its loss, the rest being its spread; epochs count from 0."""
        return {
            "loss": 1.0,
            "variance": 0.0,
            "hard": float(epoch < self.burn_in),
            "soft": 1 - epoch / max(1, n_epochs - 1),
        }[self.weighting]

    def forward(
        self, losses: torch.Tensor, index: torch.Tensor, epoch: int, n_epochs: int
    ) -> torch.Tensor:
        if self.weighting == "uniform":
            return torch.ones_like(losses)
        losses, mean, deviations = losses.detach(), self.mean[index], self.deviations[index]
        share = self.share_of_loss(epoch, n_epochs)
        scores = share * losses + self.epsilon
        if epoch >= 2:
            variance = deviations / epoch
            scores += (1 - share) * (variance + variance**2 / (epoch - 1)).sqrt()
        weights = scores / scores.mean()
        if self.clip is not None:
            weights = weights.clamp(*self.clip)
        gap = losses - mean
        self.mean[index] = mean + gap / (epoch + 1)
        self.deviations[index] = deviations + gap**2 * (epoch / (epoch + 1))
        self.latest[index] = weights
        return weights


class IWFitNetwork(Network):
    """The network, which holds its rows' loss histories while it is fine-tuned."""

    instance_weights: InstanceWeights

    def weighted_loss(self, step: Step) -> torch.Tensor:
        target = step["target"]
        losses = self.criterion(self(target.X), target.y)
        weights = self.instance_weights(losses, target.index, step.epoch, step.n_epochs)
        return target.mean(weights * losses)


@network_estimator
class _IWFit(NetworkTransformer):
    """What the classifier and the regressor share."""

    weighting: str = "soft"
    freeze: str | None = None
    pretrain_epochs: int | str = "auto"
    epsilon: float = 1.0
    burn_in: int | str = "auto"
    clip: tuple[float, float] | None = None

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "weighting": [StrOptions({"uniform", "loss", "variance", "hard", "soft"})],
        "freeze": [StrOptions({"embedding", "encoder"}), None],
        "pretrain_epochs": [_FROM_ZERO, AUTO],
        "epsilon": [POSITIVE],
        "burn_in": [_FROM_ZERO, AUTO],
        "clip": [tuple, list, None],
    }
    _target_kind: ClassVar[TargetKind] = "labelled"

    def _pretrains(self, data: FitData) -> bool:
        return bool(data.sample_weight[data.source & data.labelled].any())

    def _encoder_is_pretrained(self, data: FitData) -> bool:
        return has_weights(self.encoder) and not (self._pretrains(data) and self.pretrain_epochs)

    def _can_adapt(self, data: FitData) -> bool:
        return self._pretrains(data) or has_weights(self.encoder)

    def _train(self, data: FitData, run: Run) -> nn.Module:
        if self.clip is not None and not (
            len(self.clip) == 2 and 0 <= self.clip[0] <= self.clip[1]
        ):
            raise ValueError(f"clip must be (low, high) with 0 <= low <= high, got {self.clip!r}.")
        network = IWFitNetwork(*self._new_parts(run))
        frozen = self._frozen_parts(network)
        target = run.stream(data.target & data.labelled, usual_batch_size=32)
        self.sample_weight_ = np.zeros(data.n_rows)
        if not self._can_adapt(data):
            used = run.train_supervised(network, "target", target).positions
            self.sample_weight_[used] = data.sample_weight[used]
            return network

        if self._pretrains(data) and self.pretrain_epochs:
            source = run.stream(data.source & data.labelled)
            run.train_supervised(network, "source", source, given_epochs=self.pretrain_epochs)

        target, validation = run.hold_out(target, network.task_loss)
        epochs = run.epochs(target)
        burn_in = epochs // 5 if isinstance(self.burn_in, str) else self.burn_in
        weights = InstanceWeights(len(target), self.weighting, self.epsilon, burn_in, self.clip)
        network.instance_weights = weights
        fine_tuning = Stage(
            "target",
            {"target": target},
            [Phase(network.weighted_loss)],
            epochs=epochs,
            lr=run.lr(),
            weight_decay=self.weight_decay,
            frozen=frozen,
            validation=validation,
        )
        run.train(network, fine_tuning)
        del network.instance_weights
        used = target.positions
        self.sample_weight_[used] = weights.latest.cpu().numpy() * data.sample_weight[used]
        return network

    def _frozen_parts(self, network: Network) -> list[nn.Module]:
        if self.freeze is None:
            return []
        return [network.encoder] if self.freeze == "encoder" else embedding_of(network.encoder)


def embedding_of(encoder: nn.Module) -> list[nn.Module]:
    """Return an encoder's ``embedding``, else its embedding tables, else its first layer."""
    if isinstance(named := getattr(encoder, "embedding", None), nn.Module):
        return [named]
    parts = list(encoder.modules())
    tables: list[nn.Module] = [p for p in parts if isinstance(p, nn.Embedding | nn.EmbeddingBag)]
    return tables or [part for part in parts if list(part.parameters(recurse=False))][:1]


@network_estimator
class IWFitClassifier(NetworkClassifier, _IWFit):
    """Fine-tune a classifier.

    Parameters
    ----------
    {network_parameters}
    """


@network_estimator
class IWFitRegressor(NetworkRegressor, _IWFit):
    """Fine-tune a regressor.

    Parameters
    ----------
    {network_parameters}
    """

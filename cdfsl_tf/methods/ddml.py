"""Domain disentangled meta-learning, DDML (Zhang et al.)."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from cdfsl_tf.data.rounds import Rounds, Sets, joined, membership
from cdfsl_tf.data.tasks import TaskSampler
from cdfsl_tf.learner import Blueprint, Loss
from cdfsl_tf.methods.arm_cml import Contextual
from cdfsl_tf.methods.base import Support
from cdfsl_tf.networks.block import glorot
from cdfsl_tf.networks.context import ContextNet
from cdfsl_tf.noise import TaskNoise
from cdfsl_tf.settings import Settings, setting
from tfds_builders.errors import UserError

_LABEL_CHANNELS = 8


@dataclasses.dataclass(frozen=True)
class DdmlOptions(Settings):
    context_channels: int = setting(3, "Channels of each h_m and of h_τ.", low=1, high=256)
    disentangled: int | None = setting(
        None, "How many of the domain's dimensions get a net (M); all by default.", low=1, high=64
    )
    unscrambled_share: float = setting(
        0.0, "Share of training tasks with X_m = X; 1 turns Algorithm 2 off.", low=0, high=1
    )
    labelled: bool = setting(False, "Adapt on a labelled support set, and not on the queries.")


class Ddml(Contextual):
    """Each domain dimension has a net that makes h_m. A task net turns them and the set into h_τ.

    In training, net m reads a set X_m that shares only coordinate m with the task, so nothing
    else in that set can help the predictor. Afterwards, every net reads the support set.
    """

    Options = DdmlOptions

    def __init__(self, blueprint: Blueprint, options: DdmlOptions) -> None:
        super().__init__(blueprint, options)
        self.needs_labels, self.adapts_unlabelled = options.labelled, not options.labelled
        self.dimensions = blueprint.dimensions[: options.disentangled]
        if len(self.dimensions) < (options.disentangled or 1):
            raise UserError(
                f"DDML needs {options.disentangled or 1} or more dimensions along which training "
                f"tasks differ, and has {len(self.dimensions)}. Lower --disentangled, or add "
                "--domains or --shapes."
            )
        rng, channels, count = blueprint.rng, options.context_channels, len(self.dimensions)
        self.nets = [ContextNet(1, channels, rng, f"dimension{m}") for m in range(count)]
        self.task_net = ContextNet(1, channels, rng, "task_net", count * channels)
        if options.labelled:
            shape = (blueprint.classes, _LABEL_CHANNELS)
            self.label_embedding = self.add_weight(shape, glorot(rng), name="label_embedding")
        self.adapt(Support(blueprint.blank_image(), tf.one_hot([0], blueprint.classes)))

    def representations(self, support: Support) -> dict[str, tf.Tensor]:
        vectors = self._label_vectors(support.labels)
        h = [net(support.images, vectors=vectors) for net in self.nets]
        context = self.task_net(support.images, maps=tf.concat(h, -1), vectors=vectors)
        return {**{f"h_{x}": h[m] for m, x in enumerate(self.dimensions)}, "context": context}

    def batches(self, *samplers: TaskSampler) -> Callable[[np.ndarray], Any]:
        rounds, share = Rounds(samplers), self.options.unscrambled_share
        return lambda indices: (
            rounds(indices),
            [rounds.scrambled(indices, dimension, share) for dimension in self.dimensions],
        )

    def training_loss(self, batch: Any, noise: TaskNoise, progress: tf.Tensor) -> Loss:
        tasks, scrambled = batch
        h = [self._read(net, x_m) for net, x_m in zip(self.nets, scrambled, strict=True)]
        own = [
            Sets(x.support, x.support_labels, i)
            if self.needs_labels
            else Sets(x.query, x.query_labels, i)
            for i, x in enumerate(tasks)
        ]
        return self.loss_given(tasks, self._read(self.task_net, own, tf.concat(h, -1)))

    def _read(
        self, net: ContextNet, sets: Sequence[Sets], maps: tf.Tensor | None = None
    ) -> tf.Tensor:
        """The net's map for each task, from the set that serves it."""
        images, labels, serves = zip(*sets, strict=True)
        vectors = self._label_vectors(tf.one_hot(joined(labels), self.blueprint.classes))
        return net(joined(images), membership(images, serves), maps, vectors, training=True)

    def _label_vectors(self, labels: tf.Tensor) -> tf.Tensor | None:
        return tf.matmul(labels, self.label_embedding.value) if self.needs_labels else None

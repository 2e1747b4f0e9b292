"""The training step, as one graph that runs many steps on any number of replicas."""

from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from cdfsl_tf import runtime
from cdfsl_tf.learner import Learner, Loss
from cdfsl_tf.noise import TaskNoise
from cdfsl_tf.training.optimizers import Adam
from tfds_builders.errors import UserError


class Update(NamedTuple):
    """What a group of tasks contributes to a step. The step uses the mean over its groups."""

    loss: Loss
    gradients: list[tf.Tensor]
    moment_changes: list[tf.Tensor]


def group_update(
    model: Learner, values: list[tf.Tensor], batch: Any, keys: tf.Tensor, progress: tf.Tensor
) -> Update:
    """One group's update at the weights `values`. It reads and changes no variable."""
    before = dict(zip(map(id, model.weights), values, strict=True))
    trainable = [before[id(weight)] for weight in model.trainable_weights]
    with keras.StatelessScope(list(zip(model.weights, values, strict=True))):
        with tf.GradientTape() as tape:
            tape.watch(trainable)
            loss = model.training_loss(batch, TaskNoise(keys), progress)
        changes = [weight.value - before[id(weight)] for weight in model.running_moments]
    gradients = tape.gradient(loss.value, trainable, unconnected_gradients="zero")
    return Update(loss, [tf.convert_to_tensor(gradient) for gradient in gradients], changes)


class Stepper:
    """Runs training steps.

    A step's batch is cut into groups. Each replica takes an equal share of whole groups and runs
    them side by side on its cores, so the result does not depend on how many replicas there are.
    A step whose loss or gradient is not finite contributes no gradient and no moments.
    """

    def __init__(
        self,
        model: Learner,
        optimizer: Adam,
        strategy: tf.distribute.Strategy,
        groups: int,
        schedule_steps: int,
    ) -> None:
        if groups % strategy.num_replicas_in_sync:
            raise UserError(
                f"A step's {groups} groups of tasks do not divide among "
                f"{strategy.num_replicas_in_sync} replicas. Change --tasks_per_step or, for an "
                "embedder, --pretrain_groups."
            )
        self._model, self._optimizer, self._strategy = model, optimizer, strategy
        self._groups, self._schedule_steps = groups, schedule_steps
        self._graph: Callable | None = None

    def __call__(self, batches: Any, keys: np.ndarray) -> np.ndarray:
        """Takes a step for each entry along the first axis.

        Args:
            batches: nested arrays `[steps, groups, tasks, ...]`.
            keys: uint32 noise keys `[steps, groups, tasks, 2]`.

        Returns:
            `[steps, 2]`: each step's loss, which is NaN if it was not finite, and accuracy.
        """
        if self._graph is None:
            signature = tf.nest.map_structure(
                lambda x: tf.TensorSpec([None, *x.shape[1:]], x.dtype), (batches, keys)
            )
            self._graph = tf.function(self._steps, input_signature=signature, autograph=False)
        return self._graph(batches, keys).numpy()

    def _steps(self, batches: Any, keys: tf.Tensor) -> tf.Tensor:
        def step(inputs: Any) -> tf.Tensor:
            results = self._strategy.run(self._replica_step, inputs)
            scores, changes = self._strategy.experimental_local_results(results)[0]
            for weight, change in zip(self._model.running_moments, changes, strict=True):
                weight.value.assign_add(change)
            return scores

        return tf.map_fn(
            step, (batches, keys), fn_output_signature=tf.float32, parallel_iterations=1
        )

    def _replica_step(self, batch: Any, keys: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
        model, replica = self._model, tf.distribute.get_replica_context()
        values = [tf.convert_to_tensor(weight.value) for weight in model.weights]
        progress = tf.cast(self._optimizer.iterations.value, tf.float32) / self._schedule_steps
        share = self._groups // replica.num_replicas_in_sync
        first = share * tf.cast(replica.replica_id_in_sync_group, tf.int32)

        def add_group(i: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            group = tf.nest.map_structure(lambda x: x[first + i], batch)
            update = group_update(model, values, group, keys[first + i], progress)
            return i + 1, total + tf.concat(
                [tf.reshape(x, [-1]) for x in tf.nest.flatten(update)], 0
            )

        # The update travels as one vector: one addition a group and one message a step.
        layout = Update(
            Loss(tf.TensorSpec([]), tf.TensorSpec([])),
            [tf.TensorSpec(weight.shape) for weight in model.trainable_weights],
            [tf.TensorSpec(weight.shape) for weight in model.running_moments],
        )
        shapes = [spec.shape for spec in tf.nest.flatten(layout)]
        sizes = [shape.num_elements() for shape in shapes]
        _, total = tf.while_loop(
            lambda i, _: i < share,
            add_group,
            (0, tf.zeros([sum(sizes)])),
            parallel_iterations=runtime.cores(),
        )
        mean = replica.all_reduce("SUM", total) / self._groups
        finite = tf.math.is_finite(tf.reduce_sum(mean))
        parts = tf.split(tf.where(finite, mean, 0.0), sizes)
        parts = [tf.reshape(part, shape) for part, shape in zip(parts, shapes, strict=True)]
        update = tf.nest.pack_sequence_as(layout, parts)

        gradients = [model.clip_gradient(gradient) for gradient in update.gradients]
        if gradients:  # ProtoNet on a frozen embedder has nothing to learn.
            self._optimizer.apply(gradients, model.trainable_weights)
        scores = tf.stack([tf.where(finite, update.loss.value, np.nan), update.loss.accuracy])
        return scores, update.moment_changes

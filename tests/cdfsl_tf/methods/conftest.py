import types

import numpy as np
import pytest
import tensorflow as tf

from cdfsl_tf import models, planning
from cdfsl_tf.data.tasks import TaskSampler, TaskShape
from cdfsl_tf.training.step import group_update


@pytest.fixture
def build(configure, toy):
    """Makes an untrained model on the toy dataset."""
    return lambda **settings: models.build(planning.plan(configure(**settings), toy.info))


@pytest.fixture
def one_update(toy):
    """A model's loss and gradients by path on one 4-way 2-shot task, with its inputs."""

    def update(model, batch=None):
        sampler = TaskSampler(toy.split("train"), TaskShape(4, 2, 2), ["plain"])
        batch = sampler(np.arange(1)) if batch is None else batch
        keys = tf.constant([[1, 2]], tf.uint32)
        values = [tf.constant(weight.numpy()) for weight in model.weights]
        result = tf.function(lambda batch: group_update(model, values, batch, keys, 1.0))(batch)
        paths = [weight.path for weight in model.trainable_weights]
        return types.SimpleNamespace(
            batch=batch,
            keys=keys,
            loss=float(result.loss.value),
            gradients={path: x.numpy() for path, x in zip(paths, result.gradients, strict=True)},
            weights={path: x.astype(np.float64) for path, x in model.weights_by_path().items()},
        )

    return update


@pytest.fixture
def slope_errors():
    """By path: the gradient's relative distance from central differences of a float64 `loss`."""

    def errors(update, loss):
        rng, result = np.random.default_rng(0), {}
        for path, gradient in update.gradients.items():
            direction = gradient / np.linalg.norm(gradient)
            direction = direction + rng.standard_normal(gradient.shape) / gradient.size**0.5 / 4
            above, below = (
                float(loss({**update.weights, path: update.weights[path] + step * direction}))
                for step in (1e-8, -1e-8)
            )
            result[path] = abs(np.sum(gradient * direction) / ((above - below) / 2e-8) - 1)
        return result

    return errors

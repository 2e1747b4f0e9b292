"""Running a model under other weights than its own, and finding them by gradient descent."""

from collections.abc import Callable, Iterable

import keras
import tensorflow as tf

from cdfsl_tf.learner import Learner
from cdfsl_tf.methods.base import State


def state_of(weights: Iterable[keras.Variable]) -> State:
    """The weights' values by name. A SavedModel's inputs cannot contain slashes."""
    return {x.path.replace("/", "_"): tf.convert_to_tensor(x.value) for x in weights}


def kernels_of(*layers: keras.Layer) -> State:
    """What MAML adapts: everything but batch norm's scale and offset."""
    weights = [weight for layer in layers for weight in layer.trainable_weights]
    return state_of(weight for weight in weights if weight.name not in ("gamma", "beta"))


def under(
    model: Learner, state: State, function: Callable[[], tf.Tensor]
) -> tuple[tf.Tensor, State]:
    """`function()` with the state's values in the model, and the batch-norm moments afterwards."""
    own = state_of(model.weights)
    values = [state.get(key, value) for key, value in own.items()]
    with keras.StatelessScope(list(zip(model.weights, values, strict=True))):
        return function(), state_of(model.running_moments)


def descend(
    loss: Callable[[State], tf.Tensor], state: State, rate: float, steps: int, first_order: bool
) -> State:
    for _ in range(steps):
        with tf.GradientTape() as tape:
            tape.watch(state)
            value = loss(state)
        gradients = tape.gradient(value, state)
        if first_order:
            gradients = tf.nest.map_structure(tf.stop_gradient, gradients)
        state = {key: state[key] - rate * gradients[key] for key in state}
    return state

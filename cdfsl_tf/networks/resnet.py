"""ResNet-18 and ResNet-50 (He et al., 2016) in our blocks, with ImageNet weights from keras-hub.

Only the start of training needs keras-hub or a network. A trained run has its own weights.
"""

from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from cdfsl_tf.networks import hub
from cdfsl_tf.networks.block import Context, ConvBlock, Film
from cdfsl_tf.networks.convnet import ConvNet


class Layout(NamedTuple):
    """The residual blocks in each of four stacks, the weights, and the least side that it reads."""

    depths: tuple[int, ...]
    bottleneck: bool
    repository: str
    least_side: int = 0


RESNETS = {
    "resnet18": Layout((2, 2, 2, 2), False, "timm/resnet18.a1_in1k"),
    "resnet18_small": Layout((2, 2, 2, 2), False, "timm/resnet18.tv_in1k", least_side=96),
    "resnet50": Layout((3, 4, 6, 3), True, "timm/resnet50.a1_in1k"),
}


class Stem(ConvBlock):
    """ImageNet's standardisation, a strided 7×7 block and overlapping pooling. Grey becomes RGB.

    Smaller images are enlarged to `least_side`, towards the scale that the weights were trained on.
    """

    def __init__(self, rng: np.random.Generator, momentum: float, least_side: int) -> None:
        super().__init__(
            64, 7, rng, stride=2, padding=3, pool=False, momentum=momentum, name="conv1"
        )
        self.autocast, self.least_side = False, least_side

    def build(self, shape: tuple[int, ...]) -> None:
        super().build((*shape[:-1], 3))

    def call(
        self,
        x: tf.Tensor,
        training: bool = False,
        film: Film | None = None,
        context: Context | None = None,
    ) -> tf.Tensor:
        if (zoom := self.least_side / min(x.shape[1:3])) > 1:
            sides = [round(zoom * side) for side in x.shape[1:3]]
            x = tf.image.resize(x, sides)
            context = context and context._replace(maps=tf.image.resize(context.maps, sides))
        x = tf.cast(hub.standardised(x), self.compute_dtype)
        x = super().call(x, training, film, context)
        return tf.nn.max_pool2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), 3, 2, "VALID")


class Residual(keras.layers.Layer):
    """ReLU(path(x) + shortcut(x)). FiLM acts on the path's first block."""

    def __init__(self, path: list[ConvBlock], shortcut: ConvBlock | None, name: str) -> None:
        super().__init__(name=name)
        self.blocks, self.shortcut, self.filters = path, shortcut, path[0].filters

    def call(self, x: tf.Tensor, training: bool = False, film: Film | None = None) -> tf.Tensor:
        y = self.blocks[0](x, training=training, film=film)
        for block in self.blocks[1:]:
            y = block(y, training=training)
        return tf.nn.relu(y + (self.shortcut(x, training=training) if self.shortcut else x))


class ResNet(ConvNet):
    """One of `RESNETS`. Its blocks are named as keras-hub names its layers."""

    def __init__(self, kind: str, rng: np.random.Generator, momentum: float, name: str) -> None:
        def block(name: str, filters: int, size: int, stride: int, relu: bool) -> ConvBlock:
            layout: dict[str, Any] = {
                "stride": stride,
                "padding": size // 2,
                "pool": False,
                "relu": relu,
            }
            return ConvBlock(filters, size, rng, momentum=momentum, name=name, **layout)

        depths, bottleneck, repository, least_side = RESNETS[kind]
        blocks, channels = [Stem(rng, momentum, least_side)], 64
        for stack, depth in enumerate(depths):
            for index in range(depth):
                unit, width = f"stack{stack}_block{index}", 64 * 2**stack
                stride = 2 if stack and not index else 1
                layers = [(width, 3, stride, True), (width, 3, 1, False)]
                if bottleneck:
                    layers = [(width, 1, 1, True), layers[0], (4 * width, 1, 1, False)]
                path = [block(f"{unit}_{i}", *layer) for i, layer in enumerate(layers, 1)]
                projected, channels = channels != path[-1].filters, path[-1].filters
                shortcut = block(f"{unit}_0", channels, 1, stride, False) if projected else None
                blocks.append(Residual(path, shortcut, unit))
        super().__init__(blocks, name, average=True)
        self.repository = repository

    def accept_context(self, channels: int, rng: np.random.Generator) -> None:
        """The new channels start without effect, so the pretrained function is unchanged."""
        self.blocks[0].accept_context(channels, keras.initializers.Zeros())

    def load_pretrained(self) -> None:
        source = hub.backbone(self.repository)
        for block in self._flatten_layers():
            if isinstance(block, ConvBlock):
                block.kernel.assign(source.get_layer(f"{block.name}_conv").kernel.numpy())
                moments = source.get_layer(f"{block.name}_bn").get_weights()
                vectors = (block.gamma, block.beta, block.mean, block.variance)
                for vector, value in zip(vectors, moments, strict=True):
                    vector.assign(value)

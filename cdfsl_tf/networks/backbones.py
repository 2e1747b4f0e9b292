"""Networks from uint8 images to float32 feature vectors."""

import functools
from collections.abc import Callable

import keras
import numpy as np

from cdfsl_tf.networks.block import ConvBlock, glorot
from cdfsl_tf.networks.convnet import ConvNet
from cdfsl_tf.networks.first_block import FirstBlock
from cdfsl_tf.networks.framing import FramedNet
from cdfsl_tf.networks.resnet import RESNETS, Residual, ResNet
from cdfsl_tf.networks.transformer import Transformer


def dense(
    units: int,
    rng: np.random.Generator,
    name: str,
    bias: bool = True,
    activation: str | None = None,
) -> keras.Layer:
    """A seeded fully connected layer in float32."""
    return keras.layers.Dense(
        units, activation, bias, kernel_initializer=glorot(rng), dtype="float32", name=name
    )


def conv4(rng: np.random.Generator, momentum: float, name: str) -> ConvNet:
    """Four pooled 3×3 blocks of 64 filters (Vinyals et al., 2016). D is 64 at 28×28."""
    kinds = (FirstBlock, ConvBlock, ConvBlock, ConvBlock)
    blocks = [kind(64, 3, rng, momentum=momentum, name=f"block{i}") for i, kind in enumerate(kinds)]
    return ConvNet(blocks, name)


def conv4_strided(rng: np.random.Generator, momentum: float, name: str) -> ConvNet:
    """MAML's Omniglot network (Finn et al., 2017): strides instead of pooling, then a mean."""
    blocks = [
        ConvBlock(64, 3, rng, stride=2, pool=False, momentum=momentum, name=f"block{i}")
        for i in range(4)
    ]
    return ConvNet(blocks, name, average=True)


def diva_conv(rng: np.random.Generator, momentum: float, name: str) -> ConvNet:
    """The two unpadded 5×5 blocks of a DIVA encoder (Ilse et al., 2020). D is 1,024 at 28×28."""
    blocks = [
        FirstBlock(32, 5, rng, padding="VALID", momentum=momentum, name="block0"),
        ConvBlock(64, 5, rng, padding="VALID", momentum=momentum, name="block1"),
    ]
    return ConvNet(blocks, name)


def diva_encoder(rng: np.random.Generator, momentum: float, name: str) -> ConvNet:
    """The network that gives the mean of DIVA's z_y. D is 64."""
    return ConvNet(diva_conv(rng, momentum, name).blocks, name, top=dense(64, rng, "top"))


def arm_predictor(rng: np.random.Generator, momentum: float, name: str) -> ConvNet:
    """The small predictor of the ARM and DDML papers, up to its hidden layer. D is 200."""
    blocks = [
        kind(128, 5, rng, padding="VALID", momentum=momentum, name=f"block{i}")
        for i, kind in enumerate((FirstBlock, ConvBlock))
    ]
    return ConvNet(blocks, name, average=True, top=dense(200, rng, "top", activation="relu"))


def stroke_net(rng: np.random.Generator, momentum: float, name: str) -> ConvNet:
    """A small residual network for drawings, which it frames first. D is 192."""
    block = functools.partial(ConvBlock, size=3, rng=rng, pool=False, momentum=momentum)

    def residual(filters: int, name: str) -> Residual:
        path = [block(filters, name="first"), block(filters, relu=False, name="second")]
        return Residual(path, None, name)

    blocks = [
        FirstBlock(32, 5, rng, momentum=momentum, name="block0"),
        block(96, pool=True, name="block1"),
        residual(96, "block2"),
        block(160, stride=2, name="block3"),
        residual(160, "block4"),
    ]
    return FramedNet(blocks, name, top=dense(192, rng, "top", bias=False))


BACKBONES: dict[str, Callable[[np.random.Generator, float, str], ConvNet]] = {
    "conv4": conv4,
    "conv4_strided": conv4_strided,
    "diva_conv": diva_conv,
    "diva_encoder": diva_encoder,
    "arm_predictor": arm_predictor,
    "stroke_net": stroke_net,
    **{kind: functools.partial(ResNet, kind) for kind in RESNETS},
    "dinov2": Transformer,
}
PRETRAINED = (*RESNETS, "dinov2")

"""Pretrained networks from Hugging Face, through keras-hub."""

import importlib.util
from typing import Any

import keras
import tensorflow as tf

from tfds_builders.errors import UserError

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def standardised(x: tf.Tensor) -> tf.Tensor:
    """Images from 0 to 1 as networks trained on ImageNet expect them. Grey becomes RGB."""
    return (x - _MEAN) / _DEVIATION


def check_installed() -> None:
    if not all(map(importlib.util.find_spec, ("keras_hub", "huggingface_hub", "safetensors"))):
        raise UserError(
            "A pretrained network needs keras-hub. Install cdfsl-tf with its extra, as "
            "'cdfsl-tf[pretrained]'."
        )


def backbone(repository: str, **changes: Any) -> keras.Model:
    """keras-hub's model with a repository's weights, which it downloads once and keeps."""
    check_installed()
    import keras_hub
    from huggingface_hub.utils import httpx

    try:
        return keras_hub.models.Backbone.from_preset(f"hf://{repository}", **changes)
    except (OSError, ValueError, httpx.HTTPError) as error:
        raise UserError(
            f"Could not get {repository} from Hugging Face. Check the network, or point "
            "HF_HOME to a cache that holds it."
        ) from error

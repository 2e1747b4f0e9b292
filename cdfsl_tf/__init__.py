"""Image classifiers that adapt from a few examples to domains they never saw.

import cdfsl_tf

result = cdfsl_tf.train(cdfsl_tf.Config(method="protonet", steps=500), "runs/protonet")
"""

import os
import platform

# TensorFlow reads this as it loads. By itself it uses oneDNN only on the newest processors, but
# on one with no more than AVX2, oneDNN's matrix products are twice as fast too.
if platform.machine() in ("x86_64", "AMD64"):
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

from cdfsl_tf.config import Config
from cdfsl_tf.methods.base import Support
from cdfsl_tf.models import load
from cdfsl_tf.prediction.predictor import Prediction, Predictor
from cdfsl_tf.run import evaluate, train
from tfds_builders.errors import UserError

__all__ = ["Config", "Prediction", "Predictor", "Support", "UserError", "evaluate", "load", "train"]

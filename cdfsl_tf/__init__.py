"""Image classifiers that adapt from a few examples to domains they never saw.

import cdfsl_tf

result = cdfsl_tf.train(cdfsl_tf.Config(method="protonet", steps=500), "runs/protonet")
"""

from cdfsl_tf.config import Config
from cdfsl_tf.methods.base import Support
from cdfsl_tf.models import load
from cdfsl_tf.run import evaluate, train
from tfds_builders.errors import UserError

__all__ = ["Config", "Support", "UserError", "evaluate", "load", "train"]

"""The registry of methods. A new method is one module and one line here."""

from cdfsl_tf.methods.base import Method
from cdfsl_tf.methods.leo import Leo
from cdfsl_tf.methods.maml import Maml
from cdfsl_tf.methods.protonet import ProtoNet

METHODS: dict[str, type[Method]] = {
    "leo": Leo,
    "maml": Maml,
    "protonet": ProtoNet,
}

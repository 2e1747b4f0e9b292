"""The registry of methods. A new method is one module and one line here."""

from cdfsl_tf.methods.base import Method
from cdfsl_tf.methods.classifier import Classifier
from cdfsl_tf.methods.diva import Diva
from cdfsl_tf.methods.film import FilmLeo
from cdfsl_tf.methods.leo import Leo
from cdfsl_tf.methods.maml import Maml
from cdfsl_tf.methods.protonet import ProtoNet

METHODS: dict[str, type[Method]] = {
    "classifier": Classifier,
    "diva": Diva,
    "film": FilmLeo,
    "leo": Leo,
    "maml": Maml,
    "protonet": ProtoNet,
}

# The methods that can be pre-trained and frozen in front of another.
EMBEDDERS = {name: method for name, method in METHODS.items() if issubclass(method, Classifier)}

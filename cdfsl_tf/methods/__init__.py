"""The registry of methods. A new method is one module and one line here."""

from cdfsl_tf.methods.arm_cml import ArmCml
from cdfsl_tf.methods.base import Method
from cdfsl_tf.methods.classifier import Classifier
from cdfsl_tf.methods.consensus import Consensus
from cdfsl_tf.methods.cosine import Cosine
from cdfsl_tf.methods.ddml import Ddml
from cdfsl_tf.methods.diva import Diva
from cdfsl_tf.methods.erm import Erm
from cdfsl_tf.methods.film import FilmLeo
from cdfsl_tf.methods.leo import Leo
from cdfsl_tf.methods.maml import Maml
from cdfsl_tf.methods.mbb import Mbb
from cdfsl_tf.methods.protonet import ProtoNet
from cdfsl_tf.methods.refitted import ArmBn, ArmLl, GlobalMaml
from cdfsl_tf.methods.sieve import Sieve
from cdfsl_tf.methods.upright import Upright

METHODS: dict[str, type[Method]] = {
    "arm_bn": ArmBn,
    "arm_cml": ArmCml,
    "arm_ll": ArmLl,
    "classifier": Classifier,
    "consensus": Consensus,
    "cosine": Cosine,
    "ddml": Ddml,
    "diva": Diva,
    "erm": Erm,
    "film": FilmLeo,
    "leo": Leo,
    "maml": Maml,
    "maml_global": GlobalMaml,
    "mbb": Mbb,
    "protonet": ProtoNet,
    "sieve": Sieve,
    "upright": Upright,
}

# The methods that can be pre-trained and frozen in front of another.
EMBEDDERS = {name: method for name, method in METHODS.items() if issubclass(method, Classifier)}

"""What the trainer is given for each stage of a run: its batches and its validation score."""

import dataclasses
from collections.abc import Collection

import keras
import numpy as np

from cdfsl_tf.data import exams
from cdfsl_tf.data.dataset import Dataset
from cdfsl_tf.data.image_set import ImageSet
from cdfsl_tf.data.redrawing import Redrawer
from cdfsl_tf.data.tasks import TaskSampler, TaskShape
from cdfsl_tf.evaluation import Embedder, Evaluator
from cdfsl_tf.methods.base import Method
from cdfsl_tf.methods.classifier import Classifier
from cdfsl_tf.methods.protonet import ProtoNet
from cdfsl_tf.settings import Settings
from cdfsl_tf.team import ALONE, Team
from cdfsl_tf.training.trainer import Objective
from cdfsl_tf.workdir import Record
from tfds_builders.errors import UserError


def check(record: Record, dataset: Dataset, model: Method) -> None:
    """Refuses a run whose training or validation tasks the dataset cannot fill."""
    train, validation = dataset.split("train"), dataset.split("validation")
    if model.dataset_classes and not np.isin(validation.labels, train.labels).all():
        raise UserError(
            f"--method={record.config.method} knows only its training classes, and "
            f"{record.dataset} is scored on others. Use a few-shot --method, such as leo."
        )
    config = record.config
    if (shapes := config.for_training().shapes) and config.tasks_per_group % len(shapes):
        flag = "train_shapes" if config.train_shapes else "shapes"
        raise UserError(
            f"--tasks_per_group ({config.tasks_per_group}) must be a multiple of the number of "
            f"--{flag} ({len(shapes)}), because a group holds equally many tasks of each."
        )
    samplers(record, train, model)
    _validator(record, validation, model)


def method_objective(
    record: Record, dataset: Dataset, model: Method, team: Team = ALONE
) -> Objective:
    """Train on the training classes, and choose the weights on the validation classes."""
    train, validation = dataset.split("train"), dataset.split("validation")
    if frozen := model.blueprint.frozen:
        train = with_embeddings(train, frozen, record.trained_domains)
        validation = with_embeddings(validation, frozen, record.trained_domains)
    validator = _validator(record, validation, model, team)
    draw = model.batches(*samplers(record, train, model))
    return Objective(model, draw, lambda: validator().average)


def embedder_objective(
    record: Record, dataset: Dataset, model: Classifier, team: Team
) -> Objective:
    """Pre-train a classifier, and choose its weights by how well z_y separates new classes.

    The probe compares directions, as LEO does. Plain distances also reward a short z_y.
    """
    direction = keras.Sequential([model.embedder, keras.layers.UnitNormalization()])
    probe = ProtoNet(dataclasses.replace(model.blueprint, frozen=direction), Settings())
    validator = _validator(record, dataset.split("validation"), probe, team)
    draw = model.batches(*samplers(record, dataset.split("train"), model))
    return Objective(model, draw, lambda: validator().average)


def with_embeddings(images: ImageSet, frozen: keras.Layer, domains: Collection[str]) -> ImageSet:
    """The split with the frozen embedder's output for the images of these domains."""
    rows = images.rows_in(domains)
    vectors = Embedder(frozen, images.info.image_shape)(images.pixels, rows)
    embeddings = np.zeros((len(images.labels), vectors.shape[1]), np.float32)
    embeddings[rows] = vectors
    return dataclasses.replace(images, embeddings=embeddings)


def samplers(record: Record, images: ImageSet, model: Method) -> list[TaskSampler]:
    """One for each shape of training task. Without labels, a task is its queries alone."""
    config, shapes = record.config, exams.task_shapes(record.config.for_training())
    if not config.shapes:
        way, queries = config.train_way or config.way, config.train_queries or config.queries
        shapes = [TaskShape(way, config.shot, queries)]
    if not model.needs_labels:
        shapes = [dataclasses.replace(shape, shot=0) for shape in shapes]
    if config.train_share < 1:
        images = dataclasses.replace(images, share=config.train_share)
    domains = record.trained_domains
    if config.redraw:
        if record.embedder or isinstance(model, Classifier):
            raise UserError("--redraw is not for an --embedder, diva or classifier. Leave it out.")
        return [Redrawer(images, x, domains, config, model.dataset_classes) for x in shapes]
    return [TaskSampler(images, x, domains, config.seed, model.dataset_classes) for x in shapes]


def _validator(record: Record, images: ImageSet, model: Method, team: Team = ALONE) -> Evaluator:
    exam = exams.validation(record.config, images, record.trained_domains, model.dataset_classes)
    return Evaluator(model, exam, model.adapts_unlabelled, team)

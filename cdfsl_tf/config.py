"""Everything that defines a run."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Any

from cdfsl_tf.settings import Settings, setting
from tfds_builders.errors import UserError


@dataclasses.dataclass(frozen=True)
class Config(Settings):
    """The settings of a run. Each field is also a flag of `binaries.train`.

    `options` holds the settings that belong to the method or the embedder, such as
    `{"inner_steps": 3}`; they are the fields of their `Options` classes.
    """

    dataset: str = setting("corrupted_glyphs", "The dataset's TFDS name.")
    data_dir: str | None = setting(
        None, "Where datasets are built; TFDS's folder by default.", free_on_resume=True
    )
    manual_dir: str | None = setting(
        None, "A folder of source archives, used instead of downloading.", free_on_resume=True
    )
    image_dir: str | None = setting(
        None, "For domain_folder: a class/image or domain/class/image tree.", free_on_resume=True
    )
    manifest: str | None = setting(
        None, "Or a CSV file of path, label and a column for each dimension.", free_on_resume=True
    )
    levels: tuple[str, ...] | None = setting(
        None, "What each level of the tree is: class, skip, or a dimension's name."
    )
    image_size: int | None = setting(
        None, "The side to which your images are resized; 64 by default.", low=16, high=512
    )
    grey: bool = setting(False, "Read your images in grey.")
    corruptions: str = setting(
        "none",
        "Corruptions to apply to your images, as further domains.",
        choices=("none", "characters", "photos"),
    )
    split_by: str = setting(
        "auto", "What your validation and test sets hold out.", choices=("auto", "class", "image")
    )
    split_seed: int = setting(0, "Seeds those splits.", low=0, high=2**32)
    fold: int = setting(0, "Which of the dataset's sets of domains to hold out.", low=0, high=999)
    domains: tuple[str, ...] | None = setting(None, "Use only these domains; all by default.")
    unseen_domains: tuple[str, ...] | None = setting(
        None, "Hold these domains out of training, instead of the fold's."
    )
    oracle: str = setting(
        "none",
        "What also trains on the held-out domains.",
        choices=("none", "embedder", "all"),
    )
    quarter_turns: str = setting(
        "none",
        "The splits in which each quarter turn of a character is a further class.",
        choices=("none", "train", "all"),
    )
    redraw: tuple[str, ...] = setting(
        (),
        "Vary the training images, with any of: flip, shift and, for drawings, mirror, rotate, "
        "stretch, shear, bend, crop, pen, corrupt, compose. Those that imitate a held-out "
        "corruption or angle are left out.",
    )
    compose_depth: int = setting(
        1, "With --redraw=compose: the most further corruptions of an image.", low=1, high=8
    )
    compose_share: float = setting(0.1, "The chance of each of those.", low=0, high=1)
    train_share: float = setting(
        1.0, "Share of the training split's source images to train on.", low=0.001, high=1
    )

    method: str = setting("protonet", "The method's name.")
    backbone: str | None = setting(None, "The convolutional network; the method's by default.")
    initial_weights: str | None = setting(
        None, "A run of the same model to start from. The result is marked as pretrained."
    )
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    embedder: str | None = setting(None, "A model to pre-train and freeze: classifier or diva.")
    latents: tuple[str, ...] = setting(("z_y",), "Which of its latents form the embedding.")
    embedder_dir: str | None = setting(
        None, "A work directory whose pre-trained embedder to reuse.", free_on_resume=True
    )
    pretrain_backbone: str | None = setting(None, "--backbone for the embedder.")
    pretrain_steps: int = setting(1000, "--steps for the embedder.", low=1, high=10**9)
    pretrain_batch: int = setting(100, "Images in each of those steps.", low=4, high=4096)
    pretrain_groups: int = setting(2, "The batch-norm groups that they form.", low=1, high=2048)
    pretrain_learning_rate: float = setting(
        1e-3, "--learning_rate for the embedder.", low=0, high=10**6
    )
    pretrain_weight_decay: float = setting(0.0, "--weight_decay for the embedder.", low=0, high=100)

    way: int = setting(20, "Classes in a task (N).", low=2, high=1000)
    shot: int = setting(1, "Support images of each class (K).", low=1, high=1000)
    queries: int = setting(5, "Query images of each class.", low=1, high=1000)
    train_way: int | None = setting(None, "--way for training tasks alone.", low=2, high=1000)
    train_queries: int | None = setting(
        None, "--queries for training tasks alone.", low=1, high=1000
    )
    shrink_tasks: bool = setting(False, "Lower the way and queries to what the data can fill.")
    shapes: tuple[str, ...] | None = setting(
        None, "Ways x shots, as in 5x1,10x5, instead of those five: a further domain dimension."
    )
    train_shapes: tuple[str, ...] | None = setting(None, "--shapes for training tasks alone.")
    tasks_per_step: int = setting(4, "Tasks in a step, over all replicas.", low=1, high=4096)
    tasks_per_group: int = setting(
        1, "Tasks that are batched together and share batch-norm moments.", low=1, high=4096
    )

    steps: int = setting(1000, "Training steps.", low=1, high=10**9, free_on_resume=True)
    optimizer: str = setting("adam", "What updates the weights.", choices=("adam", "muon"))
    learning_rate: float = setting(1e-3, "The optimiser's peak rate.", low=0, high=10**6)
    weight_decay: float = setting(
        0.0, "Decoupled decay of kernels and matrices, as in AdamW.", low=0, high=100
    )
    schedule: str = setting("cosine", "How the rate changes.", choices=("cosine", "constant"))
    seed: int = setting(0, "Seeds the weights, training tasks and noise.", low=0, high=2**32)
    precision: str = setting(
        "auto", "Arithmetic in training.", choices=("auto", "float32", "mixed_bfloat16")
    )
    strategy: str = setting(
        "auto",
        "How to distribute training.",
        choices=("auto", "one_device", "mirrored", "multi_worker"),
        free_on_resume=True,
    )

    validations: int = setting(10, "How many times to validate.", low=1, high=10_000)
    validation_tasks: int = setting(50, "Validation tasks per domain.", low=1, high=20_000)
    eval_tasks: int = setting(
        1000, "Tasks per domain in the final score.", low=2, high=20_000, free_on_resume=True
    )
    validation_cells: int = setting(
        64, "With --shapes: how many (domain, shape) cells to validate on.", low=1, high=100_000
    )
    eval_images: int = setting(
        1000,
        "With --shapes: queries per cell in the final score.",
        low=1,
        high=100_000,
        free_on_resume=True,
    )
    eval_cells: int | None = setting(
        None,
        "With --shapes: score only a fixed sample of the cells.",
        low=1,
        high=10**6,
        free_on_resume=True,
    )
    support: str = setting(
        "auto",
        "The final score's support sets. With auto, methods that need no labels adapt on the "
        "queries themselves.",
        choices=("auto", "same_domain", "other_domain"),
        free_on_resume=True,
    )
    unbalanced: bool = setting(
        False,
        "In the final score, give classes unequal shares of the queries.",
        free_on_resume=True,
    )
    transductive: bool = setting(
        False,
        "In the final score, let a task's queries refine the classes together.",
        free_on_resume=True,
    )
    eval_split: str = setting(
        "test",
        "Classes for the final score. Use validation whenever the score informs a choice.",
        choices=("test", "validation"),
        free_on_resume=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tasks_per_step % self.tasks_per_group:
            raise UserError(
                f"--tasks_per_step ({self.tasks_per_step}) must be a multiple of "
                f"--tasks_per_group ({self.tasks_per_group})."
            )
        if len(set(self.ways_and_shots)) < len(self.shapes or ()):
            raise UserError("--shapes lists a shape twice. Remove one.")
        if self.train_shapes and not (self.shapes and self.for_training().shapes):
            raise UserError("--train_shapes goes with --shapes. Without it, use --train_way.")
        if self.initial_weights and (self.embedder or self.embedder_dir):
            raise UserError("--initial_weights is for runs with no embedder. Use --embedder_dir.")
        if self.unbalanced and self.shapes:
            raise UserError(
                "--unbalanced is for tasks of one --way and --shot. Leave out --shapes."
            )
        if not self.latents:
            raise UserError("--latents needs at least one name, such as z_y.")
        if self.pretrain_batch % self.pretrain_groups:
            raise UserError(
                f"--pretrain_batch ({self.pretrain_batch}) must be a multiple of "
                f"--pretrain_groups ({self.pretrain_groups})."
            )
        if self.oracle == "embedder" and not (self.embedder or self.embedder_dir):
            raise UserError("--oracle=embedder needs an --embedder. Without one, use --oracle=all.")

    def for_training(self) -> Config:
        """The config whose `shapes` are those of the training tasks."""
        return dataclasses.replace(self, shapes=self.train_shapes or self.shapes, train_shapes=None)

    @property
    def groups_per_step(self) -> int:
        return self.tasks_per_step // self.tasks_per_group

    @property
    def ways_and_shots(self) -> list[tuple[int, int]]:
        """`shapes` as numbers."""
        pairs = []
        for shape in self.shapes or ():
            match = re.fullmatch(r"(\d{1,4})\s*[xX×]\s*(\d{1,4})", shape)
            way, shot = map(int, match.groups()) if match else (0, 0)
            if not (2 <= way <= 1000 and 1 <= shot <= 1000):
                raise UserError(
                    f"--shapes takes a way from 2 and a shot from 1, each up to 1,000, as in "
                    f"5x1,10x5; got {shape!r}."
                )
            pairs.append((way, shot))
        return pairs

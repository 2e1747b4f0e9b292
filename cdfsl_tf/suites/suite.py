"""What a suite is made of."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Row:
    """A flagfile in the suite's folder, with the published accuracies.

    Attributes:
        support: if given, the row scores the flagfile's run again with this `--support`.
    """

    config: str
    published: tuple[float, ...] = ()
    seed: int = 0
    support: str | None = None

    @property
    def run_name(self) -> str:
        return f"{self.config}.seed{self.seed}" if self.seed else self.config

    @property
    def name(self) -> str:
        return f"{self.run_name}.{self.support}" if self.support else self.run_name


@dataclasses.dataclass(frozen=True)
class Claim:
    """That the row `better` scores higher than `worse`.

    Attributes:
        measure: `unseen` domains; the `average` or `worst` cell of a grid; or `learning`, the mean
            of the validation scores during training.
    """

    text: str
    better: str
    worse: str
    measure: str = "unseen"


@dataclasses.dataclass(frozen=True)
class Suite:
    """Its flagfiles are in `configs/<folder>`. `grid` says that they are scored with `--shapes`."""

    folder: str
    rows: tuple[Row, ...]
    claims: tuple[Claim, ...]
    grid: bool = False

"""Table 1 and the ablations of Zhang et al."""

from cdfsl_tf.suites.suite import Claim, Row, Suite

# AA, WCA and, where the paper gives it, BCA.
_PUBLISHED: dict[str, dict[str, tuple[float, ...]]] = {
    "rotated_mnist": {
        "erm": (0.819, 0.620),
        "arm": (0.971, 0.940),
        "mbb": (0.928, 0.800),
        "maml": (0.928, 0.872),
        "ddml": (0.981, 0.959),
    },
    "affnist": {
        "erm": (0.922, 0.835),
        "arm": (0.963, 0.905),
        "mbb": (0.940, 0.823),
        "maml": (0.936, 0.802),
        "ddml": (0.983, 0.934),
    },
    "rotated_tiny_imagenet_c": {
        "erm": (0.503, 0.373, 0.567),
        "arm": (0.513, 0.350, 0.582),
        "mbb": (0.510, 0.340, 0.580),
        "maml": (0.498, 0.307, 0.572),
        "ddml": (0.541, 0.427, 0.627),
    },
}
_MNIST, _TINY = "rotated_mnist", "rotated_tiny_imagenet_c"
_FURTHER = ("ddml_labelled", "arm_bn", "arm_ll")
_ADAPTIVE = [f"{_MNIST}_{method}" for method in ("arm", "mbb", "maml", "ddml", *_FURTHER)]

TABLE = Suite(
    folder="ddml",
    grid=True,
    rows=(
        *(
            Row(f"{data}_{x}", figures)
            for data in _PUBLISHED
            for x, figures in _PUBLISHED[data].items()
        ),
        *(Row(f"{_MNIST}_{x}", seed=seed) for x in ("erm", "arm", "ddml") for seed in (1, 2)),
        *(Row(f"{_MNIST}_{x}") for x in _FURTHER),
        *(
            Row(x, support=support)
            for x in _ADAPTIVE
            for support in ("same_domain", "other_domain")
        ),
    ),
    claims=(
        *(
            Claim(f"DDML beats {x.upper()}", f"{data}_ddml", f"{data}_{x}", measure)
            for data in _PUBLISHED
            for x in ("erm", "arm", "mbb", "maml")
            for measure in ("average", "worst")
        ),
        *(
            Claim("DDML learns faster than ARM", f"{data}_ddml", f"{data}_arm", "learning")
            for data in _PUBLISHED
        ),
        *(
            Claim(
                f"Labelled, it beats {x.upper()}",
                f"{_MNIST}_ddml_labelled",
                f"{_MNIST}_{x}",
                "average",
            )
            for x in ("mbb", "maml")
        ),
        *(
            Claim(
                "The support's domain matters", f"{x}.same_domain", f"{x}.other_domain", "average"
            )
            for x in _ADAPTIVE
        ),
    ),
)

DIMENSIONS = Suite(
    folder="ddml",
    grid=True,
    rows=tuple(Row(f"dimensions{count}_data{share}") for share in (20, 100) for count in (1, 3, 5)),
    claims=tuple(
        Claim("Five dimensions beat one", f"dimensions5_data{x}", f"dimensions1_data{x}", "average")
        for x in (20, 100)
    ),
)

CHANNELS = Suite(
    folder="ddml",
    grid=True,
    rows=tuple(Row(f"channels{count}_{x}") for x in ("arm", "ddml") for count in (1, 5, 12)),
    # The paper finds no gain beyond five channels, so only a failure would contradict it.
    claims=tuple(
        Claim("Five channels are enough", f"channels5_{x}", f"channels12_{x}", "average")
        for x in ("arm", "ddml")
    ),
)

CONTROL = Suite(
    folder="ddml",
    grid=True,
    rows=(Row("dimensions5_data100"), Row("control")),
    claims=(Claim("Algorithm 2 helps", "dimensions5_data100", "control", "average"),),
)

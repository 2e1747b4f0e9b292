"""Linear probes: how much of the class and of the domain each latent holds."""

from collections.abc import Sequence

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from cdfsl_tf.data.image_set import ImageSet
from cdfsl_tf.evaluation import Embedder
from cdfsl_tf.methods.classifier import Classifier


def probe(features: np.ndarray, targets: np.ndarray, sources: np.ndarray) -> float:
    """A linear discriminant's accuracy on a quarter of the source images, fitted on the rest."""
    held_out = np.isin(sources, np.random.default_rng(0).permutation(np.unique(sources))[::4])
    # A little shrinkage copes with latent dimensions that have collapsed to a constant.
    linear = LinearDiscriminantAnalysis("lsqr", shrinkage=1e-4)
    linear.fit(features[~held_out], targets[~held_out])
    return round(float(linear.score(features[held_out], targets[held_out])), 4)


def probe_latents(
    model: Classifier, images: ImageSet, domains: Sequence[str]
) -> dict[str, dict[str, float]]:
    """Each latent's accuracy for `class` and `domain`, and under `chance` that of guessing."""
    rows = images.rows_in(domains)
    targets = {"class": images.labels[rows], "domain": images.domains[rows]}
    scores = {}
    for latent in model.LATENTS:
        features = Embedder(model.encoder([latent]), images.info.image_shape)(images.pixels, rows)
        sources = images.source_ids[rows]
        scores[latent] = {name: probe(features, x, sources) for name, x in targets.items()}
    scores["chance"] = {name: round(1 / len(np.unique(x)), 4) for name, x in targets.items()}
    return scores

import numpy as np

from cdfsl_tf.data.tasks import TaskSampler, TaskShape
from cdfsl_tf.methods.base import Support
from cdfsl_tf.objectives import with_embeddings


def test_it_starts_as_the_plain_backbone_and_the_context_then_matters(build, toy):
    modulated = build(method="film", embedder="diva", latents=("z_d",)).backbone
    images, context = toy.split("test").pixels[:3], np.ones((1, 64), np.float32)
    plain = modulated.network(images)
    np.testing.assert_allclose(modulated(images, context), plain, atol=1e-6)
    modulated.maps[3].kernel.assign(np.hstack([np.full((64, 64), 1 / 64), np.zeros((64, 64))]))
    np.testing.assert_allclose(modulated(images, context), 2 * plain, atol=1e-6)


def test_training_reads_the_context_that_adapt_computes(build, toy):
    model = build(method="film", embedder="diva", latents=("z_d",))
    images = with_embeddings(toy.split("train"), model.frozen, ["plain"])
    tasks, contexts = model.batches(TaskSampler(images, TaskShape(4, 1, 1), ["plain"]))(
        np.arange(2)
    )
    state = model.adapt(Support(tasks.support[1], np.eye(4, dtype=np.float32)))
    np.testing.assert_allclose(state["context"][0], contexts[1], atol=1e-5)

"""Runs in the peers' environment: reads one JSON request a line and prints one JSON answer."""

import json
import sys
import time

import numpy as np
import torch
import twins
from libraries import LIBRARIES


def make_twin(work, **variant):
    shape, way = work["image_shape"], work["way"]
    if work["method"] == "diva":
        return twins.Diva(work["classes"], work["domains"], **variant)
    if work["method"] in ("arm_cml", "ddml"):
        return twins.ArmCml(shape, work["classes"], **variant)
    if work["method"] == "leo":
        return twins.Leo(shape, way, frozen=work["embedder"] is not None)
    if work["method"] == "maml":
        return twins.Maml(shape, way, work["options"].get("inner_rate", 0.1), **variant)
    return twins.ProtoNet(shape, way)


def to_input(x, channels_last=False):
    """uint8 `[..., H, W, C]` as the twins' float `[..., C, H, W]`; other arrays unchanged."""
    if x.dtype != torch.uint8:
        return x if x.is_floating_point() else x.long()
    x = (x / 255).movedim(-1, -3)
    return x if channels_last else x.contiguous()


def draw(data, work, count):
    """`count` tasks, or single images for DIVA, from `[domains, classes, drawings, ...]`."""
    domains = torch.randint(data.shape[0], [count])
    if work["method"] == "diva":
        labels, drawings = (torch.randint(size, [count]) for size in data.shape[1:3])
        return {"images": data[domains, labels, drawings], "labels": labels, "domains": domains}
    way, shot, queries = work["way"], work["shot"], work["queries"]
    shot = 0 if work["method"] in ("arm_cml", "ddml") else shot
    classes = torch.rand(count, data.shape[1]).topk(way).indices
    drawings = torch.rand(count, way, data.shape[2]).topk(shot + queries).indices
    examples = data[domains[:, None, None], classes[..., None], drawings]
    batch = {}
    for name, part in zip(("support", "query"), examples.split([shot, queries], 2), strict=True):
        batch[name] = part.flatten(1, 2)
        batch[f"{name}_labels"] = (
            torch.arange(way).repeat_interleave(part.shape[2]).repeat(count, 1)
        )
    return batch


def twin_steps(data, work, bf16=False, channels_last=False, whole_step=False, **variant):
    """Trains a twin, yielding after each step. `whole_step` batches all of a step's tasks."""
    model = make_twin(work, **variant)
    if channels_last:
        model = model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    size = work["tasks_per_step" if whole_step else "tasks_per_group"]
    groups = work["tasks_per_step"] // size
    while True:
        optimizer.zero_grad()
        for _ in range(groups):
            batch = {k: to_input(x, channels_last) for k, x in draw(data, work, size).items()}
            with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
                loss = model.loss(batch, twins.Noise())
            (loss / groups).backward()
        if hasattr(model, "clip"):
            model.clip()
        optimizer.step()
        yield


def time_training(work, peer, variant, seconds):
    """Milliseconds a task, after one step of warming up."""
    grid = work["domains"], work["classes"], work["drawings"]
    if work["embedder"]:
        data = torch.randn(*grid, 64)
    else:
        data = torch.from_numpy(np.random.randint(0, 256, (*grid, *work["image_shape"]), np.uint8))
    steps = twin_steps(data, work, **variant) if peer == "twin" else LIBRARIES[peer](data, work)
    next(steps)
    start = time.perf_counter()
    for count, _ in enumerate(steps, 1):
        if (elapsed := time.perf_counter() - start) > seconds:
            return 1000 * elapsed / (count * work["tasks_per_step"])


class Replay:
    """Noise made from the uniform stream `[T, n]` that our side used."""

    def __init__(self, stream):
        self.stream = stream

    def uniform(self, like):
        size = like[0].numel()
        values, self.stream = self.stream[:, :size], self.stream[:, size:]
        return values.reshape(like.shape)

    def normal(self, like):
        return torch.special.ndtri(self.uniform(like))

    def dropout(self, x, rate):
        return x * (self.uniform(x) >= rate) / (1 - rate)


def compare_gradients(work, file):
    """How far the twin's loss and gradient are from ours, each relative to its size."""
    ours = {name: torch.from_numpy(x) for name, x in np.load(file).items()}
    for key in [name for name in ours if name.endswith("/context_kernel")]:  # One kernel here.
        joined = key.replace("context_kernel", "kernel")
        ours[joined] = torch.cat([ours[joined], ours.pop(key)], 2)
    model = make_twin(work)
    paths = model.paths()
    assert {f"gradient/{path}" for path in paths} == {x for x in ours if x.startswith("gradient/")}
    for path, (parameter, axes) in paths.items():
        parameter.data.permute(axes).copy_(ours[f"weight/{path}"])
    batch = {name[6:]: to_input(x) for name, x in ours.items() if name.startswith("batch/")}
    loss = model.loss(batch, Replay(ours["noise"]))
    loss.backward()
    theirs = torch.cat(
        [parameter.grad.permute(axes).flatten() for parameter, axes in paths.values()]
    )
    gradient = torch.cat([ours[f"gradient/{path}"].flatten() for path in paths])
    return {
        "loss": abs(loss.item() / ours["loss"].item() - 1),
        "gradient": ((theirs - gradient).norm() / gradient.norm()).item(),
    }


if __name__ == "__main__":
    torch.set_flush_denormal(True)  # As TensorFlow does.
    for line in sys.stdin:
        request = json.loads(line)
        function = {"time": time_training, "gradients": compare_gradients}[request.pop("do")]
        print(json.dumps(function(**request)), flush=True)

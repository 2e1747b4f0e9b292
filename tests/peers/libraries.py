"""Training loops on easyfsl and higher, written the way their documentation shows.

Each function yields after every optimiser step.
"""

import higher
import torch
import torch.nn.functional as F
from easyfsl.datasets import FewShotDataset
from easyfsl.methods import PrototypicalNetworks
from easyfsl.samplers import TaskSampler
from torch import nn

# easyfsl passes an argument that PyTorch has since removed.
torch.utils.data.Sampler.__init__ = lambda self, data_source=None: None


class Images(FewShotDataset):
    """uint8 `[classes, drawings, H, W, C]`, already in memory, so nothing is decoded."""

    def __init__(self, pixels):
        self.drawings = pixels.shape[1]
        self.images = pixels.flatten(0, 1).permute(0, 3, 1, 2).contiguous() / 255

    def __getitem__(self, index):
        return self.images[index], index // self.drawings

    def __len__(self):
        return len(self.images)

    def get_labels(self):
        return [index // self.drawings for index in range(len(self))]


def episodes(pixels, work):
    dataset = Images(pixels[0])
    sampler = TaskSampler(dataset, work["way"], work["shot"], work["queries"], n_tasks=10**9)
    collate = sampler.episodic_collate_fn
    return iter(torch.utils.data.DataLoader(dataset, batch_sampler=sampler, collate_fn=collate))


def conv4(channels, running_moments=True):
    layers = []
    for inputs in (channels, 64, 64, 64):
        norm = nn.BatchNorm2d(64, track_running_stats=running_moments)
        conv = nn.Conv2d(inputs, 64, 3, padding=1, bias=False)
        layers += [conv, norm, nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten())


def easyfsl_protonet(pixels, work):
    model, tasks = PrototypicalNetworks(conv4(pixels.shape[-1])), episodes(pixels, work)
    optimizer = torch.optim.Adam(model.parameters())
    while True:
        optimizer.zero_grad()
        for _ in range(work["tasks_per_step"]):
            support, support_labels, query, query_labels, _ = next(tasks)
            model.process_support_set(support, support_labels)
            F.cross_entropy(model(query), query_labels).backward()
        optimizer.step()
        yield


def higher_maml(pixels, work):
    backbone = conv4(pixels.shape[-1], running_moments=False)
    model, tasks = nn.Sequential(backbone, nn.Linear(64, work["way"])), episodes(pixels, work)
    optimizer = torch.optim.Adam(model.parameters())
    adapted = [p for p in model.parameters() if p.ndim > 1] + [model[1].bias]
    inner = torch.optim.SGD(adapted, lr=0.1)
    while True:
        optimizer.zero_grad()
        for _ in range(work["tasks_per_step"]):
            support, support_labels, query, query_labels, _ = next(tasks)
            with higher.innerloop_ctx(model, inner, copy_initial_weights=False) as (net, descent):
                for _ in range(5):
                    descent.step(F.cross_entropy(net(support), support_labels) * work["way"])
                F.cross_entropy(net(query), query_labels).backward()
        optimizer.step()
        yield


LIBRARIES = {"easyfsl": easyfsl_protonet, "higher": higher_maml}

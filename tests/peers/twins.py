"""Plain PyTorch twins of our methods, written from the papers and tuned for the CPU.

Each has `loss(batch, noise)` for one group of tasks, and `paths()`, which names our weights.
Images are float `[..., C, H, W]`. Convolutions follow the caller's autocast; heads are float32.
"""

import math

import torch
import torch.nn.functional as F
from torch import nn


class Noise:
    """PyTorch's own generators."""

    def normal(self, like):
        return torch.randn_like(like)

    def dropout(self, x, rate):
        return F.dropout(x, rate)


class ConvNet(nn.Module):
    """Blocks of conv, batch norm, pool and ReLU; pooling first is the cheaper order."""

    def __init__(self, channels, filters=(64,) * 4, size=3, padding=1):
        super().__init__()
        self.convs = nn.ModuleList(
            nn.Conv2d(a, b, size, padding=padding, bias=False)
            for a, b in zip((channels, *filters), filters, strict=False)
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(count) for count in filters)

    def forward(self, x):
        for conv, norm in zip(self.convs, self.norms, strict=True):
            x = F.relu(F.max_pool2d(norm(conv(x)), 2))
        return x.permute(0, 2, 3, 1).flatten(1).float()

    def paths(self, prefix):
        return block_paths(prefix, self.convs, self.norms, (2, 3, 1, 0))


def block_paths(prefix, convs, norms, axes):
    """Our path of each parameter, with the order of axes that gives our layout."""
    paths = {}
    for i, (conv, norm) in enumerate(zip(convs, norms, strict=True)):
        paths[f"{prefix}/block{i}/kernel"] = conv.weight, axes
        paths[f"{prefix}/block{i}/gamma"] = norm.weight, (0,)
        paths[f"{prefix}/block{i}/beta"] = norm.bias, (0,)
    return paths


def linear_paths(prefix, linear):
    bias = {} if linear.bias is None else {f"{prefix}/bias": (linear.bias, (0,))}
    return {f"{prefix}/kernel": (linear.weight, (1, 0)), **bias}


def float32():
    return torch.autocast("cpu", enabled=False)


def embedding_size(shape):
    return 64 * (shape[0] // 16) * (shape[1] // 16)


def embed(backbone, support, query):
    """All the group's images in one pass."""
    x = torch.cat([support, query], 1)
    if backbone is not None:
        x = backbone(x.flatten(0, 1)).unflatten(0, x.shape[:2])
    return x.split([support.shape[1], query.shape[1]], 1)


def class_means(one_hot, x):
    return (one_hot / one_hot.sum(-2, keepdim=True)).mT @ x


class ProtoNet(nn.Module):
    def __init__(self, shape, way):
        super().__init__()
        self.backbone, self.way = ConvNet(shape[2]), way

    def loss(self, batch, noise):
        support, query = embed(self.backbone, batch["support"], batch["query"])
        with float32():
            centres = class_means(F.one_hot(batch["support_labels"], self.way).float(), support)
            logits = 2 * query @ centres.mT - centres.square().sum(-1)[:, None]
            return F.cross_entropy(logits.flatten(0, 1), batch["query_labels"].flatten())

    def paths(self):
        return self.backbone.paths("backbone")


class Maml(nn.Module):
    """Five second-order steps, with queries normalised by their own moments as published."""

    def __init__(self, shape, way, rate, vmap=False):
        super().__init__()
        self.backbone, self.rate, self.vmap = ConvNet(shape[2]), rate, vmap
        self.kernel = nn.Parameter(torch.zeros(embedding_size(shape), way))
        self.bias = nn.Parameter(torch.zeros(way))

    def logits(self, weights, x):
        *kernels, head, bias = weights
        for kernel, norm in zip(kernels, self.backbone.norms, strict=True):
            x = F.conv2d(x, kernel, padding=1)
            x = x.float() if self.vmap else x  # Batch norm under vmap cannot mix precisions.
            x = F.batch_norm(x, None, None, norm.weight, norm.bias, training=True)
            x = F.relu(F.max_pool2d(x, 2))
        with float32():
            return x.permute(0, 2, 3, 1).flatten(1).float() @ head + bias

    def task_loss(self, support, support_labels, query, query_labels):
        def support_loss(weights):
            return F.cross_entropy(self.logits(weights, support), support_labels) * len(self.bias)

        weights = [conv.weight for conv in self.backbone.convs] + [self.kernel, self.bias]
        for _ in range(5):
            if self.vmap:
                gradients = torch.func.grad(support_loss)(weights)
            else:
                gradients = torch.autograd.grad(support_loss(weights), weights, create_graph=True)
            weights = [w.sub(g, alpha=self.rate) for w, g in zip(weights, gradients, strict=True)]
        return F.cross_entropy(self.logits(weights, query), query_labels)

    def loss(self, batch, noise):
        fields = [batch[name] for name in ("support", "support_labels", "query", "query_labels")]
        if self.vmap:
            return torch.vmap(self.task_loss)(*fields).mean()
        return torch.stack([self.task_loss(*task) for task in zip(*fields, strict=True)]).mean()

    def paths(self):
        head = {"maml/kernel": (self.kernel, (0, 1)), "maml/bias": (self.bias, (0,))}
        return self.backbone.paths("backbone") | head


class ArmCml(nn.Module):
    """With `merged`, it convolves a task's mean and its context once, as we do."""

    def __init__(self, shape, classes, merged=False):
        super().__init__()
        self.merged, self.channels = merged, shape[2]
        self.context = ConvNet(shape[2], (64, 64), 5, 2)
        self.last = nn.Conv2d(64, 12, 5, padding=2)
        self.predictor = ConvNet(shape[2] + 12, (128, 128), 5, 0)
        self.top, self.head = nn.Linear(128, 200), nn.Linear(200, classes)

    def loss(self, batch, noise):
        tasks = batch["query"].shape[:2]
        x = hidden = batch["query"].flatten(0, 1)
        for conv, norm in zip(self.context.convs, self.context.norms, strict=True):
            hidden = F.relu(norm(conv(hidden)))
        (first, second), norms = self.predictor.convs, self.predictor.norms
        if self.merged:
            maps = self.last(hidden.unflatten(0, tasks).mean(1))
            own, added = first.weight.split([self.channels, 12], 1)
            y = F.conv2d(x, own).unflatten(0, tasks) + F.conv2d(maps, added)[:, None]
            y = y.flatten(0, 1)
        else:
            maps = self.last(hidden).unflatten(0, tasks).mean(1)
            y = first(torch.cat([x.to(maps.dtype), maps.repeat_interleave(tasks[1], 0)], 1))
        y = F.relu(F.max_pool2d(norms[0](y), 2))
        y = F.relu(F.max_pool2d(norms[1](second(y)), 2))
        with float32():
            logits = self.head(F.relu(self.top(y.float().mean((2, 3)))))
            return F.cross_entropy(logits, batch["query_labels"].flatten())

    def paths(self):
        paths = self.context.paths("context_net") | self.predictor.paths("backbone")
        paths["context_net/last/kernel"] = self.last.weight, (2, 3, 1, 0)
        paths["context_net/last/bias"] = self.last.bias, (0,)
        return paths | linear_paths("backbone/top", self.top) | linear_paths("head", self.head)


class Leo(nn.Module):
    """With the default settings, batched over tasks, and with our shortcut in the relation net."""

    def __init__(self, shape, way, frozen=False):
        super().__init__()
        self.backbone, self.way = None if frozen else ConvNet(shape[2]), way
        size = 64 if frozen else embedding_size(shape)
        shapes = {"encoder": (size, 64), "decoder": (64, 2 * size)}
        shapes |= {f"relation{i}": (128, 128) for i in range(3)}
        self.matrices = nn.ParameterDict(
            {name: nn.init.xavier_uniform_(torch.empty(shape)) for name, shape in shapes.items()}
        )
        self.latent_rates = nn.Parameter(torch.ones(64))
        self.finetune_rates = nn.Parameter(torch.full([size], 0.001))

    def loss(self, batch, noise):
        support, query = embed(self.backbone, batch["support"], batch["query"])
        with float32():
            return self.head(F.normalize(support, dim=-1), F.normalize(query, dim=-1), batch, noise)

    def head(self, support, query, batch, noise):
        m, one_hot = self.matrices, F.one_hot(batch["support_labels"], self.way).float()
        averager = (one_hot / one_hot.sum(-2, keepdim=True)).mT

        def gaussian(parameters, offset):
            mean, raw = parameters.chunk(2, -1)
            deviation = (raw.clamp(max=2).exp() - 1 + offset).clamp(min=1e-10)
            epsilon = noise.normal(mean)
            return mean + deviation * epsilon, epsilon, deviation

        def decode(z):
            return gaussian(z @ m["decoder"], math.sqrt(2 / (support.shape[-1] + self.way)))[0]

        def loss(x, labels, w, reduction):
            logits = noise.dropout(x, 0.5) @ (averager @ w).mT
            return F.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction=reduction)

        def gradient(w, x):
            value = loss(support, batch["support_labels"], w, "sum")
            return torch.autograd.grad(value, x, create_graph=True)[0]

        u = noise.dropout(support, 0.5) @ m["encoder"]
        pairs = (u @ m["relation0"][:64])[:, :, None] + (u @ m["relation0"][64:])[:, None]
        related = F.relu(F.relu(pairs) @ m["relation1"]).mean(2)
        start, epsilon, deviation = gaussian(one_hot @ (averager @ related @ m["relation2"]), 0)
        z = start
        for _ in range(5):
            z = z - self.latent_rates * gradient(decode(z), z)
        w = decode(z)
        for _ in range(5):
            w = w - self.finetune_rates * gradient(w, w)

        kl = (start.square() - epsilon.square()) / 2 - deviation.log()
        rows = F.normalize(m["decoder"], dim=1)
        return (
            loss(query, batch["query_labels"], w, "mean")
            + 1e-3 * kl.mean()
            + 1e-9 * F.mse_loss(start, z.detach())
            + 1e-8 * sum(matrix.square().sum() for matrix in m.values()) / 2
            + 1e-3 * (rows @ rows.T - torch.eye(64)).square().mean()
        )

    def clip(self):
        gradients = [parameter.grad for parameter in self.parameters()]
        torch._foreach_clamp_min_(gradients, -0.1)
        torch._foreach_clamp_max_(gradients, 0.1)
        norms = torch.stack(torch._foreach_norm(gradients))
        torch._foreach_mul_(gradients, (0.1 / norms.clamp(min=0.1)).unbind())

    def paths(self):
        paths = {f"leo/{name}": (matrix, (0, 1)) for name, matrix in self.matrices.items()}
        paths["leo/latent_rates"] = self.latent_rates, (0,)
        paths["leo/finetune_rates"] = self.finetune_rates, (0,)
        return paths | (self.backbone.paths("backbone") if self.backbone else {})


class Gaussian(nn.Module):
    def __init__(self, body, size):
        super().__init__()
        self.body, self.mean, self.deviation = body, nn.Linear(size, 64), nn.Linear(size, 64)

    def forward(self, x):
        hidden = self.body(x)
        with float32():
            deviation = F.softplus(self.deviation(hidden)) + 1e-7
            return torch.distributions.Normal(self.mean(hidden), deviation, validate_args=False)

    def paths(self, prefix, body_prefix):
        heads = linear_paths(f"{prefix}/mean", self.mean)
        heads |= linear_paths(f"{prefix}/deviation", self.deviation)
        return self.body.paths(body_prefix) | heads


class DenseBlock(nn.Module):
    def __init__(self, inputs, units):
        super().__init__()
        self.linear, self.norm = nn.Linear(inputs, units, bias=False), nn.BatchNorm1d(units)

    def forward(self, x):
        with float32():
            return F.relu(self.norm(self.linear(x)))

    def paths(self, prefix):
        norm = {"gamma": self.norm.weight, "beta": self.norm.bias}
        paths = {f"{prefix}/norm/{name}": (weight, (0,)) for name, weight in norm.items()}
        return paths | linear_paths(f"{prefix}/linear", self.linear)


class Diva(nn.Module):
    """The slim decoder at 28×28. `merged` folds each upsampling into its kernel, as we do."""

    def __init__(self, classes, domains, merged=False):
        super().__init__()
        self.classes, self.domains, self.merged = classes, domains, merged
        self.encoders = nn.ModuleDict(
            {name: Gaussian(ConvNet(1, (32, 64), 5, 0), 1024) for name in ("z_d", "z_x", "z_y")}
        )
        self.domain_prior = Gaussian(DenseBlock(domains, 64), 64)
        self.class_prior = Gaussian(DenseBlock(classes, 64), 64)
        self.domain_head, self.class_head = nn.Linear(64, domains), nn.Linear(64, classes)
        self.hidden, self.logits = DenseBlock(192, 1024), nn.Linear(16, 1)
        self.ups = nn.ModuleList(nn.ConvTranspose2d(64, count, 5, bias=False) for count in (64, 16))
        self.norms = nn.ModuleList(nn.BatchNorm2d(count) for count in (64, 16))

    def upsample(self, x, conv):
        if not self.merged:
            return conv(F.interpolate(x, scale_factor=2))
        wide = sum(F.pad(conv.weight, (i, 1 - i, j, 1 - j)) for i in (0, 1) for j in (0, 1))
        return F.conv_transpose2d(x, wide, stride=2)

    def loss(self, batch, noise):
        images, labels, domains = batch["images"], batch["labels"], batch["domains"]
        priors = {
            "z_d": self.domain_prior(F.one_hot(domains, self.domains).float()),
            "z_x": torch.distributions.Normal(0.0, 1.0, validate_args=False),
            "z_y": self.class_prior(F.one_hot(labels, self.classes).float()),
        }
        z, total = {}, 0
        for name, prior in priors.items():
            posterior = self.encoders[name](images)
            z[name] = posterior.loc + posterior.scale * noise.normal(posterior.loc)
            total = total + (posterior.log_prob(z[name]) - prior.log_prob(z[name])).sum()
        x = self.hidden(torch.cat(list(z.values()), 1)).view(-1, 4, 4, 64).permute(0, 3, 1, 2)
        for conv, norm in zip(self.ups, self.norms, strict=True):
            x = F.relu(norm(self.upsample(x, conv)))
        with float32():
            logits = self.logits(x.permute(0, 2, 3, 1).float()).permute(0, 3, 1, 2)
            total = total + F.binary_cross_entropy_with_logits(logits, images, reduction="sum")
            return (
                total / len(images)
                + 2000 * F.cross_entropy(self.domain_head(F.relu(z["z_d"])), domains)
                + 3500 * F.cross_entropy(self.class_head(F.relu(z["z_y"])), labels)
            )

    def paths(self):
        paths = block_paths("decoder", self.ups, self.norms, (2, 3, 0, 1))
        paths |= self.hidden.paths("decoder/hidden") | linear_paths("decoder/logits", self.logits)
        for name, encoder in self.encoders.items():
            paths |= encoder.paths(name, f"{name}_backbone")
        for name in ("domain", "class"):
            prior, head = f"{name}_prior", f"{name}_head"
            paths |= getattr(self, prior).paths(prior, f"{prior}/hidden")
            paths |= linear_paths(head, getattr(self, head))
        return paths

"""GUES's step in eager PyTorch, as the benchmark's baseline and the tests' reference."""

import torch
from torch import nn
from torch.nn import functional

MEAN = torch.tensor([0.485, 0.456, 0.406])[:, None, None]
STD = torch.tensor([0.229, 0.224, 0.225])[:, None, None]


class Generator(nn.Module):
    def __init__(self, width: int = 128, side: int = 224, num_latents: int = 10) -> None:
        super().__init__()
        down: list[nn.Module] = []
        up: list[nn.Module] = []
        widths = [3, width, 2 * width, 4 * width, 8 * width]
        for i in range(4):
            down += [nn.Conv2d(widths[i], widths[i + 1], 4, 2, 1)]
            down += [nn.BatchNorm2d(widths[i + 1]), nn.ReLU(inplace=True)]
        for i, padding, extra in (4, 2, 0), (3, 1, 0), (2, 2, 1):
            up += [nn.ConvTranspose2d(widths[i], widths[i - 1], 5, 2, padding, extra)]
            up += [nn.BatchNorm2d(widths[i - 1]), nn.ReLU(inplace=True)]
        grid = 8 * width, side // 8, side // 8
        self.encoder = nn.Sequential(*down, nn.Flatten())
        self.mean = nn.Linear(8 * width * (side // 16) ** 2, num_latents)
        self.log_variance = nn.Linear(self.mean.in_features, num_latents)
        self.expand = nn.Linear(num_latents, grid[0] * grid[1] * grid[2])
        last = nn.ConvTranspose2d(width, 3, 5, 1, 1)
        self.decoder = nn.Sequential(nn.Unflatten(1, grid), *up, last, nn.Sigmoid())

    def forward(self, x: torch.Tensor, noise: torch.Tensor) -> tuple[torch.Tensor, ...]:
        code = self.encoder(x)
        mean, log_variance = self.mean(code), self.log_variance(code)
        latents = mean + noise * (log_variance / 2).exp()
        return self.decoder(self.expand(latents)), mean, log_variance


def saliency(images: torch.Tensor) -> torch.Tensor:
    grey = (images * images.new_tensor([0.2989, 0.587, 0.114])[:, None, None]).sum(1, keepdim=True)
    total = torch.zeros_like(grey)
    for radius in 1, 3, 7:
        sums, counts = (
            functional.avg_pool2d(x, 2 * radius + 1, 1, radius, divisor_override=1)
            for x in (grey, torch.ones_like(grey[:1]))
        )
        total += (grey - (sums - grey) / (counts - 1)).relu()
    return total / total.amax((2, 3), keepdim=True)


def step(
    generator: Generator,
    optimizer: torch.optim.Optimizer,
    images: torch.Tensor,
    noise: torch.Tensor,
) -> tuple[torch.Tensor, ...]:
    """Updates on images [B, 3, S, S] in [0, 1]. Returns the two losses and the adapted images."""
    centre, scale = MEAN.to(images), STD.to(images)
    x, target = (images - centre) / scale, (saliency(images) - centre) / scale
    output, mean, log_variance = generator(x, noise)
    error = 1e-4 / 2 * functional.mse_loss(0.8 * x + 0.2 * output, target, reduction="sum") / len(x)
    kl = -0.5 * (1 + log_variance - mean**2 - log_variance.exp()).sum() / len(x)
    optimizer.zero_grad()
    (error + kl).backward()
    nn.utils.clip_grad_norm_(generator.parameters(), 20_000)
    optimizer.step()
    with torch.no_grad():
        adapted = 0.8 * x + 0.2 * generator(x, 0 * noise)[0]
    return error.detach(), kl.detach(), centre + scale * adapted

"""The DG-ADR step and inference in PyTorch, on one device, in the released style and tuned.

Released style is eager float32, with Pillow augmentation in loader workers and mining in a
Python loop. Tuned is channels-last with vectorized mining, bfloat16 where the processor has
it, drjax's allocator setting, and `torch.compile` on a GPU.
"""

from pathlib import Path
from typing import Any

import torch
import torchvision
from PIL import Image
from torch.nn import functional
from torchvision import transforms

from benchmarks import timing
from drjax.data import manifest
from drjax.data.images import photographs
from drjax.data.labels import label_tables
from drjax.models import imagenet

MARGIN, NUM_NEIGHBORS, ALIGNMENT_WEIGHT, FOCAL_WEIGHT = 0.1, 5, 10.0, 6.4


class Photographs(torch.utils.data.Dataset):
    def __init__(self, root: Path, size: int, is_training: bool) -> None:
        self.rows = [
            (folder / row.image, row.grade, domain)
            for domain, folder in enumerate(sorted(root.iterdir()))
            for row in label_tables.require(folder / manifest.LABELS, {}).rows.itertuples()
        ]
        tensor = [
            transforms.ToTensor(),
            transforms.Normalize(imagenet.MEAN, imagenet.STD),
        ]
        random = [
            transforms.RandomResizedCrop(size),
            transforms.RandomHorizontalFlip(),
            transforms.RandomVerticalFlip(),
            transforms.TrivialAugmentWide(),
            *tensor,
            transforms.RandomErasing(0.2),
        ]
        plain = [transforms.Resize((size, size)), *tensor]
        self.augment = transforms.Compose(random if is_training else plain)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int, int]:
        path, grade, domain = self.rows[index]
        with Image.open(path) as image:
            return self.augment(image.convert("RGB")), grade, domain


def looped_alignment(x: torch.Tensor, grades: torch.Tensor, domains: torch.Tensor) -> torch.Tensor:
    def nearest(anchor: torch.Tensor, candidates: torch.Tensor) -> torch.Tensor:
        if len(candidates) == 0:
            return anchor.new_zeros(())
        distances = 1 - functional.cosine_similarity(anchor[None], candidates)
        return distances.sort().values[:NUM_NEIGHBORS].mean()

    hinges = []
    for i, anchor in enumerate(x):
        positive = grades == grades[i]
        negative = ~positive & (domains == domains[i])
        positive[i] = False
        hinges.append((nearest(anchor, x[positive]) - nearest(anchor, x[negative]) + MARGIN).relu())
    return torch.stack(hinges).mean()


def vector_alignment(x: torch.Tensor, grades: torch.Tensor, domains: torch.Tensor) -> torch.Tensor:
    unit = functional.normalize(x)
    distances = 1 - unit @ unit.T

    def nearest(mask: torch.Tensor) -> torch.Tensor:
        values = distances.where(mask, torch.inf).topk(min(NUM_NEIGHBORS, len(x)), largest=False)[0]
        found = values.isfinite()
        return values.where(found, 0).sum(1) / found.sum(1).clamp(min=1)

    same = grades[:, None] == grades
    others = ~torch.eye(len(x), dtype=torch.bool, device=x.device)
    negative = ~same & (domains[:, None] == domains)
    return (nearest(same & others) - nearest(negative) + MARGIN).relu().mean()


def start(
    root: Path, batch_size: int, size: int, tuned: bool, is_training: bool
) -> timing.Workload:
    on_gpu = torch.cuda.is_available()
    device = "cuda" if on_gpu else "cpu"
    # Emulated bfloat16 is many times slower than float32, which nobody would call tuned.
    half = tuned and (on_gpu or torch.ops.mkldnn._is_mkldnn_bf16_supported())
    layout = torch.channels_last if tuned else torch.contiguous_format
    torch.backends.cudnn.benchmark = tuned
    backbone = torchvision.models.resnet50()
    backbone.fc = torch.nn.Identity()
    backbone, head = backbone.to(device, memory_format=layout), torch.nn.Linear(2048, 5).to(device)
    weights = [*backbone.parameters(), *head.parameters()]
    optimizer = torch.optim.SGD(weights, 1e-3, momentum=0.9, weight_decay=5e-4, nesterov=True)
    alignment = vector_alignment if tuned else looped_alignment

    def objective(
        images: torch.Tensor, grades: torch.Tensor, domains: torch.Tensor
    ) -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=half):
            features = backbone(images.to(memory_format=layout)).float()
        entropies = functional.cross_entropy(head(features), grades, reduction="none")
        focal = ((1 - torch.exp(-entropies)) ** 2 * entropies).mean()
        return FOCAL_WEIGHT * focal + ALIGNMENT_WEIGHT * alignment(features, grades, domains)

    def probability(images: torch.Tensor) -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=half):
            return head(backbone(images.to(memory_format=layout))).float().softmax(1)[0, 0]

    backbone.train(is_training)
    compute: Any = objective if is_training else probability
    compute = torch.compile(compute) if tuned and on_gpu else compute

    def step(batch: list[torch.Tensor]) -> torch.Tensor:
        batch = [tensor.to(device, non_blocking=tuned) for tensor in batch]
        if not is_training:
            with torch.no_grad():
                return compute(batch[0])
        loss = compute(*batch)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss.detach()

    data, workers = Photographs(root, size, is_training), min(photographs.num_cores(), 16)
    order = torch.utils.data.RandomSampler(data, num_samples=10**9)
    loader = torch.utils.data.DataLoader(
        data, batch_size, sampler=order, num_workers=workers, pin_memory=on_gpu
    )
    name = torch.cuda.get_device_name() if on_gpu else "cpu"
    details = {
        "device": f"1 x {name}, PyTorch {torch.__version__}",
        "precision": "bfloat16" if half else "float32",
    }
    peak = torch.cuda.max_memory_allocated if on_gpu else lambda: None
    return timing.Workload(iter(loader), step, batch_size, details, peak)

"""What Stable Diffusion's autoencoder leaves of lesions at 512 px, and what DR-Aug puts back.

LESIONS is a folder of photographs and masks, as `findings.lesions` takes it. A lesion's contrast is
the difference in green between it and the retina around it. The reconstructions are kept in --out,
and are not made again.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy import ndimage

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from drjax import records
from drjax.data import lesion_masks
from drjax.data.images import photographs
from drjax.diffusion import img2img, loading, spots, tiny
from drjax.runtime import files

SIDE = 512
_SMALL_PIXELS = 20
_VISIBLE_CONTRAST = 3  # Of 255. The share that is left of a fainter lesion is mostly noise.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lesions", type=Path)
    parser.add_argument("--autoencoder", default="stabilityai/sd-vae-ft-mse")
    parser.add_argument("--count", type=int, default=81, help="photographs, drawn at random")
    parser.add_argument("--out", type=Path, default=Path("runs/round-trip"))
    options = parser.parse_args()
    masked = lesion_masks.read(options.lesions, SIDE)
    model = loading.load(tiny.NAME, options.autoencoder)
    reconstruct = img2img.make(model.networks, img2img.Sampling(0, 0, 1, "pndm"))
    tokens, seeds = model.tokenizer(["", ""])[None], np.zeros(1, np.int32)
    rows = []
    for number in np.random.default_rng(0).permutation(len(masked.pixels))[: options.count]:
        parent, bits = masked.pixels[number, ..., :3], masked.pixels[number, ..., 3]
        path = options.out / f"{number}.png"
        if not path.exists():
            (image,) = np.asarray(reconstruct(model.weights, parent[None], tokens, seeds))
            with files.atomic(path) as partial:
                partial.write_bytes(photographs.encode(np.round(255 * image).astype(np.uint8)))
        versions = _versions(parent, np.asarray(Image.open(path)))
        for bit, lesion in enumerate(masked.lesions):
            for row in contrasts(versions, (bits >> bit) & 1 > 0, bits > 0):
                rows.append({"photograph": number, "lesion": records.LESIONS[lesion], **row})
    print(summary(pd.DataFrame(rows)).to_string())


def _versions(parent: np.ndarray, decoded: np.ndarray) -> dict[str, np.ndarray]:
    # The median stands for a variant from which diffusion has taken every small spot.
    wiped = ndimage.median_filter(decoded, (9, 9, 1))
    return {
        "parent": parent,
        "round trip": decoded,
        "restored": spots.restore(decoded, parent),
        "wiped": wiped,
        "wiped and restored": spots.restore(wiped, parent),
    }


def contrasts(
    versions: dict[str, np.ndarray], mask: np.ndarray, any_lesion: np.ndarray
) -> list[dict[str, float]]:
    """Returns each lesion's `pixels`, and its contrast in every version."""
    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    rows = []
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        near = tuple(slice(max(side.start - 5, 0), side.stop + 5) for side in box)
        own = labels[near] == number
        distance = ndimage.distance_transform_edt(~own)
        ring = (distance > 2) & (distance <= 5) & ~any_lesion[near]
        if ring.any():
            greens = {name: image[near][..., 1] for name, image in versions.items()}
            found = {
                name: green[own].mean() - np.median(green[ring]) for name, green in greens.items()
            }
            rows.append({"pixels": own.sum(), **found})
    return rows


def summary(table: pd.DataFrame) -> pd.DataFrame:
    """Returns the median share of contrast that is left, and the share that keep under half."""
    visible = table[table["parent"].abs() >= _VISIBLE_CONTRAST]
    shares = visible.loc[:, "round trip":].div(visible["parent"], axis=0)
    sizes = np.where(visible["pixels"] <= _SMALL_PIXELS, "small", "large")
    groups = [visible["lesion"], sizes]
    left, faded = shares.groupby(groups).median(), (shares < 0.5).groupby(groups).mean()
    print(f"{len(visible)} of {len(table)} lesions in {table['photograph'].nunique()} photographs.")
    cells = left.map("{:.0%}".format) + " / " + faded.map("{:.0%}".format)
    return cells.assign(count=shares.groupby(groups).size())


if __name__ == "__main__":
    main()

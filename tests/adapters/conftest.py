import numpy as np
import pytest
from PIL import Image

from drjax.data import phantom
from drjax.data.images import crop


@pytest.fixture(scope="session")
def eyes():
    """Eight batches of six crops, at 32 px."""
    random = np.random.default_rng(0)
    drawn = (phantom.draw(random, i % 5, phantom.CAMERAS["rose"], False) for i in range(48))
    return np.stack([crop.square(Image.fromarray(eye), 32) for eye in drawn]).reshape(
        8, 6, 32, 32, 3
    )

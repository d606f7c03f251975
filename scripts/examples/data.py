"""Sum squares with Ray Data."""

import numpy as np
import ray


def square(batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {"square": batch["id"] ** 2}


print("sum of squares:", ray.data.range(1000, override_num_blocks=4).map_batches(square).sum("square"))

"""The refiner's weights, which ship in the package."""

from functools import cache

import h5py
import numpy as np

from sepcli.numeric.arrays import Array
from sepcli.separation.masking.refiner import Across, Local, Refiner
from sepcli.storage import hdf5
from sepcli.storage.models import BUILT_IN

WEIGHTS = BUILT_IN.with_name("refiner.h5")


def _arrays(group: h5py.Group) -> dict[str, Array]:
    return {name: np.array(part, np.float32) for name, part in group.items() if name != "layers"}


@cache
def read_refiner() -> Refiner:
    with hdf5.read(WEIGHTS, "refiner") as file:
        groups = [file[f"layers/{n}"] for n in range(len(file["layers"]))]
        layers = tuple((Local if "dilation" in group else Across)(**_arrays(group)) for group in groups)
        return Refiner(layers=layers, **_arrays(file))

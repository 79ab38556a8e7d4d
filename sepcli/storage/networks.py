"""Network files: an ONNX graph with its role and credits."""

from functools import cache
from os import PathLike
from pathlib import Path

import h5py
import numpy as np

from sepcli.errors import SepcliError
from sepcli.models.network import Network, NetworkRole
from sepcli.runtime import atomic
from sepcli.storage import DATA_DIRECTORY, hdf5

PYANNOTE_REPOSITORY = "onnx-community/pyannote-segmentation-3.0"
PYANNOTE_FILE = "onnx/model.onnx"


def write_network(file: h5py.File, network: Network, credits: str) -> None:
    file.attrs.update(role=str(network.role), credits=credits)
    file["onnx"] = np.frombuffer(network.graph, np.uint8)


def read_network(role: NetworkRole, path: Path | None = None) -> Network:
    """The network in `path`, or the built-in one."""
    if path is None:
        return _read_built_in_network(role)
    with hdf5.read(path, "network") as file:
        if (stored_role := NetworkRole(file.attrs["role"])) != role:
            raise SepcliError(
                f"{atomic.get_display_name(path)}: is a {stored_role} network, not a {role} network"
            )
        return Network(role, file["onnx"][:].tobytes())


@cache
def _read_built_in_network(role: NetworkRole) -> Network:
    return read_network(role, DATA_DIRECTORY / f"{role}.h5")


def read_pyannote_network(source: str | PathLike[str]) -> Network:
    """pyannote's segmentation: `pyannote` downloads it; otherwise `source` is its ONNX file or repository's copy."""
    if source == "pyannote":
        try:
            from huggingface_hub import hf_hub_download

            path = Path(hf_hub_download(PYANNOTE_REPOSITORY, PYANNOTE_FILE))
        except ImportError:
            raise SepcliError(
                "segmentation=pyannote needs huggingface_hub; install sepcli's `hub` extra"
            ) from None
        except OSError as error:
            raise SepcliError(
                f"{PYANNOTE_REPOSITORY}: cannot be downloaded ({error}); give a copy's path"
            ) from error
    else:
        path = Path(source) / PYANNOTE_FILE if Path(source).is_dir() else Path(source)
    if not path.is_file():
        raise SepcliError(f"{path}: does not exist; give `pyannote` or a copy of {PYANNOTE_REPOSITORY}")
    return Network(NetworkRole.SEGMENTATION, path.read_bytes())

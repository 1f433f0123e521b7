"""Reading torch's format from before 1.6, in which the papers' checkpoints are.

`torch.load` opens it only by letting the file run code. This builds dicts and tensors, and nothing else.
"""

import collections
import io
import pickle
from typing import Any

import torch
from torch import Tensor

from raygan.data.pickles import PlainUnpickler

_DTYPES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}
_HEADERS = 3  # A magic number, a version, and the sizes of C's types.
_COUNT_BYTES = 8


class _Unpickler(PlainUnpickler):
    def __init__(self, file: io.BytesIO, storages: dict[str, Tensor]) -> None:
        super().__init__(file)
        self._storages, self._bytes_left = storages, len(file.getbuffer())

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return collections.OrderedDict
            case "torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2":
                return lambda values, offset, shape, strides, *_: values[offset:].as_strided(shape, strides)
            case "torch._utils", "_rebuild_parameter":
                return lambda tensor, *_: tensor
            case "torch" | "torch.cuda", _ if name in _DTYPES:
                return _DTYPES[name]
        return super().find_class(module, name)

    def persistent_load(self, reference: Any) -> Tensor:
        """A storage, still empty: the values come after the pickles."""
        _, dtype, key, _, count, view = reference
        if key not in self._storages:
            self._bytes_left -= count * dtype.itemsize
            if self._bytes_left < 0:
                raise pickle.UnpicklingError("its tensors are larger than the file")
            self._storages[key] = torch.zeros(count, dtype=dtype)
        return self._storages[key][view[1] if view else 0 :]


def load_legacy(content: bytes) -> Any:
    file, storages = io.BytesIO(content), dict[str, Tensor]()
    state, keys = [_Unpickler(file, storages).load() for _ in range(_HEADERS + 2)][_HEADERS:]
    for key in keys:
        file.seek(_COUNT_BYTES, io.SEEK_CUR)
        values = storages[key].view(torch.uint8).numpy()
        if file.readinto(values) < len(values):
            raise pickle.UnpicklingError("it is cut short")
    return state

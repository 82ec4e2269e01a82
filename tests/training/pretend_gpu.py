"""A second device for machines that have none. Unlike fake tensors it computes, so a whole training can run on it.

Tensors that are sent to it stay in the host's memory, and are marked. It keeps a GPU's rules about mixing devices, and
counts the calls in which the host would wait for a GPU's result.
"""

import traceback
import weakref
from collections import Counter

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from collannot_torch.io.files import PACKAGE

DEVICE = torch.device("meta")
READING = {"item", "tolist", "cpu", "__bool__", "__int__", "__float__", "__index__", "__format__", "equal"}
SIZED_BY_VALUES = {"nonzero", "unique", "masked_select", "bincount"}
CHECKING_ERRORS = {"linalg_eigh", "linalg_cholesky", "linalg_inv", "linalg_solve"}
INDEXING = {"__getitem__", "__setitem__"}
ACROSS_DEVICES = {"copy_", "view_as", "expand_as", "_has_compatible_shallow_copy_type", "__set__"}


class PretendGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.storages = weakref.WeakSet()
        self.waits = Counter()
        """By the line of the package that caused them."""

    def holds(self, tensor):
        return tensor.untyped_storage() in self.storages

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, dict(kwargs or {})
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        there = any(map(self.holds, tensors))
        if name == "__get__" and function.__self__.__name__ == "device":
            return DEVICE if there else function(*args)
        if name in ("to", "cpu"):
            return self._move(*args, **kwargs) if name == "to" else self._move(args[0], "cpu")
        if name == "_parse_to":
            return function(*args, **kwargs)
        if there:
            self._keep_the_rules(name, args, tensors)
        if kwargs.get("device") is not None:
            there, kwargs["device"] = torch.device(kwargs["device"]) == DEVICE, "cpu"
        result = function(*args, **kwargs)
        if there and name not in ACROSS_DEVICES:
            self.storages.update(leaf.untyped_storage() for leaf in tree_leaves(result) if isinstance(leaf, Tensor))
        return result

    def _move(self, tensor, *args, **kwargs):
        device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        if args and isinstance(args[0], Tensor) and self.holds(args[0]):
            device = DEVICE
        there = self.holds(tensor) if device is None else device == DEVICE
        moved = tensor.to(dtype or tensor.dtype, copy=there != self.holds(tensor))
        if there:
            self.storages.add(moved.untyped_storage())
        elif self.holds(tensor):
            self._wait()
        return moved

    def _keep_the_rules(self, name, args, tensors):
        assert name not in ("numpy", "__array__"), "NumPy cannot read a GPU's tensor"
        indices = tree_leaves(args[1]) if name in INDEXING else []
        if indices:
            assert self.holds(args[0]) or not any(isinstance(i, Tensor) and self.holds(i) for i in indices), name
        on_host = [t for t in tensors if t.ndim and not self.holds(t) and all(t is not index for index in indices)]
        assert name in ACROSS_DEVICES or not on_host, f"{name} mixes devices"
        masked = any(isinstance(index, Tensor) and index.dtype == torch.bool for index in indices)
        if masked or name in READING | SIZED_BY_VALUES | CHECKING_ERRORS:
            self._wait()

    def _wait(self):
        places = (f"{frame.f_code.co_filename}:{line}" for frame, line in traceback.walk_stack(None))
        self.waits[next((place for place in places if place.startswith(str(PACKAGE))), "elsewhere")] += 1

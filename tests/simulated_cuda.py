"""Two CUDA cards, played by the CPU: the values are real, and so are the rules on mixing devices.

A tensor's storage carries the number of the card that it is said to be on.
"""

from contextlib import ExitStack, contextmanager, nullcontext
from unittest.mock import patch
from weakref import WeakSet

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

NAME, MEMORY = "Simulated card", 1 << 30
aten = torch.ops.aten
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
CONVOLUTIONS = (aten.convolution, aten.convolution_backward)
_allocated = WeakSet()


class MixedDevices(RuntimeError):
    pass


class RoundedToTF32(RuntimeError):
    """A real card would go on, with 10 bits of float32's 23."""


def storage_of(tensor):
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage()


def card_of(tensor):
    """None is the host."""
    return vars(storage_of(tensor)).get("card")


def placed(tensor, card):
    storage_of(tensor).card = card
    _allocated.add(storage_of(tensor))
    return tensor


def card_named(device):
    device = torch.device(device)
    return (device.index or 0) if device.type == "cuda" else None


def memory_of(device):
    used = sum(storage.nbytes() for storage in _allocated if storage.card == card_named(device))
    return MEMORY - used, MEMORY


def tensors_in(values):
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)


class Placing(TorchFunctionMode):
    """What asks for a tensor's device, or chooses it."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function == Tensor.device.__get__ and card_of(args[0]) is not None:
            return torch.device("cuda", card_of(args[0]))
        if function in (Tensor.numpy, Tensor.__array__) and card_of(args[0]) is not None:
            raise MixedDevices("numpy cannot read a card's memory")
        if function is Tensor.cpu:
            function, args = Tensor.to, (args[0], "cpu")
        if function is Tensor.to:
            return self.moved(*args, **kwargs)
        if function is torch._C._nn._parse_to:
            return function(*args, **kwargs)
        if kwargs.get("device") is not None:
            card = card_named(kwargs.pop("device"))
            if function in (torch.as_tensor, torch.asarray) and isinstance(args[0], Tensor):
                return self.moved(args[0], "cpu" if card is None else f"cuda:{card}", **kwargs)
            return placed(function(*args, **kwargs), card)
        if function in (Tensor.new_tensor, Tensor.__deepcopy__):
            return placed(function(*args, **kwargs), card_of(args[0]))
        return function(*args, **kwargs)

    @staticmethod
    def moved(tensor, *args, copy=False, **kwargs):
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        card = card_of(tensor) if device is None else card_named(device)
        if args and isinstance(args[0], Tensor):
            card = card_of(args[0])
        options = {"memory_format": layout} if layout else {}
        copy = copy or card != card_of(tensor)
        return placed(tensor.to(dtype or tensor.dtype, copy=copy, **options), card)


class Checking(TorchDispatchMode):
    """Every operation, backward ones too, computes on one device and leaves its results there."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs, kind = kwargs or {}, operation.overloadpacket
        if kind in (aten.copy_, aten.set_):
            return operation(*args, **kwargs)
        given = list(tensors_in([*args, *kwargs.values()]))
        if kind in INDEXING:  # the host may hold the indices
            given = [args[0], *(t for t in given[1:] if card_of(t) is not None), *args[2:3]]
        if kind not in (aten.stack, aten.cat):  # and a scalar, unless it is written to
            written = args[0] if kind.__name__.endswith("_") else None
            given = [t for t in given if t.ndim or t is written or card_of(t) is not None]
        cards = set(map(card_of, given))
        if len(cards) > 1:
            raise MixedDevices(f"{operation} is given tensors on {cards}")
        results = operation(*args, **kwargs)
        if not given and torch._C._current_graph_task_id() >= 0:
            cards = self.latest  # a derivative's own zeros, which C++ puts beside its gradient
        self.latest = cards
        if cards - {None}:
            if kind in CONVOLUTIONS and torch.backends.cudnn.conv.fp32_precision == "tf32":
                raise RoundedToTF32(operation)
            for result in tensors_in([results]):
                placed(result, *cards)
        return results


@contextmanager
def simulated_cards(**changes):
    """`changes` replace more functions of torch.cuda."""
    functions = {
        "is_available": lambda: True,
        "device_count": lambda: 2,
        "current_device": lambda: 0,
        "device": lambda device: nullcontext(),
        "get_arch_list": lambda: ["sm_75", "sm_80", "sm_90"],
        "get_device_capability": lambda device: (9, 0),
        "get_device_name": lambda device: NAME,
        "is_bf16_supported": lambda **_: True,
        "is_current_stream_capturing": lambda: False,
        "mem_get_info": memory_of,
        "get_rng_state": lambda device: torch.zeros(16, dtype=torch.uint8),
        "set_rng_state": lambda state, device: None,
    }
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    _allocated.clear()
    with ExitStack() as stack:
        for flags, name in (cudnn, "benchmark"), (cudnn, "allow_tf32"), (matmul, "allow_tf32"):
            stack.callback(setattr, flags, name, getattr(flags, name))
        cudnn.allow_tf32 = True  # torch's default
        stack.enter_context(patch.multiple(torch.cuda, **functions | changes))
        stack.enter_context(patch.object(Tensor, "pin_memory", Tensor.clone))
        for check in dir(torch.optim.Optimizer):  # these ask the driver
            if check.endswith("graph_capture_health_check"):
                stack.enter_context(patch.object(torch.optim.Optimizer, check))
        with Placing(), Checking():
            yield

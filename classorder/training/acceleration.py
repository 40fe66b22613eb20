"""When and how a backbone runs compiled and in bfloat16."""

import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec

import torch
from torch import Tensor, nn

from ..progress import log
from .device import has_bfloat16
from .recipe import Recipe

# Compiling pays only for long training on CUDA; on a CPU it gained nothing (docs/speed.md). The
# rule counts work rather than timing it, so that a resumed run decides as the first attempt did.
CUDA_STEPS = 10_000
# A study's worker meets several networks and modes; past torch's limit of 8 they run eagerly.
RECOMPILE_LIMIT = 64
# Compiles the backward pass with the forward one, where a failure is caught. Torch 2.9 lacks it.
BACKWARD_AT_ONCE = "force_non_lazy_backward_lowering"


@dataclass(frozen=True)
class Acceleration:
    compiled: bool = False
    cuda_graphs: bool = False
    bfloat16: bool = False


EAGER = Acceleration()
_current = ContextVar("acceleration", default=EAGER)
_compiler_failed = threading.Event()


def choose_acceleration(
    recipe: Recipe, device: torch.device, shape: tuple[int, ...], images: int
) -> Acceleration:
    """For training that will show `images` inputs of `shape` to the backbone, in all."""
    if len(shape) == 1:
        return EAGER
    compiled = bool(recipe.compile)
    if recipe.compile == "auto":
        is_long = images >= CUDA_STEPS * recipe.batch_size
        compiled = device.type == "cuda" and is_long and _can_compile(device)
    return Acceleration(
        compiled=compiled,
        cuda_graphs=recipe.compile == "graphs" and device.type == "cuda",
        bfloat16=recipe.precision != "float32" and has_bfloat16(device),
    )


@contextmanager
def accelerated(acceleration: Acceleration) -> Iterator[None]:
    """One training step: every backbone called inside, a teacher too, runs this way."""
    if acceleration.compiled and acceleration.cuda_graphs:
        torch.compiler.cudagraph_mark_step_begin()  # type: ignore[no-untyped-call]
    token = _current.set(acceleration)
    try:
        yield
    finally:
        _current.reset(token)


def run_layers(layers: nn.Module, inputs: Tensor) -> Tensor:
    """Only these layers are compiled and cast, so heads may change and losses stay in float32."""
    how = _current.get()
    call = _compiled_or_eager if as_run(how).compiled else _call
    if not how.bfloat16:
        return call(layers, inputs)
    with torch.autocast(inputs.device.type, torch.bfloat16):
        return call(layers, inputs).float()


def as_run(acceleration: Acceleration) -> Acceleration:
    """Once compilation has failed, this process does without it."""
    if _compiler_failed.is_set():
        return replace(acceleration, compiled=False, cuda_graphs=False)
    return acceleration


def compile_seconds() -> float:
    """The time that this process has spent compiling."""
    if "torch._dynamo.utils" not in sys.modules:
        return 0.0
    spent = torch._dynamo.utils.cumulative_time_spent_ns
    return (spent.get("entire_frame_compile", 0) + spent.get("entire_backward_compile", 0)) / 1e9


def _call(layers: nn.Module, inputs: Tensor) -> Tensor:
    outputs: Tensor = layers(inputs)
    return outputs


def _compiled_or_eager(layers: nn.Module, inputs: Tensor) -> Tensor:
    try:
        compiled = _compiled_call(_current.get().cuda_graphs)
        # Torch keeps these settings for each thread, so they are made at every call.
        limit = max(torch._dynamo.config.recompile_limit, RECOMPILE_LIMIT)
        autograd = torch._functorch.config
        with (
            torch._dynamo.config.patch(recompile_limit=limit),
            autograd.patch({BACKWARD_AT_ONCE: True} if hasattr(autograd, BACKWARD_AT_ONCE) else {}),
        ):
            return compiled(layers, inputs)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # those of torch, Triton and the C compiler share no base class
        inner = getattr(error, "inner_exception", error)
        cause = f"{type(inner).__name__}: {inner}".splitlines()[0]
    outputs = _call(layers, inputs)  # a fault of the network itself is raised here
    _compiler_failed.set()
    log.warning(
        "Compilation failed (%s), so training goes on without it. It needs a C++ compiler, "
        "Python's headers and, on CUDA, a card that Triton supports. --set compile=false skips "
        "the attempt.",
        cause,
    )
    return outputs


@cache
def _compiled_call(cuda_graphs: bool) -> Callable[[nn.Module, Tensor], Tensor]:
    return torch.compile(_call, dynamic=False, mode="reduce-overhead" if cuda_graphs else None)


def _can_compile(device: torch.device) -> bool:
    if sys.platform != "linux" or not shutil.which("g++"):
        return False
    return find_spec("triton") is not None and torch.cuda.get_device_capability(device)[0] >= 7

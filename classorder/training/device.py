"""Choosing the device, setting it up for training, and reading its failures."""

import ctypes
import platform
import re

import torch

from ..errors import InputError
from ..progress import warn_once

# Torch's allocator raises OutOfMemoryError. CUDA itself and its libraries say one of these.
_NO_MEMORY = ("CUDA error: out of memory", "_STATUS_ALLOC_FAILED")


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """`auto` is CUDA, then Apple's MPS, then the CPU. A named device that is absent is an error."""
    name = str(name).strip().lower()
    if not re.fullmatch(r"auto|cpu|mps(:0)?|cuda(:(0|[1-9]\d?))?", name):
        raise InputError(f"Unknown device {name!r}. Use auto, cpu, cuda, cuda:N or mps.")
    if name in ("auto", "cuda") and (cards := usable_cards()):
        return torch.device("cuda" if cards[0] == 0 else f"cuda:{cards[0]}")
    if name == "auto":
        if torch.cuda.device_count():
            warn_once(f"{_trouble(0)} Going on without the GPU.")
        name = "mps" if torch.backends.mps.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (trouble := _trouble(device.index or 0)):
        raise InputError(f"Device {name!r} is not available. {trouble} Or use --device cpu.")
    if device.type == "mps" and not torch.backends.mps.is_available():
        raise InputError("Device 'mps' is not available. Use --device auto or --device cpu.")
    return device


def usable_cards() -> list[int]:
    """The numbers of the CUDA cards that this torch can compute on."""
    return [card for card in range(torch.cuda.device_count()) if not _trouble(card)]


def _trouble(card: int) -> str | None:
    """Why this card cannot be used, with the remedy. It is told without taking any memory there."""
    # device_count asks the driver's tools, which also list cards that this torch cannot start.
    if card >= (count := torch.cuda.device_count()):
        return f"Torch sees {count} CUDA devices. Use --device auto."
    if not torch.cuda.is_available():
        return (
            "There is a GPU, but CUDA cannot start. Usually the driver is older than this torch "
            "needs: compare nvidia-smi's CUDA version with torch.version.cuda, and install a torch "
            "that fits."
        )
    major, minor = torch.cuda.get_device_capability(card)
    built = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))  # ROCm: none
    # Machine code (sm) runs on later cards of its own generation, and PTX (compute) on all later.
    if built and not any(
        int(level) <= 10 * major + minor and (form == "compute" or int(level) // 10 == major)
        for form, level in built
    ):
        return (
            f"Torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(card)}, "
            f"of compute capability {major}.{minor}. Install a build that has, from pytorch.org: "
            "those for CUDA 12.6 serve the V100 and the GTX 10 series."
        )
    return None


def is_out_of_memory(error: BaseException) -> bool:
    is_cudas = isinstance(error, RuntimeError) and any(words in str(error) for words in _NO_MEMORY)
    return is_cudas or isinstance(error, torch.OutOfMemoryError)


def failure_message(error: BaseException) -> str:
    """One line on an error that ended a run."""
    if is_out_of_memory(error):
        return (
            "The device ran out of memory. Run less on it at once (--workers), or choose a card "
            "that nvidia-smi shows as free (--device cuda:N). The same command then resumes."
        )
    cause = str(error).partition("\n")[0]
    return f"{type(error).__name__}: {cause}"


def cuda_is_poisoned(name: str) -> bool:
    """Whether a failure on this device has left CUDA unusable until this process ends.

    A device-side assert or an illegal address does that. The exception cannot tell: kernels run
    behind the host, so it may come from cuBLAS or any later call. The card is asked instead.
    """
    if not torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        return False
    try:
        if (device := choose_device(name)).type == "cuda":
            torch.cuda.synchronize(device)
    except RuntimeError as error:
        return not is_out_of_memory(error)
    return False


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "cpu":
        threads = torch.get_num_threads()
        return f"cpu, {threads} thread{'s' * (threads > 1)}"
    return device.type


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has it. Emulated, it is slower than float32."""
    if device.type == "cpu" and hasattr(torch.cpu, "get_capabilities"):  # older torch cannot tell
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return device.type == "cuda" and torch.cuda.get_device_capability(device)[0] >= 8


def tune_for_training(device: torch.device) -> None:
    if device.type == "cuda":
        torch.backends.cudnn.benchmark = True
        # Torch would round a float32 convolution's inputs to TF32, which keeps 10 bits of 23.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        # Or they would follow a user's torch.backends.fp32_precision.
        torch.backends.cudnn.conv.fp32_precision = "ieee"  # type: ignore[attr-defined]
    elif platform.libc_ver()[0] == "glibc":
        # By default glibc hands each step's activations back to the kernel, and the next step
        # pays a page fault for every 4 kB of them.
        trim_threshold, mmap_threshold = -1, -3
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 1 << 30)
        mallopt(mmap_threshold, 32 << 20)

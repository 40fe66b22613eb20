"""What `features` refuses before it trains anything."""

from collections.abc import Mapping
from pathlib import Path

from ..errors import InputError
from ..files import PathLike

MAX_COVARIANCE_BYTES = 16 << 30


def refuse_unused(reason: str, options: Mapping[str, object]) -> None:
    if given := [option for option, value in options.items() if value]:
        raise InputError(f"{reason}, so {given[0]} has no effect. Leave it out.")


def check_width(width: int, *, classes: int, dims: int | None, means_only: bool) -> None:
    if dims is not None and dims > width:
        raise InputError(f"--dims is {dims}, but the features have only {width} dimensions.")
    limit = f"the limit is {MAX_COVARIANCE_BYTES >> 30} GB"
    if dims is not None and 32 * width**2 > MAX_COVARIANCE_BYTES:  # eigh holds four such matrices
        raise InputError(
            f"--dims on {width:,} dimensions needs {32 * width**2 >> 30:,} GB, and {limit}. "
            "Pool the features first, or use --means-only without --dims."
        )
    if not means_only and (needed := 8 * classes * (dims or width) ** 2) > MAX_COVARIANCE_BYTES:
        most = int((MAX_COVARIANCE_BYTES / (8 * classes)) ** 0.5)
        raise InputError(
            f"The covariances of {classes:,} classes in {dims or width:,} dimensions take "
            f"{needed / 2**30:,.1f} GB, and {limit}. Pass --dims {most} or less, or --means-only."
        )


def check_npz(*outputs: PathLike | None) -> None:
    for path in outputs:
        if path is not None and Path(path).suffix.lower() != ".npz":
            raise InputError(f"{path}: this output is an .npz file. Give it that extension.")

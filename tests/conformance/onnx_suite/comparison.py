"""What counts as the same result. Each function raises WrongError."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .worker import WrongError


def check_forms(what: str, got: Sequence[Any], expected: Sequence[Any]) -> None:
    forms = [[f"{x.dtype} {list(x.shape)}" for x in each] for each in (got, expected)]
    if forms[0] != forms[1]:
        raise WrongError(f"{what} gives {forms[0]}, not {forms[1]}")


def check_close(what: str, got: Any, expected: Any, rtol: float, atol: float) -> None:
    if expected.dtype.kind in "biu":
        is_close = got == expected
    else:
        is_close = np.isclose(got.astype(float), expected.astype(float), rtol, atol, True)
    if not is_close.all():
        at = np.flatnonzero(~is_close)[0]
        raise WrongError(f"{what} gives {got.flat[at]}, not {expected.flat[at]}, at {at}")


def check_to_scale(what: str, got: Sequence[Any], expected: Sequence[Any], share: float) -> float:
    """Returns the largest error, as a share of its result's largest finite element."""
    check_forms(what, got, expected)
    worst = 0.0
    for a, b in zip(got, expected, strict=True):
        finite = np.isfinite(b.astype(float))
        scale = np.abs(b[finite].astype(float)).max(initial=1e-30)
        check_close(what, a, b, 0, share * scale)
        worst = max(worst, np.abs(a[finite].astype(float) - b[finite]).max(initial=0) / scale)
    return worst

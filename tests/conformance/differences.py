"""The ways in which Keen differs from PyTorch on purpose. docs/differences.md gives the reasons."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from .judging import Finding

DOCUMENT = Path(__file__).parents[2] / "docs" / "differences.md"


@dataclass(frozen=True)
class Difference:
    """`title` starts a row of the document. The rest are patterns for parts of a Finding."""

    title: str
    what: str
    ops: str = ".*"
    case: str = ""
    detail: str = ""
    most_error: float = math.inf
    sample: str = ""
    # The values must still be those of PyTorch in float64.
    exact: bool = False

    def covers(self, finding: Finding) -> bool:
        return bool(
            re.fullmatch(self.what, finding.what)
            and re.fullmatch(self.ops, finding.sample.op)
            and re.search(self.sample, finding.sample.source)
            and re.search(self.case, str(finding.case))
            and re.search(self.detail, finding.detail)
            and finding.error <= self.most_error
            and (finding.is_exact or not self.exact)
        )


NO_KERNEL = (
    "not implemented for|[Ll]ow precision dtypes|either float or double"
    "|not support bool|Bool inputs not supported|Integer division with addcdiv"
)
IMAGE_OPS = r"conv\w+|(max|avg)_pool\w+|interpolate"
LOSSES = r"\w+_loss|\w*cross_entropy\w*|kl_div|pairwise_distance"
ATTENTION = "scaled_dot_product_attention"
OTHER_DTYPE = r"^input \d: (float|int|bool)"
INTEGERS = "^plain, u?int"
SPECIAL = "^NaN and infinities"

DIFFERENCES = [
    Difference("a dtype that PyTorch has no kernel for", "accepts", detail=NO_KERNEL, exact=True),
    Difference(
        "a bool and a number in a subtraction",
        "accepts",
        "sub|tanhshrink",
        detail="a bool",
        exact=True,
    ),
    Difference("an integer to a negative power", "accepts", "pow", detail="negative integer"),
    Difference("losses of mixed dtypes", "accepts", LOSSES, OTHER_DTYPE, exact=True),
    Difference(
        "the dtype of a loss of mixed dtypes",
        "result",
        LOSSES,
        OTHER_DTYPE,
        "the dtype",
        exact=True,
    ),
    Difference("losses of integers alone", "refuses", LOSSES, "^plain, (u?int|bool)"),
    Difference(
        "masks and variances that broadcast",
        "accepts",
        ATTENTION,
        "^input 3: (0-d|one dimension f)",
    ),
    Difference(
        "masks and variances that broadcast", "accepts", "gaussian_nll_loss", "^input 2: one size 1"
    ),
    Difference(
        "NaN behind a causal mask", "result", ATTENTION, SPECIAL, "by a NaN", sample="is_causal"
    ),
    Difference(
        "a query whose scores are all NaN",
        "result",
        ATTENTION,
        SPECIAL + r".*\bn=4,",
        r"has the value nan at \d+, not 0\.0 .*by a NaN",
    ),
    Difference(
        "operands of two dtypes",
        "accepts",
        "lerp|isclose|allclose|quantile|einsum|index_put",
        OTHER_DTYPE,
        "expected (dtype|scalar type)|did not match|same dtype|dtypes match",
        exact=True,
    ),
    Difference(
        "int32 indices", "accepts", case=r"^input \d: int32", detail="[Ll]ong|int64", exact=True
    ),
    Difference("padding in any rank", "accepts", "pad", "^(empty|input 0: one dimension)"),
    Difference("empty and one-element inputs", "accepts", r"\w*norm", "^(empty|size 1)"),
    Difference(
        "empty and one-element inputs", "accepts", "avg_pool3d", detail="smaller than kernel"
    ),
    Difference(
        "convolution, pooling and interpolation of integers", "refuses", IMAGE_OPS, INTEGERS
    ),
    Difference(
        "a negative width in `pad` that leaves too little", "refuses", "pad", "^size 1", sample="-1"
    ),
    Difference(
        "the second derivative of `logcumsumexp`",
        "second gradient",
        "logcumsumexp",
        detail="not nan.*by a NaN",
    ),
    Difference("`square` of bools", "refuses", "square", "^plain, bool"),
    Difference(
        "mixed dtypes in `linalg_solve_triangular` and `instance_norm`",
        "refuses",
        "(linalg_)?solve_triangular|instance_norm",
        detail="expected one dtype",
    ),
    Difference(
        "an index out of range",
        "refuses",
        "take_along_dim|index_add|index_fill",
        r"^(empty|input 1: holds)",
        "out of range",
    ),
    Difference(
        "`adaptive_avg_pool2d` to one pixel",
        "refuses",
        "adaptive_avg_pool2d",
        "^(empty|input 0: one dimension more)",
    ),
    Difference(
        "uint8 with a negative number",
        "result|accepts",
        "clamp|clip|threshold|hardtanh",
        "^plain, uint8",
        exact=True,
    ),
    Difference("`softsign` of the uint8 255", "result", "softsign", "^plain, uint8", exact=True),
    Difference(
        "`any` and `all` of uint8", "result", "any|all", "^plain, uint8", "dtype", exact=True
    ),
    Difference(
        "NaN where an infinity meets a zero or another infinity",
        "result",
        "std_mean",
        SPECIAL,
        "by a NaN",
    ),
    Difference("`polygamma` at poles and infinities", "result", "polygamma", SPECIAL, "by a NaN"),
    Difference(
        "`polygamma` at poles and infinities",
        "result|gradient",
        "polygamma|digamma",
        f"{SPECIAL}|^zeros and ties|{INTEGERS}",
        "value inf",
    ),
    Difference(
        "the last digits of float64",
        "result|gradient|second gradient",
        "hardsigmoid|lgamma|digamma|polygamma|sinc",
        "float64",
        most_error=1e-7,
    ),
    Difference(
        "the last digits of float64", "second gradient", "sinc", "^large, float64", most_error=1e-2
    ),
    Difference(
        "`instance_norm` of no images, `cross_entropy` of no classes",
        "result",
        "instance_norm|cross_entropy",
        "^empty",
        "not nan",
    ),
    Difference(
        "`bincount` and `pixel_unshuffle` of nothing",
        "result",
        "bincount|pixel_unshuffle",
        "^empty",
    ),
    Difference(
        "gradients of `scatter_reduce`",
        "gradient",
        "scatter_reduce",
        "^(zeros and ties|input 1: one size 1)",
        sample="'amin'|prod",
    ),
    Difference("a 0-d mask in `index_put`", "accepts", "index_put", detail="INTERNAL ASSERT"),
]


def is_deliberate(finding: Finding) -> bool:
    return any(difference.covers(finding) for difference in DIFFERENCES)


def undocumented() -> set[str]:
    text = DOCUMENT.read_text()
    return {each.title for each in DIFFERENCES if f"| {each.title} |" not in text}

"""The links of model/links.py, in C: statements that turn `out[]` from margins into scores, in place."""

from watchybench.model.links import Link

_ELEMENTWISE = {
    "identity": "m",
    "sigmoid": "1.0f / (1.0f + expf(-m))",
    "exp": "expf(m)",
    "softplus": "fmaxf(m, 0.0f) + log1pf(expf(-fabsf(m)))",
    "signed_square": "m * fabsf(m)",
    "step": "m > 0.0f ? 1.0f : 0.0f",
    "tanh": "tanhf(m)",
    "negative_exp": "-expf(m)",
    "mean_and_variance": "k == 0 ? m : expf(2.0f * m)",
}

_EACH = """\
for (int k = 0; k < {outputs}; k++) {{
    const float m = {scale}out[k];
    out[k] = {score};
}}"""

_SOFTMAX = """\
float top = out[0], total = 0.0f;
for (int k = 1; k < {outputs}; k++) {{
    top = out[k] > top ? out[k] : top;
}}
for (int k = 0; k < {outputs}; k++) {{
    out[k] = expf({scale}(out[k] - top));
    total += out[k];
}}
total = 1.0f / total;
for (int k = 0; k < {outputs}; k++) {{
    out[k] *= total;
}}"""


def statements(link: Link, outputs: int) -> str:
    """Unindented, with no final newline, and empty for the plain identity. They need math.h."""
    if link == Link():
        return ""
    scale = "" if link.scale == 1 else f"{float(link.scale)!r}f * "
    if link.function == "softmax":
        return _SOFTMAX.format(outputs=outputs, scale=scale)
    return _EACH.format(outputs=outputs, scale=scale, score=_ELEMENTWISE[link.function])

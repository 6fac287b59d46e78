"""Writes a network's C, which is its tables and a call of a kernel for each step:

static const float weights0[] = {...};
static void step0(const float *x, float *out, float *spare) { dense((struct table){weights0, ...}, ...); }
void m_margins(const float *x, float *out) { float scratch[N]; step0(x, scratch, ...); ... }
"""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from watchybench.backends.network.steps import LINE, LayerStep, memory_of, rounded, steps_of
from watchybench.emit.program import Core, Footprint
from watchybench.emit.request import Request
from watchybench.emit.tables import code_doubt
from watchybench.emit.text import c_array, c_float, render
from watchybench.errors import FitError
from watchybench.machines.prices import Tally
from watchybench.model.activations import Activation
from watchybench.model.arrays import Doubles, Rows
from watchybench.model.layers import (
    Convolution,
    Curves,
    Dense,
    Impute,
    Pad,
    Pick,
    Pool,
    Recurrent,
    Scale,
    Window,
)
from watchybench.model.network import Network
from watchybench.sizes import KIB, MIB, format_size

MAX_SCRATCH_BYTES = 4 * MIB
"""This is half of the stack that Linux gives a thread."""
_STACK_WORTH_A_NOTE = KIB
_CACHE_LINE_COLUMNS = 8
"""This many weights fill a line of a chip's flash cache, so skipping an input saves a miss."""
_REGISTER_COLUMNS = 12
_UNPADDED_COLUMNS = 4
_PAIRING = np.array([[0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [1, 0, 0], [0, 0, 1]])
"""This turns a kernel's three rows into the four factors that `paired_pixels` in kernels.h describes."""
_INLINE = ("identity", "relu", "leaky_relu", "clip", "hard_sigmoid", "hard_swish", "softsign")


@dataclass
class _Constants:
    name: str
    values: NDArray[Any]
    uses: int
    """A prediction reads each value this often."""
    hot: bool = False

    @property
    def ctype(self) -> str:
        return "float" if self.values.dtype == np.float32 else "int32_t"

    @property
    def text(self) -> str:
        suffix = "f" if self.ctype == "float" else ""
        return c_array(value + suffix for value in self.values.astype(str).tolist())


def _activation(f: Activation) -> str:
    return f"(struct activation){{{f.function.upper()}, {c_float(f.a)}, {c_float(f.b)}}}"


def _window(window: Window, down: int, out_down: int) -> str:
    _, width, channels = window.image
    (rows, columns), (tall, wide) = window.strides, window.dilations
    sizes = (down, window.places[1], *window.kernel, channels)
    gaps = (rows * width * channels, columns * channels, tall * width * channels, wide * channels, out_down)
    return f"(struct window){{{', '.join(map(str, sizes + gaps))}}}"


@dataclass
class _Writer:
    on_pc: bool
    tables: list[_Constants] = field(default_factory=list)
    columns: int = 0
    """This counts the columns of all the blocks that the compiler unrolls."""
    listed: int = 0
    """This is the length of the longest list of non-zero inputs."""

    def add(self, kind: str, values: NDArray[Any], uses: int = 1) -> str:
        if values.dtype.kind == "f":  # Subnormal weights, which decay leaves behind, are slow on some CPUs.
            values = np.where(np.abs(values) < np.finfo(np.float32).tiny, 0, values).astype(np.float32)
        else:
            values = values.astype(np.int32)
        self.tables.append(_Constants(f"{kind}{len(self.tables)}", values.ravel(), uses))
        return self.tables[-1].name

    def table(self, layer: Dense | Convolution | Recurrent, skips: bool, uses: int, *weights: Doubles) -> str:
        outputs = len(layer.bias)
        matrix = np.vstack([layer.bias, *(part.reshape(-1, outputs) for part in weights)])
        if self.on_pc:
            width = outputs if outputs <= _UNPADDED_COLUMNS else rounded(outputs)
            values = np.append(np.pad(matrix, ((0, 0), (0, width - outputs))), np.zeros(LINE))
        else:
            even = math.ceil(outputs / math.ceil(outputs / _REGISTER_COLUMNS))
            width = _CACHE_LINE_COLUMNS if uses == 1 and outputs > _REGISTER_COLUMNS else even
            values = np.concatenate([matrix[:, at : at + width].ravel() for at in range(0, outputs, width)])
        self.columns += width + outputs % width
        sizes = f"{len(matrix)}, {outputs}, {width}, {int(skips)}"
        return (
            f"(struct table){{{self.add('weights', values, uses)}, {sizes}, {_activation(layer.activation)}}}"
        )

    def statements(self, step: LayerStep) -> list[str]:
        match layer := step.layer:
            case Dense():
                table = self.table(layer, step.skips, 1, layer.weights)
                if not (self.on_pc and step.skips):
                    return [f"dense({table}, x, out, NULL);"]
                self.listed = max(self.listed, len(layer.weights) + LINE)
                return [f"int32_t list[{len(layer.weights) + LINE}];", f"dense({table}, x, out, list);"]
            case Recurrent():
                skips = not self.on_pc and layer.activation.gives_zeros
                table = self.table(layer, skips, layer.steps, layer.weights, layer.feedback)
                spare = "spare" if layer.last_only else "NULL"
                return [
                    f"recurrent({table}, {layer.steps}, {self.add('start', layer.start)}, x, out, {spare});"
                ]
            case Convolution() | Pool():
                return self.image(step, layer)
            case Scale():
                offset = layer.offset.astype(np.float32)
                shift = layer.shift + (offset - layer.offset) * layer.factor
                terms = self.add("terms", np.concatenate([offset, layer.factor, shift]))
                return [
                    f"scale({terms}, {len(offset)}, {layer.size}, {_activation(layer.activation)}, x, out);"
                ]
            case Pad():
                return [_padding(layer, "x")]
            case Pick():
                return [f"pick({self.add('places', layer.places)}, {step.size}, x, out);"]
            case Impute():
                return [f"impute({self.add('fillers', layer.fillers)}, {step.size}, x, out);"]
            case Curves():
                starts = self.add("starts", np.cumsum([0, *map(len, layer.knots)]))
                points = np.column_stack([np.concatenate(layer.knots), np.concatenate(layer.values)])
                return [f"curves({starts}, {self.add('points', points, 0)}, {step.size}, x, out);"]

    def image(self, step: LayerStep, layer: Convolution | Pool) -> list[str]:
        height, width, channels = layer.shape
        out_down = math.prod((step.pad or step.pool or layer).shape[1:])
        out = f"out + {_corner(step.pad)}" if step.pad else "out"
        border = [_padding(step.pad, "NULL")] if step.pad else []
        if isinstance(layer, Pool):
            return [_pooling(layer, height, out_down, "x", out), *border]
        weights = np.tensordot(_PAIRING, layer.weights, 1) if step.pairs_rows else layer.weights
        table = self.table(layer, step.skips, height * width, weights)

        def convolving(window: str, x: str, out: str) -> str:
            if step.pairs_rows:
                return f"paired_convolution({table}, {window}, {x}, {out}, spare + {step.band});"
            return f"convolution({table}, {window}, {x}, {out});"

        if not step.pool:
            return [convolving(_window(layer.window, height, out_down), "x", out), *border]
        band = _window(layer.window, step.pool.window.kernel[0], width * channels)
        between = step.pool.window.strides[0] * layer.window.strides[0] * math.prod(layer.window.image[1:])
        return [
            f"for (int band = 0; band < {step.pool.shape[0]}; band++) {{",
            "    " + convolving(band, f"x + band * {between}", "spare"),
            "    " + _pooling(step.pool, 1, out_down, "spare", f"{out} + band * {out_down}"),
            "}",
            *border,
        ]


def _pooling(pool: Pool, down: int, out_down: int, x: str, out: str) -> str:
    window = _window(pool.window, down, out_down)
    return f"pool({window}, {int(pool.average)}, {_activation(pool.activation)}, {x}, {out});"


def _corner(pad: Pad) -> int:
    return (pad.before[0] * pad.shape[1] + pad.before[1]) * pad.shape[2]


def _padding(pad: Pad, x: str) -> str:
    height, width, channels = pad.image
    sizes = f"{height}, {width * channels}, {_corner(pad)}, {pad.shape[1] * channels}, {math.prod(pad.shape)}"
    return f"pad({sizes}, {c_float(pad.value)}, {x}, out);"


def _tally(network: Network, steps: list[LayerStep], columns: int) -> Tally:
    """Counts the parts of the code. Only their bytes are priced."""
    functions = {layer.activation.function for layer in network.layers if hasattr(layer, "activation")}
    tally = Tally()
    tally.add("step", 1 + sum(1 + bool(step.pool) + bool(step.pad) for step in steps))
    tally.add("column", columns)
    tally.add("curve", len(functions.difference(_INLINE)))
    return tally


def _place(tables: list[_Constants], room: int) -> int:
    """Marks the tables for SRAM, those that are read most first, and returns their bytes."""
    placed = 0
    for table in sorted(tables, key=lambda table: (-table.uses, table.values.size)):
        table.hot = placed + table.values.nbytes <= room
        placed += table.values.nbytes * table.hot
    return placed


def stack_sentence(scratch_bytes: int) -> str:
    return f"A prediction takes {format_size(scratch_bytes)} of scratch memory from the calling task's stack."


def core(network: Network, request: Request, profile: Rows | None) -> Core:
    on_pc = not request.board.machine.is_chip
    chains, writer = [steps_of(chain, on_pc) for chain in network.chains], _Writer(on_pc)
    memories = [memory_of(chain, on_pc) for chain in chains]
    steps, floats = [step for chain in chains for step in chain], max(memory.floats for memory in memories)
    bodies = [writer.statements(step) for step in steps]
    flags = np.array([feature.is_imputed for feature in network.signature.features])
    imputed = writer.add("imputed", flags) if flags.any() else None
    scratch = 4 * (floats + writer.listed)
    if scratch > MAX_SCRATCH_BYTES:
        needed, limit = format_size(scratch), format_size(MAX_SCRATCH_BYTES)
        raise FitError(f"The network needs {needed} of scratch memory on the stack; the limit is {limit}.")
    tally = _tally(network, steps, writer.columns)
    code = tally.bytes(request.board.machine.prices("network"))
    room = 0 if on_pc else request.sram_bytes - scratch
    hot_code = code * (code + code_doubt(code) <= room)
    ram = hot_code + _place(writer.tables, room - hot_code - code_doubt(code) * bool(hot_code))
    text = render(
        "network.c.j2",
        name=request.name,
        NAME=request.name.upper(),
        what="the network's layers",
        padded=on_pc,
        hot_code=hot_code,
        fixed=[
            Path(__file__).with_name(f"{part}.h").read_text(encoding="utf-8")
            for part in ("lanes", "activations", "kernels")
        ],
        tables=writer.tables,
        bodies=bodies,
        imputed=imputed,
        memories=memories,
        floats=floats,
    )
    size = code + sum(table.values.nbytes for table in writer.tables)
    stack = stack_sentence(scratch)
    notes = (stack,) if scratch >= _STACK_WORTH_A_NOTE and not on_pc else ()
    explanation = [f"{len(network.layers)} layers run as {len(steps)} steps, in float32."]
    if skipping := sum(step.skips for step in steps):
        explanation.append(f"{skipping} of them skip the inputs that a ReLU left at zero.")
    return Core(
        {f"{request.name}_network.c": text},
        Footprint(size, ram, code, scratch, code_doubt(code)),
        notes=notes,
        tallies={"network": tally},
        declarations=render("network.h.j2", NAME=request.name.upper(), scratch=scratch),
        explanation=(*explanation, *(() if notes else (stack,))),
    )

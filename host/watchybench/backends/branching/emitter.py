"""Writes a plan as C files: its diagrams, its packed trees, and the entry points that call them."""

from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from watchybench.backends.branching.body import Body, Surroundings
from watchybench.backends.branching.explain import explain
from watchybench.backends.branching.layout import FunctionLayout
from watchybench.backends.branching.plan import (
    CALL_BYTES,
    ENTRY_BYTES,
    BranchingPlan,
    Part,
    key_bytes,
    retry_bytes,
)
from watchybench.backends.branching.planner import Choice
from watchybench.backends.branching.slot_access import SlotAccess
from watchybench.backends.branching.sum_words import sum_words
from watchybench.backends.packed.emitter import packed_core, walker
from watchybench.backends.packed.layout import packed_size
from watchybench.emit import keys
from watchybench.emit.program import Core, Footprint, Speed
from watchybench.emit.request import Request
from watchybench.emit.tables import FLASH_CONSTANT, Tables
from watchybench.emit.text import render
from watchybench.emit.units import unit_of

_FILE_BYTES = 16 * 1024
"""Functions share a file up to this size. Files are compiled side by side."""


@dataclass(frozen=True)
class _PartText:
    id: str
    name: str
    about: str
    body: Body
    hot: bool
    first_sums: list[str]


@dataclass(frozen=True)
class _Chain:
    """The parts that add up one output, and the name of the function that runs them all."""

    output: int
    name: str
    parts: list[_PartText]
    base: int
    place: str

    @property
    def wrapped(self) -> bool:
        return len(self.parts) != 1


class _Writer:
    def __init__(self, plan: BranchingPlan, request: Request) -> None:
        name, ram, self.machine = request.name, request.sram_bytes, request.board.machine
        self.plan, self.name, self.request = plan, name, request
        self.words = sum_words(plan.ensemble, self.machine)
        self.ensemble = ensemble = plan.ensemble
        self.lanes = ensemble.lanes.width
        self.compares_classes = plan.chained and ensemble.by_output
        keyed = [slot for slot, how in enumerate(plan.access) if how is SlotAccess.KEY]
        self.key_place = {slot: place for place, slot in enumerate(keyed)}
        self.keys = max(len(keyed), bool(plan.packed))
        hot_code = sum(part.function.bytes for part in plan.parts if part.hot)
        if plan.proof_function and plan.proof_hot:
            hot_code += plan.proof_function.bytes
        self.hot_code = hot_code
        self.tables = Tables(max(0, ram - hot_code), FLASH_CONSTANT)
        wide = ensemble.grid.wide_set_bytes
        self.set_offsets = (
            keys.set_offsets(ensemble.grid, self.tables, f"{name}_set_bits", shared=True) if wide else []
        )
        declared = {
            "x": "const input_t *x",
            "keys": "const int32_t *keys" if keyed else None,
            "walked": "const sum_t *walked" if plan.packed else None,
            "out": None if plan.chained else "float *out",
            "carried": "word_t *carried" if self.lanes > 1 else None,
            "sum": "sum_t sum" if self.lanes == 1 else None,
            "may_stop": "int may_stop" if plan.chained and not plan.rough else None,
        }
        self.parameters = {name: declaration for name, declaration in declared.items() if declaration}
        self.shared = {
            "name": name,
            "lanes": self.lanes,
            "words": self.words,
            "parameters": ", ".join(self.parameters.values()),
            "unused": " ".join(f"(void){each};" for each in self.parameters),
            "checks_nans": plan.checks_nans,
            "rough": plan.rough,
            "wide_sets": bool(self.set_offsets),
        }
        """Every template is given these values."""

    def _arguments(self, sum_: str, may_stop: str) -> str:
        return ", ".join({"sum": sum_, "may_stop": may_stop}.get(name, name) for name in self.parameters)

    def _around(self, endings: dict[int, tuple[str, str]] | None = None) -> Surroundings:
        plan = self.plan
        return Surroundings(
            plan.ensemble,
            self.words,
            self.machine,
            plan.access,
            self.key_place,
            self.set_offsets,
            bool(plan.packed),
            plan.rough,
            endings,
        )

    def _part(self, number: int, part: Part) -> _PartText:
        task = part.task
        first, last = task.first_output, task.trees[-1].output + self.lanes - 1
        outputs = f"output {first}" if first == last else f"outputs {first} to {last}"
        return _PartText(
            id=f"part{number}",
            name=f"{self.name}_part{number}",
            about=f"{len(task.trees)} trees of {outputs}, merged.",
            body=Body(part.function, self._around()),
            hot=part.hot,
            first_sums=[f"carried[{n}]" for n in range(len(self.words))] if task.takes_sum else ["0"],
        )

    def _chains(self, parts: list[_PartText]) -> list[_Chain]:
        chains = []
        for output in range(0, self.ensemble.signature.outputs, self.lanes):
            own = [
                text
                for text, part in zip(parts, self.plan.parts, strict=True)
                if part.task.first_output == output
            ]
            name = own[0].name if len(own) == 1 else f"output{output}"
            place = "" if len(own) == 1 else self.tables.place_code(name, CALL_BYTES * (1 + len(own)))
            chains.append(_Chain(output, name, own, self.ensemble.base[output], place))
        return chains

    def _helpers(self) -> str:
        """Returns the C of `fill_keys` and `walk_trees`, if the plan needs them."""
        if self.plan.packed:
            return walker(self.plan.packed, self.tables, floats=False)
        if self.key_place:
            slots = [self.ensemble.grid.slots[slot] for slot in self.key_place]
            return keys.fill_keys(slots, self.tables, quick=True)
        return ""

    def _proof(self) -> dict[str, object]:
        """Returns the values that the label's templates need."""
        plan, proof = self.plan, self.plan.proof
        if not proof or not plan.proof_function:
            return {"proof": None}
        classes = max(2, self.ensemble.signature.outputs)
        endings = {label: (str(label), "done") for label in range(classes)}
        starts = accumulate((len(contenders) + 1 for contenders in proof.open_boxes), initial=0)
        endings |= {
            classes + place: (str(start * self.compares_classes), "open")
            for place, start in enumerate(starts)
        }
        label_place = (
            self.tables.place_code("label_by_sums", 5 * CALL_BYTES)
            if plan.chained and proof.open_boxes
            else ""
        )
        class_sums_place = ""
        if self.compares_classes and proof.open_boxes:
            width = self.ensemble.fixed.sum_bytes
            end = 1 - 2 ** (8 * width - 1)
            entries = [entry for box in proof.open_boxes for entry in (*(bound | c for c, bound in box), end)]
            class_sums_place = self.tables.place_data("class_sums", 4 * classes)
            self.tables.add("contenders", entries, ("sum_t", width))
        return {
            "proof": Body(plan.proof_function, self._around(endings)),
            "proof_place": "HOT_CODE(label) " * plan.proof_hot,
            "label_place": label_place,
            "class_sums_place": class_sums_place,
            "class_mask": (1 << classes.bit_length()) - 1,
            "threshold": self.ensemble.signature.label_threshold,
            "tie": self.ensemble.fixed.tie,
            "tie_margin": self.ensemble.tie_margin,
            "label_limit": self.ensemble.label_limit,
        }

    def _stand_ins(self) -> list[str]:
        """Returns the bits that replace each feature's NaN. It is empty if a positive NaN serves for all."""
        numbers = np.full(
            len(self.ensemble.signature.features) * bool(self.plan.stand_ins), np.nan, np.float32
        )
        numbers[list(self.plan.stand_ins)] = list(self.plan.stand_ins.values())
        return [f"{bits:#x}u" for bits in numbers.view(np.uint32).tolist()]

    def _entry_file(self, parts: list[_PartText], whole: _PartText | None) -> str:
        """Writes the file of entry points. `whole` is a part whose body goes into `margins` itself."""
        plan, ensemble = self.plan, self.ensemble
        if whole:
            margins_place = "HOT_CODE(margins) " * whole.hot
            self.hot_code += ENTRY_BYTES * whole.hot
            self.tables.bytes += ENTRY_BYTES
        else:
            margins_place = self.tables.place_code("margins", ENTRY_BYTES + CALL_BYTES * len(parts))
        coded = {tree.output + lane for tree in ensemble.trees for lane in range(self.lanes)}
        margins = ensemble.base * ensemble.fixed.units
        return render(
            "fast.c.j2",
            **self.shared,
            **self._proof(),
            chains=self._chains(parts) if plan.chained else [],
            helpers=self._helpers(),
            uncoded=[(output, margin) for output, margin in enumerate(margins) if output not in coded],
            parts=parts,
            whole=whole,
            retries=plan.checks_nans and not plan.fallback,
            stand_ins=self._stand_ins(),
            features=len(ensemble.signature.features),
            tables=self.tables,
            keys=self.keys,
            walked=bool(plan.packed),
            chained=plan.chained,
            compares_classes=self.compares_classes,
            outputs=ensemble.signature.outputs,
            margins_place=margins_place,
            arguments=self._arguments,
            unit=lambda output: unit_of(ensemble, output),
        )

    def core(self) -> Core:
        plan, name, sum_type = self.plan, self.name, self.ensemble.fixed.sum_type
        parts = [self._part(number, part) for number, part in enumerate(plan.parts)]
        self.tables.bytes += retry_bytes(self.ensemble, plan.access, plan.stand_ins)
        # If one part stores all the margins, its body goes into the entry point, which saves a call.
        whole = parts.pop() if len(parts) == 1 and not plan.chained and not plan.packed else None
        files = {
            f"{name}_diagrams.h": render("diagrams.h.j2", **self.shared, parts=parts, sum_type=sum_type),
            f"{name}_plan.c": self._entry_file(parts, whole),
        }
        sizes = [part.function.bytes for part in plan.parts]
        by_file: dict[int, list[_PartText]] = {}
        for part, before in zip(parts, accumulate(sizes, initial=0), strict=False):
            by_file.setdefault(before // _FILE_BYTES, []).append(part)
        for number, some in enumerate(by_file.values()):
            files[f"{name}_parts{number}.c"] = render("parts.c.j2", **self.shared, parts=some)
        sizes += [plan.proof_function.bytes] if plan.proof_function else []
        total = sum(sizes) + self.tables.bytes
        ensemble, tables = self.ensemble, self.tables.sizes
        # Beside the keys there may be a copy of the row, and a few arrays of sums and of margins.
        stack = 4 * self.keys + 4 * len(ensemble.signature.features) * plan.checks_nans
        stack += 3 * ensemble.fixed.sum_bytes * ensemble.signature.outputs
        fallback = Footprint(0)
        if plan.fallback:
            request = replace(self.request, output="label" if plan.rough else "margins", ram=0)
            slower = packed_core(plan.fallback, request, "slow_")
            files, fallback = {**files, **slower.files}, slower.footprint
        footprint = Footprint(
            total + fallback.model_bytes,
            self.hot_code + self.tables.ram_bytes,
            max(sizes, default=0),
            stack_bytes=stack + fallback.stack_bytes,
            table_bytes=sum(tables) + fallback.table_bytes,
            largest_table_bytes=max([fallback.largest_table_bytes, *tables]),
        )
        defines = frozenset({"margins", "label"} if plan.proof else {"margins"})
        return Core(files, footprint, defines, suits_8_bits=True)


def _proof_alone(plan: BranchingPlan, proof: FunctionLayout, whole: Footprint) -> Footprint:
    """Returns the footprint of a proof with no open box. The linker then drops all the code that sums."""
    size = key_bytes(plan.ensemble, plan.access) + plan.ensemble.grid.wide_set_bytes
    ram = min(whole.ram_bytes, size + proof.bytes * plan.proof_hot)
    if proof.checks_at_entry or proof.checks_at:
        # A row that fails a NaN check takes one more call, to the function that retries or walks it.
        size += CALL_BYTES + retry_bytes(plan.ensemble, plan.access, plan.stand_ins)
        size += packed_size(plan.fallback) if plan.fallback else 0
    return replace(whole, model_bytes=size + proof.bytes, ram_bytes=ram, largest_function_bytes=proof.bytes)


def chosen_core(choice: Choice, request: Request) -> Core:
    plan, estimate = choice.plan, choice.plan.estimate
    if plan.packed and not plan.parts and not plan.proof:
        core = packed_core(plan.packed, request)
    else:
        core = _Writer(plan, request).core()
    speed, tallies = Speed(estimate.instructions, estimate.worst, estimate.misses), estimate.tallies
    if plan.proof and plan.proof_function and not plan.proof.open_boxes:
        core = replace(core, footprint=_proof_alone(plan, plan.proof_function, core.footprint))
        tallies = {"branching": plan.proof_function.tally}
    return replace(core, speed=speed, tallies=tallies, explanation=explain(choice))

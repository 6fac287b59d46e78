"""What `naive` and `simd` share. Each makes a row's keys, and then walks tables of nodes in one function."""

from typing import Any

from watchybench.emit import keys
from watchybench.emit.program import Footprint, Speed
from watchybench.emit.request import Request
from watchybench.emit.tables import Tables
from watchybench.emit.text import render
from watchybench.ir.ensemble import Ensemble
from watchybench.machines.prices import Tally


class Walk:
    """The walking function of one strategy, which also names its template and its price list."""

    def __init__(self, strategy: str, ensemble: Ensemble, request: Request, code_bytes: int) -> None:
        self._strategy, self._ensemble, self._request = strategy, ensemble, request
        self._code_bytes = code_bytes
        self.tables = Tables(request.sram_bytes)
        self._place = self.tables.place_code("margins", code_bytes)
        self._fill_keys = keys.fill_keys(ensemble.grid.slots, self.tables)

    def files(self, **values: Any) -> dict[str, str]:
        """Fills in the template, with these values and those that every walk has."""
        ensemble, name = self._ensemble, self._request.name
        text = render(
            f"{self._strategy}.c.j2",
            name=name,
            tables=self.tables,
            fill_keys=self._fill_keys,
            place=self._place,
            trees=len(ensemble.trees),
            slots=len(ensemble.grid.slots),
            outputs=ensemble.signature.outputs,
            sum_type=ensemble.fixed.sum_type,
            **values,
        )
        return {f"{name}_{self._strategy}.c": text}

    def footprint(self, more_bytes: int = 0) -> Footprint:
        tables = self.tables
        return Footprint(
            tables.bytes + more_bytes, tables.ram_bytes, self._code_bytes, doubt_bytes=tables.doubt_bytes
        )

    def speed(
        self, step: str, usual: float, most: int, worst_factor: int, double_factor: int
    ) -> tuple[Speed, Tally]:
        """Prices a walk in which an average row takes `usual` steps, and none takes more than `most`.

        `step` names their price. The loop is at most `worst_factor` times slower than its prices say, and
        `double_factor` times slower again if its sums are doubles.
        """
        ensemble, prices = self._ensemble, self._request.board.machine.prices(self._strategy)
        tally, trees = keys.around_trees(ensemble), len(ensemble.trees)
        tally.add("tree", 0, trees)
        tally.add("lane", 0, trees * (ensemble.lanes.width - 1) + len(ensemble.base))
        longest = tally.instructions(prices) + prices[step].instructions * most
        worst = worst_factor * longest + keys.worst_around_trees(ensemble, prices)
        tally.add(step, 0, usual)
        worst *= double_factor if ensemble.fixed.sum_type == "double" else 1
        return Speed(tally.instructions(prices), round(worst)), tally

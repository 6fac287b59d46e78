"""The work of `update`, with no printing: lay a model out, send it, check every row and time it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from watchybench import progress
from watchybench.build.samples import SamplesProgram
from watchybench.emit.program import Footprint, Program
from watchybench.link import streaming
from watchybench.model.signature import Output
from watchybench.targets.updated import Reached, Updated
from watchybench.workflows import deployment
from watchybench.workflows.loading import LoadedModel


def update(subject: LoadedModel, reached: Reached, output: Output, seconds: float) -> deployment.Result:
    with progress.step("Laying out the model's tables"):
        model = subject.builder.loadable(reached.board)
    facts = ("loaded", "fast", model.signature, dict[str, str](), Footprint(len(model.content)))
    windows = model.facts.windows
    program = SamplesProgram(*facts, frontend=windows.frontend) if windows else Program(*facts)
    target = Updated(reached, model, output)
    images = target.build(*streaming.for_harness([program], output))
    # The file runs from RAM, so there are no misses in the flash cache to estimate.
    settings = deployment.Settings(output, seconds, estimate_cache=False)
    build = deployment.Build(subject, target, images, ())
    (result,) = deployment.run(build, settings, partial(_showing_rows, subject))
    return result


@contextmanager
def _showing_rows(subject: LoadedModel) -> Iterator[deployment.Update]:
    """Shows the share of the rows that has been checked."""
    done = 0
    with progress.step("Checking and timing the model", len(subject.checked)) as advance:

        def show(result: deployment.Result) -> None:
            nonlocal done
            advance(result.rows - done)
            done = result.rows

        yield show

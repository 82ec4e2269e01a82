"""Writing the ready-made models as programs that hear audio, as whole commands and from Python."""

from collections.abc import Iterator
from functools import partial
from itertools import product

from benchmarks.growth import cost
from benchmarks.timing import Bench, Row, best_time
from collannot_torch import Tagger


def run(bench: Bench) -> Iterator[Row]:
    for model, ending in product(("fast", "default"), (".pt2", ".onnx")):
        program = bench.scratch / f"{model}{ending}"
        seconds, megabytes = cost(bench, "export", "--model", model, "--input", "audio", "-o", program)
        from_python = best_time(partial(Tagger.load(model).export, program, input="audio"), repeats=1)
        yield Row(
            f"`export` of `{model}` as {ending}", "from Python", seconds, from_python, f"peak {megabytes:,.0f} MB"
        )

"""Runs ONNX's own node tests, from the onnx package, on the operators that rondo imports.

Each runs in two ways. On data, its first input is the network's and the rest are constants, unless
they are alike, when they are all cut from one input. On constants, its result is added to zeros. A
test may be refused only for a limit that docs/reference/onnx.md gives.
"""

import argparse
import collections
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase

from benchmarks.common.launch import ROOT, add_rondo_option
from benchmarks.common.library import Library, RefusedError

INPUT = "network_input"
OLDEST_OPSET = 11
TYPES = (np.float32, np.float64, np.int32, np.int64, np.bool_)
JOINED = ("Add", "Sub", "Mul", "Div", "Sum", "Concat")  # these take several tensors of data
LIMITS = (
    "batch",
    "more than a sample of",
    "only between data and one constant number",
    "needs one constant number",
    "rondo resizes only by",
    "rondo interpolates as PyTorch does",
    "a row for each sample",
    "it cannot multiply",
    "only as the mask of a dropout",
    "only as part of an adaptive pool",
    "a network computes in floats",
    "it reduces a constant",
    "is not finite",
    "rondo does not compute",
)
Arrays = dict[str, np.ndarray]


def claimed_operators() -> tuple[set[str], set[str]]:
    """Those on data and those on constants, as the manual lists them."""
    page = (ROOT / "docs/reference/onnx.md").read_text()
    data, constants = (
        set(re.findall(r"`([A-Z]\w+)`", page.split(f"## {title}\n")[1].split("\n## ")[0]))
        for title in ("Operators on data", "Operators on constants")
    )
    return data, constants


def make_model(
    case: TestCase, nodes: list[onnx.NodeProto], x: np.ndarray, constants: Arrays, output: str
) -> onnx.ModelProto:
    graph = helper.make_graph(
        nodes,
        case.name,
        [helper.make_tensor_value_info(INPUT, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)],
        [helper.make_empty_tensor_value_info(output)],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    # A test has the opset in which its operator last changed.
    opset = max(case.model.opset_import[0].version, OLDEST_OPSET)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


def on_data(
    case: TestCase, inputs: Arrays, output: str
) -> tuple[onnx.ModelProto, np.ndarray] | None:
    node = case.model.graph.node[0]
    if len(inputs) == 1 and not node.attribute:  # an activation's test may have no batch
        inputs = {name: np.atleast_2d(array) for name, array in inputs.items()}
    arrays = list(inputs.values())
    if (
        not arrays
        or arrays[0].dtype.kind != "f"
        or not 2 <= arrays[0].ndim <= 5
        or not arrays[0].size
    ):
        return None
    joined = node.op_type in JOINED and len({array.shape for array in arrays}) == 1
    names = list(inputs)[: len(inputs) if joined else 1]
    x = np.concatenate([inputs[name] for name in names], 1)
    constants = {name: array for name, array in inputs.items() if name not in names}
    width, nodes = arrays[0].shape[1], []
    for i, name in enumerate(names):
        bounds = {f"from{i}": [i * width], f"to{i}": [(i + 1) * width], f"axis{i}": [1]}
        constants |= {key: np.array(value) for key, value in bounds.items()}
        nodes.append(helper.make_node("Slice", [INPUT, *bounds], [name]))
    return make_model(case, [*nodes, node], x, constants, output), x


def on_constants(
    case: TestCase, inputs: Arrays, output: str, size: int
) -> tuple[onnx.ModelProto, np.ndarray]:
    nodes = [
        case.model.graph.node[0],
        helper.make_node("Cast", [output], ["floats"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Reshape", ["floats", "as_row"], ["row"]),
        helper.make_node("Add", [INPUT, "row"], ["total"]),
    ]
    x = np.zeros((1, size), np.float32)
    return make_model(case, nodes, x, inputs | {"as_row": np.array([-1])}, "total"), x


def variants(case: TestCase) -> Iterator[tuple[str, onnx.ModelProto, np.ndarray, np.ndarray]]:
    graph = case.model.graph
    operator, (given, results) = graph.node[0].op_type, case.data_sets[0]
    plain = all(
        isinstance(x, np.ndarray | np.generic) and x.dtype in TYPES for x in (*given, *results)
    )
    trains = "training" in case.name  # the forward pass here is that of inference
    if len(graph.node) > 1 or graph.node[0].domain or not plain or trains:
        return
    inputs = {port.name: np.asarray(x) for port, x in zip(graph.input, given, strict=True)}
    data, constants = claimed_operators()
    outputs = graph.output if operator == "Split" else graph.output[:1]
    for port, result in zip(outputs, map(np.asarray, results), strict=False):
        if result.size and operator in data and (made := on_data(case, inputs, port.name)):
            yield "data", *made, result
        if result.size and operator in constants:
            yield "constants", *on_constants(case, inputs, port.name, result.size), result


def verdict_of(library: Library, path: Path, x: np.ndarray, wanted: np.ndarray) -> tuple[str, str]:
    try:
        got = library.forward(path, x).ravel()
    except RefusedError as refusal:
        reason = str(refusal).split(": ", 1)[1]
        return "past a limit" if any(limit in reason for limit in LIMITS) else "FAILED", reason
    close = got.size == wanted.size and np.allclose(got, wanted.ravel(), rtol=1e-3, atol=1e-5)
    return ("passed", "") if close else ("FAILED", f"{got[:6]}, not {wanted.ravel()[:6]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--verbose", action="store_true", help="also list the refusals")
    add_rondo_option(parser)
    options = parser.parse_args()
    library, passing = Library(options.rondo), set()
    counts: collections.Counter[str] = collections.Counter()
    with tempfile.TemporaryDirectory() as scratch, np.errstate(all="ignore"):
        path = Path(scratch, "node.onnx")
        for case in collect_testcases(None):
            for way, model, x, wanted in variants(case):
                onnx.save(model, path)
                verdict, reason = verdict_of(library, path, x, wanted)
                counts[verdict] += 1
                if verdict == "passed":
                    passing.add(case.model.graph.node[0].op_type)
                elif verdict == "FAILED" or options.verbose:
                    print(f"{case.name}, on {way}: {verdict}: {reason}", flush=True)
    untested = ", ".join(sorted(set.union(*claimed_operators()) - passing))
    print(f"onnx {onnx.__version__}: {dict(counts)}; no test passed for: {untested}")
    if counts["FAILED"] or not counts["passed"]:
        raise SystemExit("some node tests failed")


if __name__ == "__main__":
    main()

"""Speed on one GPU in bf16: steps beside PyTorch or unfused, or convolutions beside cuDNN.

benchmarks/gpu-check builds the programs and runs this.
"""

import argparse
import math
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from benchmarks.common.launch import flags, run_json

# Each model's input shape, classes and batch size.
MODELS = {
    "resnet50": ("224x224x3", 1000, 256),
    "resnet18": ("224x224x3", 1000, 256),
    "resnet20": ("32x32x3", 10, 128),
}
SIMULATED_MODELS = {"resnet8": ("8x8x3", 10, 4)}
QUICK_MODELS = {name: MODELS[name] for name in ("resnet50", "resnet20")}
PASSES = ("fprop", "dgrad", "wgrad")


@dataclass(frozen=True)
class Work:
    """What to time, and for how long."""

    models: dict[str, tuple[str, int, int]]
    simulated: bool

    def of(self, model: str) -> list[str]:
        shape, classes, batch = self.models[model]
        steps, warmup = (1, 1) if self.simulated else (50, 10)
        sizes = flags(model=model, shape=shape, classes=classes, batch_size=batch)
        return [*sizes, *flags(steps=steps, warmup_steps=warmup)]

    def ours(self, rondo: Path, model: str) -> list[object]:
        return [
            rondo,
            "bench",
            "step",
            "--json",
            "--device=cuda",
            "--precision=bf16",
            *self.of(model),
        ]

    def peer(self, model: str) -> list[object]:
        script = [sys.executable, "-m", "benchmarks.peer.step", "--bf16", "--channels-last"]
        return [*script, *flags(device="cpu" if self.simulated else "cuda"), *self.of(model)]


def compile_peer(_: Path, work: Work) -> None:
    """Fills torch.compile's cache. One model at a time, since it times kernels to choose them."""
    for model in work.models:
        run_json([*work.peer(model), "--compile"])
        print(f"compiled {model}", flush=True)


def compare_steps(rondo: Path, work: Work) -> None:
    """Each figure is printed when it is known, and a run that fails does not stop the others."""
    failures = []

    def rate_of(command: list[object]) -> float:
        try:
            return float(run_json(command)["images_per_second"])
        except SystemExit as failure:
            print(failure, flush=True)
            failures.append(failure)
            return math.nan

    print(f"{'model':10}{'batch':>6}  {'trainer':18}{'images/s':>10}{'rondo / this':>14}")
    for model, (_, _, batch) in work.models.items():
        ours = rate_of(work.ours(rondo, model))
        print(f"{model:10}{batch:6}  {'rondo':18}{ours:10.0f}", flush=True)
        for mode, switches in (("eager", []), ("compiled", ["--compile"])):
            rate = rate_of([*work.peer(model), *switches])
            print(f"{'':18}{f'PyTorch, {mode}':18}{rate:10.0f}{ours / rate:14.2f}", flush=True)
    if failures:
        raise SystemExit(f"{len(failures)} of the runs failed")


def compare_fusion(rondo: Path, work: Work) -> None:
    """Each layer takes the kernels that win its trial, so this shows what they gain in a step."""
    print(f"{'model':10}{'batch norm':>12}{'images/s':>12}{'MB/image':>10}{'ratio':>8}")
    for model in work.models:
        unfused = run_json([*work.ours(rondo, model), *flags(kernel="unfused")])
        for name, result in (("unfused", unfused), ("fused", run_json(work.ours(rondo, model)))):
            rate, moved = result["images_per_second"], result["bytes_moved_per_image"] / 1e6
            ratio = rate / unfused["images_per_second"]
            print(f"{model:10}{name:>12}{rate:12.0f}{moved:10.1f}{ratio:8.2f}", flush=True)


def best_milliseconds(run: Callable[[], object], device: str) -> float:
    """As conv_bench times: the best of 5 rounds of 10 calls. cuDNN tunes itself in the first."""
    times = []
    for _ in range(5):
        started = time.perf_counter()
        for _ in range(10):
            run()
        if device == "cuda":
            torch.cuda.synchronize()
        times.append((time.perf_counter() - started) * 100)
    return min(times)


def time_peer(shape: list[int], device: str) -> list[float]:
    """Milliseconds for each of PASSES."""
    n, h, w, c, k, kernel, stride, pad = shape

    def operand(*size: int) -> torch.Tensor:
        values = torch.rand(size, device=device, dtype=torch.bfloat16) - 0.5
        return values.contiguous(memory_format=torch.channels_last)

    x, weight = operand(n, c, h, w), operand(k, c, kernel, kernel)
    dy = operand(*torch.conv2d(x, weight, None, stride, pad).shape)

    def backward(of_input: bool) -> object:
        geometry = [stride] * 2, [pad] * 2, [1, 1], False, [0, 0], 1
        wanted = [of_input, not of_input, False]
        return torch.ops.aten.convolution_backward(dy, x, weight, None, *geometry, wanted)

    return [
        best_milliseconds(lambda: torch.conv2d(x, weight, None, stride, pad), device),
        best_milliseconds(lambda: backward(of_input=True), device),
        best_milliseconds(lambda: backward(of_input=False), device),
    ]


def compare_convolutions(conv_bench: Path, work: Work) -> None:
    model, (shape, _, batch) = next(iter(work.models.items()))
    command = [str(conv_bench), model, shape, str(batch), "cuda-bf16"]
    table = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    torch.backends.cudnn.benchmark = True

    print(f"{model}, batch {batch}: ms for rondo, ms for cuDNN, and rondo's relative speed")
    print(f"{'count':>5}  {'convolution':26}{''.join(f'{name:>22}' for name in PASSES)}  kernel")
    total = peer_total = 0.0
    for words in (line.split() for line in table.splitlines() if not line.startswith("#")):
        count, *sizes = map(int, words[:9])
        _, h, w, c, k, kernel, stride, _ = sizes
        row = f"{count:5}  {f'{h}x{w}x{c} to {k}, {kernel}x{kernel}/{stride}':26}"
        peer_times = time_peer(sizes, "cpu" if work.simulated else "cuda")
        for ours, theirs in zip(map(float, words[9:15:2]), peer_times, strict=True):
            if ours != 0:  # a network's first layer has no dgrad
                row += f"{ours:9.3f}{theirs:7.3f}{theirs / ours:6.2f}"
                total += count * ours
                peer_total += count * theirs
            else:
                row += " " * 22
        print(row, "", *words[15:], flush=True)
    print(f"all: rondo {total:.2f} ms, cuDNN {peer_total:.2f} ms, ratio {peer_total / total:.2f}")


def main() -> None:
    comparisons = {
        "compile": compile_peer,
        "steps": compare_steps,
        "fusion": compare_fusion,
        "convolutions": compare_convolutions,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=comparisons)
    parser.add_argument("program", type=Path, help="conv_bench for convolutions, or else rondo")
    parser.add_argument("--simulated", action="store_true", help="tiny sizes, PyTorch on the CPU")
    parser.add_argument("--quick", action="store_true", help="leave out resnet18")
    options = parser.parse_args()
    models = SIMULATED_MODELS if options.simulated else QUICK_MODELS if options.quick else MODELS
    cudnn = torch.backends.cudnn.version()
    print(f"PyTorch {torch.__version__}, cuDNN {cudnn}", flush=True)
    comparisons[options.what](options.program, Work(models, options.simulated))


if __name__ == "__main__":
    main()

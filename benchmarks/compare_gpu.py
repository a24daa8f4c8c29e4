#!/usr/bin/env python3
"""Speed on one GPU in bf16: steps beside PyTorch or unfused, or convolutions beside cuDNN.

benchmarks/gpu-check builds the programs and runs this.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch

from launch import ROOT, flags, run_json

# Each model's input shape, classes and batch size.
MODELS = {
    "resnet50": ("224x224x3", 1000, 256),
    "resnet18": ("224x224x3", 1000, 256),
    "resnet20": ("32x32x3", 10, 128),
}
SIMULATED_MODELS = {"resnet8": ("8x8x3", 10, 4)}
PASSES = ("fprop", "dgrad", "wgrad")


def compare_steps(rondo: Path, simulated: bool) -> None:
    """Eager runs come first: compiling takes minutes, and may outlast the part's time limit."""
    models = SIMULATED_MODELS if simulated else MODELS
    length = flags(steps=1, warmup_steps=1) if simulated else flags(steps=50, warmup_steps=10)
    peer = [sys.executable, ROOT / "benchmarks/torch_step.py", "--bf16", "--channels-last"]
    peer += flags(device="cpu" if simulated else "cuda")
    ours = [rondo, "bench", "step", "--json", *flags(device="cuda", precision="bf16")]

    print(f"{'model':10}{'batch':>6}{'PyTorch':>10}{'images/s':>12}{'rondo':>12}{'ratio':>8}")
    for mode, switches in (("eager", []), ("compiled", ["--compile"])):
        for model, (shape, classes, batch) in models.items():
            work = [*flags(model=model, shape=shape, classes=classes, batch_size=batch), *length]
            rate = run_json([*ours, *work])["images_per_second"]
            peer_rate = run_json([*peer, *switches, *work])["images_per_second"]
            figures = f"{peer_rate:12.0f}{rate:12.0f}{rate / peer_rate:8.2f}"
            print(f"{model:10}{batch:6}{mode:>10}{figures}", flush=True)


def compare_fusion(rondo: Path, simulated: bool) -> None:
    """Each layer takes the kernels that win its trial, so this shows what they gain in a step."""
    length = flags(steps=1, warmup_steps=1) if simulated else flags(steps=50, warmup_steps=10)
    ours = [rondo, "bench", "step", "--json", *flags(device="cuda", precision="bf16"), *length]

    print(f"{'model':10}{'batch norm':>12}{'images/s':>12}{'MB/image':>10}{'ratio':>8}")
    for model, (shape, classes, batch) in (SIMULATED_MODELS if simulated else MODELS).items():
        work = flags(model=model, shape=shape, classes=classes, batch_size=batch)
        unfused = run_json([*ours, *work, *flags(kernel="unfused")])
        for name, result in (("unfused", unfused), ("fused", run_json([*ours, *work]))):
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


def compare_convolutions(conv_bench: Path, simulated: bool) -> None:
    model, (shape, _, batch) = next(iter((SIMULATED_MODELS if simulated else MODELS).items()))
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
        peer_times = time_peer(sizes, "cpu" if simulated else "cuda")
        for ours, theirs in zip(map(float, words[9:15:2]), peer_times, strict=True):
            if ours > 0:  # a network's first layer has no dgrad
                row += f"{ours:9.3f}{theirs:7.3f}{theirs / ours:6.2f}"
                total += count * ours
                peer_total += count * theirs
            else:
                row += " " * 22
        print(row, "", *words[15:], flush=True)
    print(f"all: rondo {total:.2f} ms, cuDNN {peer_total:.2f} ms, ratio {peer_total / total:.2f}")


def main() -> None:
    comparisons = {
        "steps": compare_steps,
        "fusion": compare_fusion,
        "convolutions": compare_convolutions,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=comparisons)
    parser.add_argument("program", type=Path, help="conv_bench for convolutions, or else rondo")
    parser.add_argument("--simulated", action="store_true", help="tiny sizes, PyTorch on the CPU")
    options = parser.parse_args()
    cudnn = torch.backends.cudnn.version()
    print(f"PyTorch {torch.__version__}, cuDNN {cudnn}", flush=True)
    comparisons[options.what](options.program, options.simulated)


if __name__ == "__main__":
    main()

"""Times PyTorch's training step as `rondo bench step --json` times rondo's.

Run it alone, or under mpirun for DistributedDataParallel on one host. The batch is already
normalised and on the device, so PyTorch is spared the input work that rondo's figure includes.
"""

import argparse
import json
import os
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

from benchmarks.peer.models import build_model


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--exported", action="store_true", help="it is a network of exported.py")
    parser.add_argument("--shape", required=True, metavar="LxC|HxWxC|DxHxWxC")
    parser.add_argument("--task", choices=("classify", "segment"), default="classify")
    parser.add_argument("--classes", type=int, required=True)
    parser.add_argument("--batch-size", type=int, default=128, help="over all ranks")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--warmup-steps", type=int, default=3)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--channels-last", action="store_true")
    parser.add_argument("--bf16", action="store_true", help="use autocast")
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    parser.add_argument("--rendezvous", type=Path, help="a new file's name, for ranks to meet at")
    return parser.parse_args()


def peak_resident_bytes() -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith("VmHWM:"))


def make_step(options: argparse.Namespace, device: torch.device, ranks: int) -> Callable[[], None]:
    *extents, channels = map(int, options.shape.split("x"))
    layout = torch.contiguous_format
    if options.channels_last:  # signals have no such format
        layout = {2: torch.channels_last, 3: torch.channels_last_3d}.get(len(extents), layout)
    if options.exported:
        from benchmarks.peer.exported import Network

        model = Network(options.model, tuple(extents)).build(options.classes)
    else:
        model = build_model(options.model, channels, options.classes, len(extents))
    model = model.to(device, memory_format=layout)
    if ranks > 1:
        # The settings that spare DDP a copy of the gradients and a broadcast at each step.
        model = nn.parallel.DistributedDataParallel(
            model, gradient_as_bucket_view=True, broadcast_buffers=False
        )
    if options.compile:
        model = torch.compile(model)
    optimizer = torch.optim.SGD(
        model.parameters(), lr=0.01, momentum=0.9, weight_decay=5e-4, fused=True
    )
    batch = options.batch_size // ranks
    images = torch.randn(batch, channels, *extents).to(device, memory_format=layout)
    label_shape = (batch, *extents) if options.task == "segment" else (batch,)
    labels = torch.randint(options.classes, label_shape, device=device)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=options.bf16):
            loss = nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()

    return step


def largest(value: float, device: torch.device) -> float:
    """Of all ranks' values."""
    tensor = torch.tensor(value, dtype=torch.float64, device=device)
    if dist.is_initialized():
        dist.all_reduce(tensor, dist.ReduceOp.MAX)
    return float(tensor)


def time_steps(step: Callable[[], None], steps: int, device: torch.device) -> float:
    started = time.perf_counter()
    for _ in range(steps):
        step()
    if device.type == "cuda":
        torch.cuda.synchronize()
    return largest(time.perf_counter() - started, device)


def main() -> None:
    options = parse_arguments()
    rank = int(os.environ.get("OMPI_COMM_WORLD_RANK", "0"))
    ranks = int(os.environ.get("OMPI_COMM_WORLD_SIZE", "1"))
    if options.batch_size % ranks or (ranks > 1 and not options.rendezvous):
        raise SystemExit("several ranks need --rendezvous, and a --batch-size that they divide")
    torch.set_num_threads(options.threads)
    torch.set_flush_denormal(True)
    torch.manual_seed(rank)
    device = torch.device(options.device)
    if device.type == "cuda":
        torch.cuda.set_device(rank)
        torch.backends.cudnn.benchmark = True
    if ranks > 1:
        backend = "nccl" if device.type == "cuda" else "gloo"
        address = options.rendezvous.absolute().as_uri()
        dist.init_process_group(backend, address, rank=rank, world_size=ranks)

    step = make_step(options, device, ranks)
    time_steps(step, options.warmup_steps, device)
    seconds = time_steps(step, options.steps, device)
    result = {
        "images_per_second": options.steps * options.batch_size / seconds,
        "peak_memory_bytes": int(largest(peak_resident_bytes(), device)),
        "version": torch.__version__,
    }
    if rank == 0:
        print(json.dumps(result), flush=True)
    if ranks > 1:
        dist.barrier()
        os._exit(0)  # taking gloo's process group down can deadlock


if __name__ == "__main__":
    main()

"""Compares what NVIDIA's tritonclient gets from `rondo serve` with the logits of `rondo predict`.

Concurrent clients send images of their own, with each tensor as JSON or binary, so a reply that
reached the wrong client would show. It needs `pip install 'tritonclient[http]'`.
"""

import argparse
import itertools
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tritonclient.http as triton

from benchmarks.common.launch import add_rondo_option
from benchmarks.common.rondo_logits import predict_logits
from benchmarks.common.serving import serve
from benchmarks.common.untrained import SIDES_AND_CLASSES, write_weights

MODES = list(itertools.product((False, True), repeat=2))  # is the input binary, and the output?
MOST_IMAGES = 2  # in a request


def infer(
    client: triton.InferenceServerClient,
    name: str,
    images: np.ndarray,
    mode: tuple[bool, ...],
    top: int = 0,
) -> np.ndarray:
    tensor = triton.InferInput("images", images.shape, "UINT8")
    tensor.set_data_from_numpy(images, binary_data=mode[0])
    output = triton.InferRequestedOutput("logits", binary_data=mode[1], class_count=top)
    result = client.infer("model", [tensor], outputs=[output], request_id=name)
    if result.get_response()["id"] != name:
        raise SystemExit(f"request {name} got the reply to {result.get_response()['id']}")
    values: np.ndarray = result.as_numpy("logits")
    return values


def check_description(client: triton.InferenceServerClient) -> list[int]:
    """Returns the shape of an image."""
    if not (
        client.is_server_live() and client.is_server_ready() and client.is_model_ready("model")
    ):
        raise SystemExit("the server is not ready")
    shape: list[int] = client.get_model_metadata("model")["inputs"][0]["shape"][1:]
    if client.get_model_config("model")["input"][0]["dims"] != shape:
        raise SystemExit("the model's metadata and configuration disagree")
    return shape


def check_classes(
    client: triton.InferenceServerClient, images: np.ndarray, logits: np.ndarray
) -> None:
    for mode in MODES:
        labels = infer(client, "classes", images, mode, top=1)[:, 0]
        texts = [label.decode() if isinstance(label, bytes) else label for label in labels]
        if [int(text.split(":")[1]) for text in texts] != logits.argmax(axis=1).tolist():
            raise SystemExit(f"the top classes are wrong: {texts}")


def run_client(
    url: str, number: int, images: np.ndarray, logits: np.ndarray, start: threading.Barrier
) -> float:
    """Sends its images in each mode, and returns the largest error."""
    errors = []
    with triton.InferenceServerClient(url) as client:
        start.wait()
        for turn in range(len(MODES)):
            count = 1 + (number + turn // 2) % MOST_IMAGES
            mode = MODES[(number + turn) % len(MODES)]
            answer = infer(client, f"{number}.{turn}", images[:count], mode)
            errors.append(np.abs(answer - logits[:count]).max())
    return float(np.max(errors))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", type=Path, help="from rondo; by default, untrained ones")
    parser.add_argument("--model", choices=SIDES_AND_CLASSES, default="resnet20")
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--tolerance", type=float, default=1e-4)
    add_rondo_option(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        weights = options.weights or write_weights(options.rondo, options.model, Path(folder))
        with serve(options.rondo, weights, options.workers) as server:
            url = f"127.0.0.1:{server.port}"
            with triton.InferenceServerClient(url) as client:
                size = (options.clients * MOST_IMAGES, *check_description(client))
                images = np.random.default_rng(0).integers(0, 256, size, dtype=np.uint8)
                logits = predict_logits(
                    options.rondo, ["--weights", weights, "--device", "cpu"], images
                )
                check_classes(client, images[:MOST_IMAGES], logits[:MOST_IMAGES])
            start = threading.Barrier(options.clients)
            shares = zip(
                *(np.split(each, options.clients) for each in (images, logits)), strict=True
            )
            with ThreadPoolExecutor(options.clients) as pool:
                clients = [
                    pool.submit(run_client, url, number, own_images, own_logits, start)
                    for number, (own_images, own_logits) in enumerate(shares)
                ]
            error = np.max([each.result() for each in clients])

    distances = np.abs(logits[:, None] - logits[None]).max(axis=2)
    closest = distances[~np.eye(len(logits), dtype=bool)].min()
    print(
        f"{options.clients} clients, {options.clients * len(MODES)} requests: logits differ by up "
        f"to {error:.2g}, and those of any two images by at least {closest:.2g}"
    )
    if not error <= min(options.tolerance, closest / 2):
        raise SystemExit("the logits differ by too much to be each image's own")


if __name__ == "__main__":
    main()

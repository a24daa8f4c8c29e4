"""Running an ONNX file's forward pass through librondo, on its default device."""

import contextlib
import ctypes
from ctypes import POINTER, byref, c_bool, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path

import numpy as np

NEW_INPUT = -(2**31)
FP32 = 1


class RefusedError(Exception):
    """Holds rondo's message."""


class Tensor(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("type", c_int), ("dims", c_int64 * 4))


class ContextOptions(ctypes.Structure):
    """rondo_context_options, up to `threads`."""

    _fields_ = (("size", c_size_t), ("device", c_int), ("precision", c_int))


class NetworkOptions(ctypes.Structure):
    """rondo_network_options, up to `bucket_bytes`."""

    _fields_ = (("size", c_size_t), ("batch", c_int64), ("seed", c_uint64), ("training", c_bool))


class Library:
    def __init__(self, rondo: Path) -> None:
        self.c = ctypes.CDLL(str(rondo.parent / "librondo.so"))
        self.c.rondo_error_message.restype = c_char_p
        self.c.rondo_network_input.restype = self.c.rondo_network_output.restype = POINTER(Tensor)
        self.context = c_void_p()
        options = ContextOptions(ctypes.sizeof(ContextOptions), precision=FP32)
        self.check(self.c.rondo_context_open(byref(options), None, byref(self.context)))

    def check(self, status: int) -> None:
        if status != 0:
            raise RefusedError(self.c.rondo_error_message().decode(errors="replace"))

    def forward(self, path: Path, x: np.ndarray) -> np.ndarray:
        """From [N,C,...] to [N,C,pixels]."""
        graph, network = c_void_p(), c_void_p()
        options = NetworkOptions(ctypes.sizeof(NetworkOptions), len(x), 0, 0)
        with contextlib.ExitStack() as stack:
            self.check(self.c.rondo_graph_create(byref(graph)))
            stack.callback(self.c.rondo_graph_destroy, graph)
            self.c.rondo_onnx(graph, bytes(path), NEW_INPUT)
            self.check(
                self.c.rondo_network_create(self.context, graph, byref(options), byref(network))
            )
            stack.callback(self.c.rondo_network_destroy, network)
            source = Tensor.from_buffer_copy(self.c.rondo_network_input(network, 0).contents)
            result = Tensor.from_buffer_copy(self.c.rondo_network_output(network, 0).contents)
            inputs = np.ascontiguousarray(np.moveaxis(x, 1, -1), np.float32)
            outputs = np.empty(tuple(result.dims), np.float32)
            source.data, result.data = inputs.ctypes.data, outputs.ctypes.data
            self.check(self.c.rondo_network_infer(network, byref(source), 1, byref(result), 1))
        return np.moveaxis(outputs.reshape(len(x), -1, outputs.shape[-1]), -1, 1)

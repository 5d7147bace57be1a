"""Compiles generated models into libraries, and calls their C interface on PyTorch's tensors."""

import ctypes
import subprocess

import torch


class Failure(Exception):
    """A model that does not compile, does not run, or gives a wrong result."""


def run_compiler(*command):
    try:
        result = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    except FileNotFoundError:
        raise SystemExit(f"{command[0]} is not on the PATH") from None
    if result.returncode != 0:
        raise Failure(f"{command[0]} failed: {result.stderr.strip()[:300]}")


def gpu_compiler():
    arch = "-arch=sm_%d%d" % torch.cuda.get_device_capability()
    return lambda source, library: run_compiler("nvcc", arch, "-shared", "-Xcompiler=-fPIC", source, "-o", library)


def emulator_compiler(folder, flags):
    common = ["g++", "-fPIC", f"-I{folder}"]
    support = folder / "emulator.o"
    run_compiler(*common, "-std=c++17", "-O2", "-c", folder / "emulator.cpp", "-o", support)
    return lambda source, library: run_compiler(
        *common, *flags, "-shared", "-x", "c++", source, "-x", "none", support, "-o", library
    )


def addresses(tensors):
    return (ctypes.c_void_p * len(tensors))(*[tensor.data_ptr() for tensor in tensors])


class Model:
    """A compiled model, bound to its inputs. It runs on the default stream, as PyTorch does."""

    def __init__(self, library, inputs, output_shapes):
        self.library = ctypes.CDLL(str(library))
        self.library.model_error.restype = ctypes.c_char_p
        self.handle, size = ctypes.c_void_p(), ctypes.c_size_t()
        self.call("create", None, ctypes.c_size_t(0), ctypes.byref(self.handle))
        self.call("workspace_bytes", None, ctypes.byref(size))
        self.inputs = inputs
        self.outputs = [inputs[0].new_full(shape, float("nan")) for shape in output_shapes]
        self.scratch = inputs[0].new_empty(size.value, dtype=torch.uint8)
        self.workspace = ctypes.c_void_p(self.scratch.data_ptr())
        self.pointers = addresses(inputs), addresses(self.outputs)

    def call(self, name, *arguments):
        status = getattr(self.library, f"model_{name}")(*arguments)
        if status != 0:
            raise Failure(f"model_{name}: {self.library.model_error(status).decode()}")

    def run(self):
        self.call("run", self.handle, *self.pointers, None, self.workspace, None)

    def check(self, expected):
        """Raises unless each output is near the reference, as a share of the reference's largest element."""
        self.run()
        self.call("check", self.handle, self.workspace, None)
        for got, want in zip(self.outputs, expected):
            error = ((got.double() - want).abs().max() / want.abs().max()).item()
            if not error <= (1e-2 if got.dtype == torch.float16 else 1e-4):
                raise Failure(f"wrong result: the error is {error:.3g} of the largest value")

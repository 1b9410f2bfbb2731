"""Prepares ONNX models for compiling and deploying.

A model is a path, `bytes` or an `onnx.ModelProto`. Keywords follow the command's options, and every
failure raises `onnxprep.Error` with the command's message.
"""

from ._commands import inspect, plan, rewrite, run, split, verify
from ._native import Error, Mismatch, __version__
from ._options import RewriteOptions, ShapeOptions
from ._peers.onnxsim import simplify
from ._peers.onnxslim import slim
from ._verification import OutputDifference, Verification

__all__ = [
    "Error",
    "Mismatch",
    "OutputDifference",
    "RewriteOptions",
    "ShapeOptions",
    "Verification",
    "__version__",
    "inspect",
    "plan",
    "rewrite",
    "run",
    "simplify",
    "slim",
    "split",
    "verify",
]

"""Finds ONNX Runtime's shared library."""

import importlib.util
import os
from pathlib import Path

PATTERNS = ("libonnxruntime.so*", "libonnxruntime*.dylib", "onnxruntime.dll")


def library_path() -> str | None:
    """The user's choice, else the library of this environment's `onnxruntime`, which is not imported."""
    # The library reads this as it starts, before any call can switch its telemetry off.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    if chosen := os.environ.get("ORT_DYLIB_PATH"):
        return chosen
    package = importlib.util.find_spec("onnxruntime")
    if package is None or package.origin is None:
        return None
    folder = Path(package.origin).parent / "capi"
    return next((str(file) for pattern in PATTERNS for file in sorted(folder.glob(pattern))), None)

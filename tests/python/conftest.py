"""Set-up for the tests that need ONNX Runtime or `onnx`. What they share is in support.py."""

import os
from pathlib import Path

import onnxruntime as ort
import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("ORT_DYLIB_PATH", str(next(Path(ort.__file__).parent.glob("capi/*onnxruntime.[sd]*"))))
ort.set_default_logger_severity(4)
pytest.register_assert_rewrite("support")

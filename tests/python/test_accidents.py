"""A full disk or a kill in the middle of writing costs no model, and leaves no file behind."""

import resource
import signal
import subprocess
import sys

import numpy as np
import pytest
from support import COMMAND, parse

import onnx
from onnx import numpy_helper


def save(path, external):
    """A model whose rewrite has other weights."""
    model = parse("g (float[50000] x) => (float[50000] y) { n = Neg(w)  y = Mul(x, n) }")
    model.graph.initializer.append(numpy_helper.from_array(np.arange(50_000, dtype=np.float32), "w"))
    onnx.save(model, path, save_as_external_data=external, location=f"{path.name}.data")


@pytest.mark.parametrize("target", ["in.onnx", "out.onnx"])
@pytest.mark.parametrize("external", [False, True], ids=["inline", "external"])
@pytest.mark.parametrize("killed", [False, True], ids=["full", "killed"])
def test_files_stay_as_they_were(killed, external, target, tmp_path):
    def limit_files():
        """Writing past the limit raises a signal that kills, or else fails."""
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if killed else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    def contents():
        may_linger = killed and sys.platform != "linux"
        paths = [path for path in tmp_path.iterdir() if not (may_linger and path.name.startswith("."))]
        return {path.name: path.read_bytes() for path in paths}

    save(tmp_path / "in.onnx", external)
    save(tmp_path / "out.onnx", external)
    before = contents()
    command = [COMMAND, "rewrite", "in.onnx", target]
    done = subprocess.run(command, cwd=tmp_path, preexec_fn=limit_files, capture_output=True, check=False)
    assert done.returncode == (-signal.SIGXFSZ if killed else 1), done.stderr
    assert contents() == before

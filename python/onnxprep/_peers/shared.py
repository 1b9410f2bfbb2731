"""What both stand-ins do: refuse keywords, rewrite in steps, and hand back a model."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from .._commands import Source, rewrite
from .._native import Error

if TYPE_CHECKING:
    from onnx import ModelProto

# onnxsim's default. onnxslim has no limit, but a model holds less than 2 GiB.
FOLD_LIMIT = "1.5GiB"


def require_defaults(peer: str, given: Mapping[str, object], defaults: Mapping[str, object]) -> None:
    """`defaults` has the peer's keywords that onnxprep has nothing for."""
    for keyword, value in given.items():
        if keyword not in defaults:
            raise Error(f"{peer} has no keyword {keyword!r}")
        if value != defaults[keyword] and (value or defaults[keyword]):
            raise Error(f"onnxprep cannot honour {peer}'s {keyword}={value!r}; leave it out")


class Steps:
    """Rewrites whose results are kept as the model came: in memory, or in files, which may pass 2 GiB."""

    def __init__(self, folder: str) -> None:
        self._paths = (Path(folder, f"step{number}.onnx") for number in count())

    def rewrite(self, model: Source, **options: Any) -> Source:
        if not isinstance(model, str | os.PathLike):
            return cast("Source", rewrite(model, standard=True, **options))
        path = next(self._paths)
        rewrite(model, path, standard=True, **options)
        return path


@contextmanager
def in_steps() -> Iterator[Steps]:
    with tempfile.TemporaryDirectory() as folder:
        yield Steps(folder)


def as_proto(model: Source) -> ModelProto:
    try:
        import onnx
    except ImportError as error:
        raise Error("returning a model needs the onnx package; run `pip install onnx`") from error
    if isinstance(model, str | os.PathLike):
        return onnx.load(model)
    return onnx.load_from_string(model) if isinstance(model, bytes) else cast("ModelProto", model)

"""A function for each command."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, overload

from . import _options
from ._native import Error, Model
from ._options import Arrays, FilePath, RewriteOptions, ShapeOptions
from ._runtime import library_path
from ._verification import Verification, verification

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Proto(Protocol):
    """What is used of an `onnx.ModelProto`, so that `onnx` need not be installed."""

    def SerializeToString(self) -> bytes: ...

    def ParseFromString(self, serialized: bytes, /) -> object: ...


AnyProto = TypeVar("AnyProto", bound=Proto)
Source = FilePath | bytes | Proto
Json = dict[str, Any]


@overload
def rewrite(model: Source, target: FilePath, **options: Unpack[RewriteOptions]) -> Json: ...
@overload
def rewrite(model: FilePath | bytes, target: None = None, **options: Unpack[RewriteOptions]) -> bytes: ...
@overload
def rewrite(model: AnyProto, target: None = None, **options: Unpack[RewriteOptions]) -> AnyProto: ...
def rewrite(model: Source, target: FilePath | None = None, **options: Unpack[RewriteOptions]) -> object:
    """Runs the passes.

    With a `target`, writes the result there and returns the summary. Without one, returns a `ModelProto`
    for a `ModelProto`, and otherwise the bytes of the result. The model given is not changed.
    """
    with _as_error(), _sample_files(options.get("samples")) as samples:
        _options.require_known(options, RewriteOptions.__annotations__)
        summary, content = _load(model).rewrite(_options.rewriting(options, target, samples))
        if options.get("explain"):
            print(*summary.remarks(), sep="\n")
        return json.loads(summary.to_json()) if content is None else _like(model, content)


def inspect(model: Source, *, html: FilePath | None = None, **shapes: Unpack[ShapeOptions]) -> Json:
    """The model's interface, operators, weights and memory peak. `html` names a page to write as well."""
    with _as_error():
        shaped = _load(model).with_shapes(_shapes(shapes))
        if html is not None:
            shaped.write_page(html)
        return _parsed(shaped.inspect())


def plan(model: Source, **shapes: Unpack[ShapeOptions]) -> Json:
    """A place for every value in one arena per device, and the steps that use them."""
    with _as_error():
        return _parsed(_load(model).with_shapes(_shapes(shapes)).plan())


def split(model: Source, folder: FilePath) -> Json:
    """Writes a placed model as stage files, and returns their manifest."""
    with _as_error():
        _load(model).split(folder)
        return _parsed((Path(folder) / "manifest.json").read_text("utf-8"))


def run(model: Source, inputs: Arrays, *, plan: Json | FilePath | None = None) -> dict[str, Any]:
    """Executes a plan in real arenas, and returns the outputs as NumPy arrays. Needs `onnxprep[run]`."""
    with _as_error(), tempfile.TemporaryDirectory() as scratch:
        if isinstance(plan, dict):
            text, plan = json.dumps(plan), Path(scratch, "plan.json")
            plan.write_text(text, "utf-8")
        outputs = Path(scratch, "outputs.npz")
        _load(model).run(_npz(inputs, scratch), outputs, plan or None, library_path())
        import numpy

        with numpy.load(outputs) as arrays:
            return dict(arrays)


def verify(
    original: Source,
    rewritten: Source,
    inputs: Arrays | None = None,
    *,
    rtol: float = 1e-3,
    atol: float = 0.0,
    **shapes: Unpack[ShapeOptions],
) -> Verification:
    """Raises unless both models give the same outputs. Returns what was compared. Needs `onnxprep[run]`."""
    with _as_error(), tempfile.TemporaryDirectory() as scratch:
        given = None if inputs is None else _npz(inputs, scratch)
        found = _load(original).verify(_load(rewritten), given, _shapes(shapes), (rtol, atol), library_path())
        return verification(*found)


@contextmanager
def _as_error() -> Iterator[None]:
    try:
        yield
    except (OSError, TypeError, ValueError, OverflowError) as error:
        cause = f": {error.__cause__}" if error.__cause__ else ""
        raise Error(f"{error}{cause}") from error


def _load(model: Source) -> Model:
    if isinstance(model, str | os.PathLike):
        return Model.load(model)
    if isinstance(model, bytes | bytearray | memoryview):
        return Model.from_bytes(bytes(model))
    if not hasattr(model, "SerializeToString"):
        raise Error(f"a model is a path, bytes or an onnx.ModelProto, not a {type(model).__name__}")
    try:
        content = model.SerializeToString()
    except Exception as error:  # protobuf's own error type, which needs protobuf to name
        raise Error(f"{error}. Past 2 GiB, save the model with external data and pass its path") from error
    return Model.from_bytes(content)


def _like(model: Source, content: bytes) -> object:
    if isinstance(model, str | os.PathLike | bytes | bytearray | memoryview):
        return content
    proto = type(model)()
    proto.ParseFromString(content)
    return proto


def _shapes(given: ShapeOptions) -> dict[str, object]:
    _options.require_known(given, ShapeOptions.__annotations__)
    return _options.shapes(given)


def _parsed(text: str) -> Json:
    parsed: Json = json.loads(text)
    return parsed


@contextmanager
def _sample_files(samples: Arrays | Sequence[Arrays] | None) -> Iterator[list[FilePath]]:
    if samples is None:
        yield []
        return
    listed = [samples] if isinstance(samples, Mapping | str | os.PathLike) else samples
    with tempfile.TemporaryDirectory() as scratch:
        yield [_npz(sample, scratch, f"sample{number}") for number, sample in enumerate(listed)]


def _npz(arrays: Arrays, scratch: str, stem: str = "inputs") -> FilePath:
    if not isinstance(arrays, Mapping):
        return arrays
    import zipfile

    import numpy

    # numpy.savez takes names as keywords, and so refuses an input called "file".
    path = Path(scratch, f"{stem}.npz")
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                numpy.save(member, array, allow_pickle=False)
    return path

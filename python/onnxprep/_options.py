"""The keywords that the functions take, and their form for the native module."""

import difflib
import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from ._native import Error
from ._runtime import library_path

FilePath = str | os.PathLike[str]
# NumPy arrays by name, or an .npz file.
Arrays = Mapping[str, Any] | FilePath
Names = str | Sequence[str]
# Sizes, of which -1 and None are open and a string names its axis, or text as the command takes it.
Shape = str | Sequence[int | str | None]
# A name such as "uint8", or NumPy's type.
ElementType = Any
Layout = Literal["nchw", "nhwc"]
# A mean and a deviation, each one number or one for each channel, or text as the command takes it.
Normalization = str | tuple[float | Sequence[float], float | Sequence[float]]


class ShapeOptions(TypedDict, total=False):
    """`--dim`, `--input-shape` and `--max-dim`."""

    dims: Mapping[str, int | str]
    input_shapes: Mapping[str, Shape] | Mapping[None, Shape] | Shape | Sequence[str]
    max_dims: Mapping[str, int]


class RewriteOptions(ShapeOptions, total=False):
    """The options of `onnxprep rewrite`. A size is a number of bytes, or text like "64MiB"."""

    passes: Names | None
    skip: Names
    standard: bool
    keep: Names
    inputs: Names
    outputs: Names
    input_values: Mapping[str, float | Sequence[float]]
    inline_functions: bool
    batch: int | str | None
    rename: Mapping[str, str]
    input_types: Mapping[str, ElementType]
    output_types: Mapping[str, ElementType]
    input_layouts: Mapping[str, Layout]
    output_layouts: Mapping[str, Layout]
    reverse_channels: Names
    normalize: Mapping[str, Normalization]
    slice: Names
    fold_limit: int | str | None
    precision: Literal["float16", "bfloat16"] | None
    samples: Arrays | Sequence[Arrays] | None
    weights: Literal["float16", "int8", "int4"] | None
    opset: int | None
    avoid: Names
    donate_inputs: bool
    freeze_initializers: bool
    placement: FilePath | Mapping[str, int] | None
    devices: int | None
    device_memory: int | str | None
    pipeline: bool
    memory_budget: int | str | None
    tiles: Literal["loop", "even-loop", "unrolled"] | None
    external_data: Literal["keep", "always", "never"]
    report: FilePath | None
    explain: bool
    check: bool


def require_known(given: Mapping[str, object], known: Iterable[str]) -> None:
    names = sorted(known)
    for name in given:
        if name not in names:
            offered = difflib.get_close_matches(name, names) or names
            raise Error(f"there is no option {name!r}; try {', '.join(offered)}")


def shapes(given: Mapping[str, Any]) -> dict[str, object]:
    whole: list[tuple[str, list[int | str]]] = []
    written: list[str] = []
    for name, shape in _named_shapes(given.get("input_shapes")):
        prefix = f"{name}:" if name else ""
        if isinstance(shape, str):
            written.append(prefix + shape)
            continue
        sizes = [_size(size) for size in shape]
        if name and all(isinstance(size, int) and size >= 0 for size in sizes):
            whole.append((name, sizes))
        else:
            written.append(f"{prefix}{sizes}")
    dims = dict(given.get("dims") or {}).items()
    return {
        "dims": [(name, size) for name, size in dims if not isinstance(size, str)],
        "relations": [(name, size) for name, size in dims if isinstance(size, str)],
        "max_dims": list(dict(given.get("max_dims") or {}).items()),
        "input_shapes": whole,
        "written_shapes": written,
    }


def _size(size: Any) -> int | str:
    if size is None:
        return -1
    return size if isinstance(size, str) else operator.index(size)


def _named_shapes(given: Any) -> list[tuple[str | None, Any]]:
    """Takes a mapping or its items, one shape without a name, and one or more texts."""
    if given is None:
        return []
    if isinstance(given, str):
        return [(None, given)]
    items = list(given.items() if isinstance(given, Mapping) else given)
    if all(isinstance(item, str) for item in items):
        return [(None, text) for text in items]
    if all(isinstance(item, tuple | list) for item in items):
        return [(name, shape) for name, shape in items]
    return [(None, items)]


def rewriting(
    given: Mapping[str, Any], target: FilePath | None, samples: list[FilePath]
) -> dict[str, object]:
    switches = ("standard", "inline_functions", "donate_inputs", "freeze_initializers", "pipeline", "check")
    passes, placement = given.get("passes"), given.get("placement") or {}
    return {
        **{name: bool(given.get(name)) for name in switches},
        **{name: _names(given.get(name)) for name in ("keep", "inputs", "outputs")},
        **{name: _text(given.get(name)) for name in ("device_memory", "memory_budget", "tiles")},
        "fold_limit": _text(given.get("fold_limit")),
        "passes": None if passes is None else _pass_names(passes),
        "skip": _pass_names(given.get("skip")),
        "input_values": [(name, _elements(value)) for name, value in given.get("input_values", {}).items()],
        "shapes": shapes(given),
        "interface": _interface(given),
        "precision": _text(given.get("precision")),
        "samples": samples,
        "weights": _text(given.get("weights")),
        "placement": list(placement.items()) if isinstance(placement, Mapping) else [],
        "placement_file": None if isinstance(placement, Mapping) else placement,
        "runtime_library": library_path() if given.get("check") or samples else None,
        "opset": given.get("opset"),
        "avoid": _names(given.get("avoid")),
        "devices": given.get("devices"),
        "explain": bool(given.get("explain")),
        "target": target,
        "report": given.get("report"),
        "external_data": given.get("external_data", "keep"),
    }


def _interface(given: Mapping[str, Any]) -> dict[str, object]:
    def settings(keyword: str, as_text: Callable[[Any], str]) -> list[tuple[str, str]]:
        by_name = given.get(keyword) or {}
        if not isinstance(by_name, Mapping):
            raise Error(f"{keyword} takes a dict by name, not a {type(by_name).__name__}")
        return [(name, as_text(setting)) for name, setting in by_name.items()]

    return {
        **{keyword: settings(keyword, str) for keyword in ("rename", "input_layouts", "output_layouts")},
        **{keyword: settings(keyword, _type_name) for keyword in ("input_types", "output_types")},
        "batch": _text(given.get("batch")),
        "reverse_channels": _names(given.get("reverse_channels")),
        "slices": _names(given.get("slice")),
        "normalize": settings("normalize", _normalization),
    }


def _type_name(element: ElementType) -> str:
    return element.__name__ if isinstance(element, type) else str(element)


def _normalization(given: Normalization) -> str:
    return given if isinstance(given, str) else "/".join(map(_elements, given))


def _names(names: Names | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _pass_names(names: Names | None) -> list[str]:
    items = (item.strip().lower() for listed in _names(names) for item in listed.split(","))
    return [name for name in items if name != "none"]


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _elements(value: Any) -> str:
    """Takes numbers, nested lists and NumPy arrays."""
    plain = value.tolist() if hasattr(value, "tolist") else value
    return ",".join(map(_elements, plain)) if isinstance(plain, list | tuple) else str(plain).lower()

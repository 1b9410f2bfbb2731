"""`slim`, with the keywords of `onnxslim.slim`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, overload

from .._commands import Source, inspect, rewrite, verify
from .._native import Error
from .._options import FilePath, Names
from . import names
from .shared import FOLD_LIMIT, Steps, as_proto, in_steps, require_defaults

if TYPE_CHECKING:
    from onnx import ModelProto

_NOT_HONOURED = {"inspect": False, "dump_to_disk": False}
_TYPES = {"fp16": "float16", "fp32": "float32", "int32": "int32", "bool": "bool"}
# The share of an output's largest magnitude by which float16 may miss it.
_FLOAT16_TOLERANCE = 0.05


@overload
def slim(model: Source, output_model: None = None, **keywords: Any) -> ModelProto: ...
@overload
def slim(model: Source, output_model: FilePath, **keywords: Any) -> None: ...
def slim(model: Source, output_model: FilePath | None = None, **keywords: Any) -> ModelProto | None:
    """As `onnxslim.slim`: writes a standard model to `output_model`, or returns it."""
    if isinstance(model, list):
        raise Error("onnxprep cannot honour a list of models; call onnxprep.inspect on each")
    with in_steps() as steps:
        is_external = keywords.pop("save_as_external_data", False)
        result = _slimmed(steps, model, **keywords)
        if not output_model:
            return as_proto(result)
        rewrite(result, output_model, passes=[], external_data="always" if is_external else "keep")
        return None


def _slimmed(
    steps: Steps,
    model: Source,
    *,
    model_check: bool = False,
    model_check_inputs: Names | None = None,
    input_shapes: Names | None = None,
    inputs: Names | None = None,
    outputs: Names | None = None,
    no_shape_infer: bool = False,
    skip_optimizations: Names | None = None,
    skip_fusion_patterns: Names | None = None,
    size_threshold: int | None = None,
    dtype: str | None = None,
    verbose: bool = False,
    **others: Any,
) -> Source:
    require_defaults("onnxslim", others, _NOT_HONOURED)
    skip = ["shapes"] if no_shape_infer else []
    skip += names.skipped(names.ONNXSLIM, "skip_optimizations", skip_optimizations)
    skip += names.skipped(names.ONNXSLIM, "skip_fusion_patterns", skip_fusion_patterns)
    interface: dict[str, Any] = {"freeze_initializers": True, "input_shapes": input_shapes or None}
    interface["inputs"], interface["input_types"] = _names_and_types(inputs)
    interface["outputs"], interface["output_types"] = _names_and_types(outputs)

    precision = _precision(dtype, model)
    if precision:
        ports = inspect(steps.rewrite(model, passes=[], **interface))
        for side in ("input", "output"):
            floats = [port["name"] for port in ports[f"{side}s"] if port["type"].partition("[")[0] == "float"]
            interface[f"{side}_types"] |= dict.fromkeys(floats, precision)
    limit = size_threshold or FOLD_LIMIT
    result = steps.rewrite(
        model, skip=skip, fold_limit=limit, precision=precision, explain=verbose, **interface
    )
    if model_check:
        arrays, shapes = _check_inputs(model_check_inputs, interface["input_types"])
        original = steps.rewrite(model, passes=[], **interface)
        verify(
            original,
            result,
            arrays or None,
            rtol=_FLOAT16_TOLERANCE if precision else 1e-3,
            input_shapes=shapes,
        )
    return result


def _listed(given: Names | None) -> Sequence[str]:
    return [given] if isinstance(given, str) else given or []


def _names_and_types(given: Names | None) -> tuple[list[str], dict[str, str]]:
    """Reads `NAME` and `NAME:TYPE`. A name may hold colons itself."""
    listed, types = [], {}
    for item in _listed(given):
        name, _, suffix = item.rpartition(":")
        if name and suffix in _TYPES:
            types[name] = _TYPES[suffix]
        listed.append(name if name and suffix in _TYPES else item)
    return listed, types


def _precision(dtype: str | None, model: Source) -> str | None:
    wanted = (dtype or "").strip().lower()
    if wanted in ("fp16", "float16"):
        return "float16"
    if wanted in ("fp32", "float32"):
        held = inspect(model)
        values = held["inputs"] + held["outputs"] + held["largest_weights"]
        if any(value["type"].startswith("float16") for value in values):
            raise Error("onnxprep cannot honour dtype='fp32' for a float16 model; export it in float32")
    elif wanted:
        raise Error(f"dtype is 'fp16' or 'fp32', not {dtype!r}")
    return None


def _check_inputs(given: Names | None, types: dict[str, str]) -> tuple[dict[str, Any], list[str]]:
    """Reads `NAME:FILE.npy` and `NAME:1,3,224,224`."""
    arrays, shapes = {}, []
    for item in _listed(given):
        if not item.endswith(".npy"):
            shapes.append(item)
            continue
        import numpy

        name, _, path = item.rpartition(":")
        try:
            array = numpy.load(path)
        except (OSError, ValueError) as error:
            raise Error(f"model_check_inputs: {error}") from error
        arrays[name] = array.astype(types.get(name, array.dtype))
    return arrays, shapes

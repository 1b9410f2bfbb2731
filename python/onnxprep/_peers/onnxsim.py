"""`simplify`, with the signature of `onnxsim.simplify`."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from .._commands import Source, inspect, rewrite, verify
from .._native import Error, Mismatch
from .._options import FilePath
from . import names
from .shared import as_proto, in_steps, require_defaults

if TYPE_CHECKING:
    from onnx import ModelProto

# A model's only input may have `None` for its name.
Shapes = Mapping[Any, Sequence[int]]

_NOT_HONOURED = {
    "certify": None,
    "check_gradients": False,
    "check_hazards": False,
    "custom_lib": None,
    "custom_rewriter": None,
    "external_data_threshold": "100MB",
    "extra_optimizers": None,
    "function_rewrite_rules": None,
    "gemm_fusion_backend": "ort_cpu",
    "gradient_precision": "fp32",
    "initializers_as_constants": True,
    "input_fill": "random",
    "merge_ort_profile": False,
    "ort_profile": None,
    "profile": None,
    "range_opt": False,
}
_LEAST_EXTERNAL = 100 << 20


def simplify(
    model: Source,
    check_n: int = 0,
    perform_optimization: bool = True,
    skip_fuse_bn: bool = False,
    overwrite_input_shapes: Shapes | None = None,
    test_input_shapes: Shapes | None = None,
    skipped_optimizers: Sequence[str] | None = None,
    skip_constant_folding: bool = False,
    skip_shape_inference: bool = False,
    input_data: Mapping[str, Any] | None = None,
    dynamic_input_shape: bool = False,
    custom_lib: str | None = None,
    include_subgraph: bool = False,
    unused_output: Sequence[str] | None = None,
    tensor_size_threshold: str = "1.5GB",
    mutable_initializer: bool = False,
    *,
    inline_functions: bool = False,
    import_custom_schemas: bool = True,
    input_shapes: Shapes | None = None,
    target_opset_version: int | Literal["latest"] | None = None,
    check_rtol: float = 1e-4,
    check_atol: float = 1e-5,
    providers: Sequence[Any] | None = None,
    output_path: FilePath | None = None,
    **others: Any,
) -> tuple[ModelProto, bool]:
    """As `onnxsim.simplify`: gives a standard model, and whether it passed any check asked for."""
    require_defaults("onnxsim", others | {"custom_lib": custom_lib}, _NOT_HONOURED)
    if input_shapes is not None:
        # With `dynamic_input_shape`, older scripts give sizes for the check alone.
        test_input_shapes = input_shapes
        overwrite_input_shapes = overwrite_input_shapes if dynamic_input_shape else input_shapes
    switches = {
        "clean,pad-sum,fuse,slice,schedule": not perform_optimization,
        names.ONNXSIM["fuse_bn_into_conv"]: skip_fuse_bn,
        "fold": skip_constant_folding,
        "shapes": skip_shape_inference,
    }
    skip = [listed for listed, is_skipped in switches.items() if is_skipped]
    skip += names.skipped(names.ONNXSIM, "skipped_optimizers", skipped_optimizers)
    interface = {
        "freeze_initializers": not mutable_initializer,
        "input_shapes": _overwritten(model, overwrite_input_shapes),
        "outputs": _outputs_but(model, unused_output),
    }
    with in_steps() as steps:
        result = steps.rewrite(
            model,
            skip=skip,
            fold_limit=_in_binary_units(tensor_size_threshold),
            inline_functions=inline_functions,
            opset=_latest_opset() if target_opset_version == "latest" else target_opset_version,
            **interface,
        )
        ok = True
        if check_n > 0:
            original = steps.rewrite(model, passes=[], **interface)
            shapes = test_input_shapes or {}
            try:
                verify(original, result, input_data, rtol=check_rtol, atol=check_atol, input_shapes=shapes)
            except Mismatch as mismatch:
                warnings.warn(str(mismatch), stacklevel=2)
                ok = False
        if output_path is not None:
            is_large = inspect(result)["weight_bytes"] > _LEAST_EXTERNAL
            rewrite(result, output_path, passes=[], external_data="always" if is_large else "never")
        return as_proto(result), ok


def _overwritten(model: Source, shapes: Shapes | None) -> dict[str | None, Sequence[int | str]]:
    """For onnxsim, a size of 0 or less leaves the axis as it is."""
    overwritten: dict[str | None, Sequence[int | str]] = dict(shapes or {})
    for name, shape in (shapes or {}).items():
        if any(size <= 0 for size in shape):
            inputs = [port for port in inspect(model)["inputs"] if name in (None, port["name"])]
            own = inputs[0]["type"].partition("[")[2].rstrip("]").split(",") if inputs else []
            fixed = {axis: int(size) for axis, size in enumerate(own) if size.isdigit()}
            overwritten[name] = [size if size > 0 else fixed.get(axis, -1) for axis, size in enumerate(shape)]
    return overwritten


def _outputs_but(model: Source, unused: Sequence[str] | None) -> list[str]:
    if not unused:
        return []
    unused = [unused] if isinstance(unused, str) else unused
    outputs = [port["name"] for port in inspect(model)["outputs"]]
    kept = [name for name in outputs if name not in unused]
    if not kept or not set(unused) <= set(outputs):
        raise Error(f"unused_output must name some of the model's outputs, and not all: {outputs}")
    return kept


def _in_binary_units(size: str) -> str:
    """onnxsim's KB has 1,024 bytes."""
    return re.sub(r"(?i)([kmg])b", r"\1iB", str(size))


def _latest_opset() -> int:
    from onnx.defs import onnx_opset_version

    return onnx_opset_version()

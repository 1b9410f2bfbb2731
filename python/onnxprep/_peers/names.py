"""The peers' names for their rewrites, and the passes and rules that could do the same here."""

import difflib
from collections.abc import Iterable, Mapping

from .._native import Error

# Both tables give what to skip as `--skip` takes it. Nothing stands for a rewrite that onnxprep never makes.
_INTO_LAYER = "fuse/affine-after,fuse/scale-before,fuse/shift-before"
_GEMM = "fuse/gemm,fuse/gemm-reshape"
_RESHAPES = "fuse/reshapes,fuse/shuffles"
_TRANSPOSES = "fuse/transposes,fuse/shuffles,fuse/relayout"
_SHAPES = "fold/shorten,fold/same-contents"

ONNXSIM = {
    "eliminate_common_subexpression": "clean/duplicate-node",
    "eliminate_consecutive_idempotent_ops": "clean/twice,fuse/absorbed",
    "eliminate_deadend": "clean/dead-node",
    "eliminate_duplicate_initializer": "clean/duplicate-weight",
    "eliminate_identity": "clean/identity",
    "eliminate_if_with_const_cond": "fold/if",
    "eliminate_loop_with_const_trip_count": "fold/one-trip,fold/no-trip",
    "eliminate_nop_cast": "clean/same-type",
    "eliminate_nop_concat": "clean/single",
    "eliminate_nop_dropout": "clean/dropout",
    "eliminate_nop_expand": "clean/same-shape,clean/implied-expand",
    "eliminate_nop_flatten": "clean/same-shape",
    "eliminate_nop_monotone_argmax": "",
    "eliminate_nop_pad": "clean/same-order",
    "eliminate_nop_reduce": "clean/same-shape",
    "eliminate_nop_reshape": "clean/same-shape",
    "eliminate_nop_split": "clean/single",
    "eliminate_nop_transpose": "clean/same-order",
    "eliminate_nop_with_unit": "clean/neutral",
    "eliminate_shape_gather": _SHAPES,
    "eliminate_shape_op": _SHAPES,
    "eliminate_slice_after_shape": _SHAPES,
    "eliminate_unused_initializer": "clean/dead-weight",
    "extract_constant_to_initializer": "fold/constant",
    "fuse_add_bias_into_conv": _INTO_LAYER,
    "fuse_attention": "fuse/attention",
    "fuse_bn_into_conv": _INTO_LAYER,
    "fuse_concat_into_reshape": "fold/reshape-target",
    "fuse_consecutive_concats": "fuse/concats",
    "fuse_consecutive_log_softmax": "fuse/softmax",
    "fuse_consecutive_mul": "fuse/constants",
    "fuse_consecutive_reduce": "fuse/reductions",
    "fuse_consecutive_reduce_unsqueeze": "fuse/keep-dims",
    "fuse_consecutive_reshapes": _RESHAPES,
    "fuse_consecutive_slices": "fuse/slices",
    "fuse_consecutive_squeeze_unsqueeze": _RESHAPES,
    "fuse_consecutive_squeezes": _RESHAPES,
    "fuse_consecutive_transposes": _TRANSPOSES,
    "fuse_consecutive_unsqueezes": _RESHAPES,
    "fuse_gelu": "fuse/gelu",
    "fuse_gqa": "fuse/shared-heads",
    "fuse_layer_norm": "fuse/layer-norm",
    "fuse_matmul_add_bias_into_gemm": _GEMM,
    "fuse_matmul_add_bias_into_gemm_batched": _GEMM,
    "fuse_mul_into_conv": _INTO_LAYER,
    "fuse_pad_into_conv": "fuse/pad-window",
    "fuse_pad_into_pool": "fuse/pad-window",
    "fuse_preceding_mul_into_conv": _INTO_LAYER,
    "fuse_qkv": "",
    "fuse_rms_norm": "fuse/layer-norm",
    "fuse_rope": "fuse/rotary",
    "fuse_transpose_into_gemm": "fuse/gemm-transpose",
    "nop": "",
    "rewrite_where": "fuse/not-where",
}

ONNXSLIM = {
    "constant_folding": "fold",
    "dead_node_elimination": "clean",
    "graph_fusion": "fuse,pad-sum",
    "subexpression_elimination": "clean/duplicate-node",
    "weight_tying": "clean/duplicate-weight",
    "EliminationConcat": "fuse/concats",
    "EliminationReshape": _RESHAPES,
    "EliminationReshapeAs": "fold/reshape-target,clean/same-shape",
    "EliminationSlice": "fuse/slices",
    "EliminationTranspose": _TRANSPOSES,
    "EliminationTransposeAsReshape": _RESHAPES,
    "EliminationTransposeViewTranspose": _TRANSPOSES,
    "EliminationUnsqueeze": _RESHAPES,
    "FusionConcatReshape": "fold/reshape-target",
    "FusionConvAdd": _INTO_LAYER,
    "FusionConvBN": _INTO_LAYER,
    "FusionConvMul": _INTO_LAYER,
    "FusionConvTransposeAdd": _INTO_LAYER,
    "FusionConvTransposeBN": _INTO_LAYER,
    "FusionConvTransposeMul": _INTO_LAYER,
    "FusionGelu": "fuse/gelu",
    "FusionGemm": f"{_GEMM},fuse/gemm-transpose",
    "FusionGemmAdd": _INTO_LAYER,
    "FusionGemmMul": _INTO_LAYER,
    "FusionPadConv": "fuse/pad-window",
    "FusionReduce": "fuse/keep-dims",
}


def skipped(table: Mapping[str, str], keyword: str, names: str | Iterable[str] | None) -> list[str]:
    """What to skip, so that none of the named rewrites is made."""
    known = {name.lower(): name for name in table}
    ours = []
    for name in names.replace(",", " ").split() if isinstance(names, str) else names or ():
        theirs = known.get(name.strip().lower())
        if theirs is None:
            nearest = ", ".join(difflib.get_close_matches(name, table, cutoff=0))
            raise Error(
                f"onnxprep cannot honour {name!r} in {keyword}; the nearest that it knows are {nearest}"
            )
        ours.append(table[theirs])
    return [listed for listed in ours if listed]

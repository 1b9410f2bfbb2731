"""Prints src/ops/schemas.txt, from the installed onnx and ONNX Runtime."""

from typing import Any

from onnx.defs import OpSchema, get_all_schemas_with_history, get_schema
from onnxruntime.capi._pybind_state import get_all_opkernel_def

OLDEST_OPSET = 7
# onnxprep reads these in any opset.
TIMELESS = {"Constant", "Identity", "Not"}
OPEN_END = 2**31 - 1
LEGEND = """\
# Written by scripts/schemas.py. A line for each version of each operator:
# operator and first opset | inputs | outputs | attributes | the types that each type variable allows
# `?` marks an optional slot, `...` a repeated one, and `!` a type that ONNX Runtime's CPU provider lacks."""


def kind(type_name: str) -> str:
    """`tensor(float)` is `float`, and all sequences are `seq`."""
    outer, _, inner = type_name.partition("(")
    return inner.rstrip(")") if outer == "tensor" else outer


def kernel_types(name: str, since: int) -> dict[str, set[str]] | None:
    """The types that the CPU kernels take, by type variable. None if there is no kernel."""
    found: dict[str, set[str]] | None = None
    for kernel in KERNELS.get(name, []):
        first, last = kernel.version_range
        if first == since or (first < since <= last < OPEN_END):
            found = found or {}
            for variable, types in kernel.type_constraints.items():
                found.setdefault(variable, set()).update(map(kind, types))
    return found


def runnable(schema: OpSchema, variable: str, allowed: list[str]) -> set[str]:
    if schema.name == "Constant":
        return set(allowed)
    # The runtime expands an operator that it has no kernel for, if the standard defines it by others.
    stand_in = get_schema("Cast", schema.since_version) if schema.name == "CastLike" else schema
    kernels = kernel_types(stand_in.name, stand_in.since_version)
    if kernels is None:
        is_expanded = schema.has_function or schema.has_context_dependent_function  # type: ignore[attr-defined]
        types = {"float"} if "float" in allowed else set(allowed)
        types = types if is_expanded else set()
    else:
        types = kernels.get(variable, set(allowed))
    # It computes float16 in float.
    return types | {"float16"} if "float" in types else types


def slot(formal: OpSchema.FormalParameter) -> str:
    options = OpSchema.FormalParameterOption
    is_repeated = formal.option == options.Variadic
    is_optional = formal.option == options.Optional or (is_repeated and formal.min_arity == 0)
    return f"{formal.name}:{kind(formal.type_str)}{'...' * is_repeated}{'?' * is_optional}"


def line(schema: OpSchema) -> str:
    variables = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    constraints = []
    for variable, types in variables.items():
        allowed = sorted(set(map(kind, types)))
        runs = runnable(schema, variable, allowed)
        constraints.append(f"{variable}=" + ",".join("!" * (each not in runs) + each for each in allowed))
    columns = [map(slot, schema.inputs), map(slot, schema.outputs), sorted(schema.attributes), constraints]
    return " | ".join([f"{schema.name} {schema.since_version}", *(" ".join(column) for column in columns)])


def is_read(schema: OpSchema) -> bool:
    if schema.domain != "":
        return False
    if schema.since_version >= OLDEST_OPSET or schema.name in TIMELESS:
        return True
    return bool(get_schema(schema.name, OLDEST_OPSET).since_version == schema.since_version)


def table() -> str:
    schemas = sorted(filter(is_read, get_all_schemas_with_history()), key=lambda s: (s.name, s.since_version))
    return "\n".join([LEGEND, *map(line, schemas), ""])


def cpu_kernels() -> dict[str, list[Any]]:
    kernels: dict[str, list[Any]] = {}
    for kernel in get_all_opkernel_def():
        if kernel.provider == "CPUExecutionProvider" and kernel.domain == "":
            kernels.setdefault(kernel.op_name, []).append(kernel)
    return kernels


KERNELS = cpu_kernels()

if __name__ == "__main__":
    print(table(), end="")

"""Motifs with branches, loops, functions and sequences. Some hold code that could not run."""

import copy

import numpy as np

from onnx import AttributeProto, helper

from . import layout
from .builder import element, require


def nodes_of(g, build):
    """Takes the nodes that `build` adds out of the graph again. Gives them and its results."""
    nodes, values, outputs = len(g.nodes), len(g.values), len(g.outputs)
    results = [g.node("Identity", value) if g.chance(0.3) else value for value in build()]
    made = {name for node in g.nodes[nodes:] for name in node.output}
    results = [value if value.name in made else g.node("Identity", value) for value in results]
    taken = g.nodes[nodes:]
    del g.nodes[nodes:], g.values[values:], g.outputs[outputs:]
    return taken, results


def subgraph(g, nodes, results, inputs=()):
    outputs = [helper.make_tensor_value_info(value.name, element(value.dtype), None) for value in results]
    return helper.make_graph(nodes, g.name("graph"), inputs, outputs)


def free_names(nodes):
    """What the nodes and their subgraphs read from outside."""
    read, made = [], {""}
    for node in nodes:
        read += node.input
        made.update(node.output)
        for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
            read += free_names(body.node)
            made.update(value.name for value in body.input)
    return [name for name in dict.fromkeys(read) if name not in made]


def rename(nodes, old, new):
    for node in nodes:
        node.input[:] = [new if name == old else name for name in node.input]
        for attribute in node.attribute:
            rename(attribute.g.node, old, new)


def condition(g, x, truth):
    """Known only at run time, known from a size, or constant."""
    way = g.pick(["input", "input", "size", "constant"])
    if way == "size" and x.rank:
        size = g.cast(g.size(x, g.axis(x)), np.int32)
        is_huge = g.node("Equal", size, 9999)
        return g.node("Not", is_huge) if truth else is_huge
    return g.constant(truth, bool) if way == "constant" else g.input(bool, [], fill=truth)


def choice(g, test, first, second):
    branches = [nodes_of(g, build) for build in (first, second)]
    results = branches[0][1] + branches[1][1]
    require(results[0].dtype == results[-1].dtype)
    then, otherwise = (subgraph(g, *branch) for branch in branches)
    count = len(results) // 2
    y = g.several(count, "If", test, then_branch=then, else_branch=otherwise, dtype=results[0].dtype)[0]
    y.is_summed = any(result.is_summed for result in results)
    return y


def branch(g, x, motif):
    test = condition(g, x, g.chance(0.7))
    if g.chance(0.3) and x.rank:
        test = g.node("Greater", g.cast(g.size(x, g.axis(x)), np.float32), g.between(0, 3))
    unread = lambda y: [y, g.node("Identity", y)]  # noqa: E731
    results = unread if g.chance(0.2) else lambda y: [y]
    other = g.pick([motif, layout.elementwise])
    return choice(g, test, lambda: results(motif(g, x)), lambda: results(other(g, x)))


def trips(g, count):
    return g.constant(count) if g.chance(0.5) else g.input(np.int64, [], fill=count)


def loop(g, x, motif, count=None):
    """The body carries `x`, or captures it and gives a scan output."""
    limit = trips(g, g.between(0, 2) if count is None else count)
    nodes, (y,) = nodes_of(g, lambda: [motif(g, x)])
    counter, going, carried, goes_on, kept = (g.name("formal") for _ in range(5))
    declare = helper.make_tensor_value_info
    inputs = [declare(counter, element(np.int64), []), declare(going, element(bool), [])]
    inputs.append(declare(carried, element(x.dtype), None))
    is_carried = y.dtype == x.dtype and g.chance(0.6)
    if is_carried:
        rename(nodes, x.name, carried)
    nodes.append(helper.make_node("Identity", [going], [goes_on]))
    body = subgraph(g, nodes, [y], inputs)
    if not is_carried:
        body.node.append(helper.make_node("Identity", [carried], [kept]))
        body.output.insert(0, declare(kept, element(x.dtype), None))
    body.output.insert(0, declare(goes_on, element(bool), []))
    start = g.pick([None, g.constant(True, bool)])
    results = g.several(len(body.output) - 1, "Loop", limit, start, x, body=body, dtype=y.dtype)
    results[0].dtype = x.dtype
    for result in results:
        result.is_summed = x.is_summed or y.is_summed
    if not is_carried:
        # The shape of a scan output of no trips is whatever the runtime could infer.
        require(count is None and results[1].shapes[0][:1] > [0])
    return results[-1]


def scan(g, x, motif):
    """The body carries `x` along a list that it does not read."""
    require(g.opset >= 9)
    nodes, (y,) = nodes_of(g, lambda: [motif(g, x)])
    require(y.dtype == x.dtype)
    carried, item = g.name("formal"), g.name("formal")
    rename(nodes, x.name, carried)
    inputs = [helper.make_tensor_value_info(name, element(x.dtype), None) for name in (carried, item)]
    items = g.weight([g.between(1, 2)], x.dtype)
    result = g.node("Scan", x, items, body=subgraph(g, nodes, [y], inputs), num_scan_inputs=1)
    result.is_summed |= y.is_summed
    return result


def as_argument(g, attribute):
    """Makes the attribute refer to one of the call, and gives that."""
    if attribute.HasField("g") or attribute.ref_attr_name:
        return None
    argument = copy.deepcopy(attribute)
    argument.name = g.name("argument")
    attribute.CopyFrom(AttributeProto(name=attribute.name, type=attribute.type, ref_attr_name=argument.name))
    return argument


def function(g, x, motif):
    """Its opset may differ from the model's, and a second call may have other shapes."""
    require(g.ir_version >= 8)
    g.constants_are_nodes = g.chance(0.8)
    nodes, (y,) = nodes_of(g, lambda: [motif(g, x)])
    name, inputs = g.name("Function"), free_names(nodes)
    opset = min(g.opset + g.pick([0, 0, -3, -2, -1, 1, 2]), 28)
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("local", 1)]
    arguments = [as_argument(g, given) for node in nodes for given in node.attribute if g.chance(0.2)]
    arguments = [argument for argument in arguments if argument]
    formals = [argument.name for argument in arguments]
    g.functions.append(helper.make_function("local", name, inputs, [y.name], nodes, opsets, formals))

    def call(g, argument):
        result = g.node(name, argument, domain="local", dtype=y.dtype)
        g.nodes[-1].input[:] = [argument.name if given == x.name else given for given in inputs]
        g.nodes[-1].attribute.extend(arguments)
        result.is_summed = y.is_summed
        return result

    second = g.attempt(lambda g, x: call(g, g.pick([layout.cut, layout.transpose])(g, x)), x)
    if second and g.chance(0.5):
        g.outputs.append(second)
    return call(g, x)


def enclosed(motifs):
    """A motif that puts one or two of `motifs` into a branch, a loop or a function."""

    def inner(g, x):
        for motif in g.random.choices(motifs, k=g.between(1, 2)):
            x = motif(g, x)
        return x

    return lambda g, x: g.pick([branch, branch, loop, loop, scan, function, function, function])(g, x, inner)


def obscured(g, x):
    """Has the shape of `x`, which runtimes cannot tell when they load the model."""
    shape, way = g.node("Shape", x), g.pick(["Reshape", "Expand", "Tile", "Slice"])
    if way == "Tile":
        return g.node("Tile", x, g.node("Div", shape + 1, shape + 1))
    if way == "Slice":
        return g.slice(x, [0], g.node("Abs", g.size(x, 0)), [0])
    return g.node(way, x, g.node("Abs", shape))


def dead_code(g, x):
    """A branch or a loop body that never runs, and would fail."""
    (axis, size), rank, hidden = g.fixed_axis(x, least=2), x.rank, obscured(g, x)
    misfit = [size + 1] + [1] * (rank - 1 - axis)
    failures = [
        lambda g, y: g.squeeze(y, [axis]),
        lambda g, y: y + g.weight(misfit, x.dtype),
        lambda g, y: g.node("MatMul", y, g.weight([97, 2], x.dtype)),
        lambda g, y: g.node("Concat", y, g.weight([97] * 2, x.dtype), axis=0),
        lambda g, y: g.node("Reshape", y, [97, 89]),
        lambda g, y: g.transpose(y, range(rank + 1)[::-1]),
        lambda g, y: g.split(y, axis, [size, 1])[0],
        lambda g, y: g.node("Gather", y, [size], axis=axis),
        lambda g, y: g.reduce("ReduceMax", y, [rank]),
        lambda g, y: g.node("Expand", y, g.node("Gather", g.node("Shape", y), [rank])),
        lambda g, y: g.node("Expand", y, g.node("Abs", g.constant(misfit))),
        lambda g, y: g.node("Reshape", y, g.node("Neg", g.node("Gather", g.node("Shape", y), [axis]))),
        lambda g, y: g.node("Tile", y, g.node("Neg", g.constant([1] * rank))),
    ]
    failure = g.pick(failures)

    def never(g, y):
        if g.chance(0.3):
            return loop(g, y, failure, count=0)
        return choice(g, condition(g, x, False), lambda: [failure(g, y)], lambda: [y])

    return function(g, hidden, never) if g.chance(0.3) else never(g, hidden)


def sequence(g, x):
    axis, values = g.axis(x), len(g.values)
    if g.chance(0.5):
        lengths = g.pick([None, g.constant(2), g.constant(1)])
        items = g.node("SplitToSequence", x, lengths, axis=g.either_end(x, axis), keepdims=g.between(0, 1))
    else:
        items = g.node("SequenceConstruct", x, layout.elementwise(g, x))
    for op in g.random.choices(["SequenceInsert", "SequenceErase", "Identity", "If"], k=g.between(0, 2)):
        place = g.pick([None, g.constant(g.between(-1, 1))])
        if op == "If":
            items = either_sequence(g, x, items)
        else:
            items = g.node(op, items, *{"SequenceInsert": [x, place], "SequenceErase": [place]}.get(op, []))
    del g.values[values:]
    if g.chance(0.3):
        g.outputs.append(g.node("SequenceLength", items))
    if g.chance(0.5):
        return g.node("SequenceAt", items, g.constant(g.between(-1, 1)))
    return g.node("ConcatFromSequence", items, axis=axis, new_axis=g.between(0, 1))


def either_sequence(g, x, items):
    """Before opset 14 no Identity can stand in for these branches."""

    def body():
        longer = g.node("SequenceInsert", items, x)
        output = helper.make_tensor_sequence_value_info(longer.name, element(x.dtype), None)
        return helper.make_graph([g.nodes.pop()], g.name("graph"), [], [output])

    result = g.node("If", condition(g, x, True), then_branch=body(), else_branch=body(), dtype=x.dtype)
    result.is_summed = items.is_summed
    return result

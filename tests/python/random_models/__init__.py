"""Seeded random models for the simplifying passes.

A model is a few motifs in a row. A motif is a function that takes the graph and a value, adds nodes,
and gives the next value. One that does not suit the value or the opset is undone, so motifs need few checks
of their own.
"""

import numpy as np

from . import control, elements, formulas, layers, layout, sizes
from .builder import PROBES, load
from .spelling import Graph

PLAIN = [*layout.MOTIFS, *sizes.MOTIFS, *formulas.FORMULAS, *layers.MOTIFS, *elements.MOTIFS]
# Most of a model's motifs are of its theme.
THEMES = {
    "layout": layout.MOTIFS,
    "sizes": sizes.MOTIFS,
    "formulas": formulas.FORMULAS,
    "steps": formulas.STEPS,
    "layers": layers.MOTIFS,
    "elements": [*elements.MOTIFS, *layout.MOTIFS[::2], *formulas.FOR_ANY_TYPE * 2],
    "control": [control.enclosed(PLAIN), control.enclosed([control.enclosed(PLAIN)]), control.sequence],
    "dead-code": [control.dead_code, control.dead_code, control.enclosed([control.dead_code])],
}
EDGES = [(1, 1, 1, 1), (0, 2, 4, 1), (2, 0, 2, 0), (1, 4, 0, 2), (0, 0, 0, 0), (5, 2, 1, 7), (4, 7, 9, 4)]


def first_value(g, theme):
    """An input, or now and then a weight, so that all that follows is folded."""
    rank = g.pick([3, 4, 4, 2] if theme in ("layers", "sizes") else [1, 2, 2, 3, 3, 4, 4])
    axes = ["A", g.pick([1, 2, 3, 4]), "B", "C"][:rank]
    openness = g.pick([0, 0.5, 1])
    axes = [axis if g.chance(openness) else g.near(PROBES[0].get(axis, axis), 1, 5, 7) for axis in axes]
    if theme not in ("layers", "sizes"):
        g.random.shuffle(axes)
    dtype = g.pick(elements.TYPES) if theme == "elements" or g.chance(0.15) else np.float32
    if openness == 0 and g.chance(0.2):
        return g.weight(axes, dtype)
    unnamed = g.pick([None, "?", "unk", -1]) if g.chance(0.2) else ""
    return g.input(
        dtype, axes, [unnamed if isinstance(axis, str) and unnamed != "" else axis for axis in axes]
    )


def as_output(g, value):
    """A declared rank may contradict inference, or show it that dead code cannot run."""
    return value if load(g.model([value.declared()])) else g.node("Reshape", value, [-1])


def random_model(theme, seed):
    """The model, and feeds of several sizes. It may not run at all of them."""
    g = Graph(seed * len(THEMES) + list(THEMES).index(theme))
    g.constants_are_nodes &= g.opset >= 9
    x, wanted = first_value(g, theme), g.between(1, 4)
    for _ in range(30):
        y = g.attempt(g.pick(THEMES[theme] if g.chance(0.75) else PLAIN), x)
        if y is None:
            continue
        if g.chance(0.15):
            g.outputs.append(y)
        else:
            x = y
        wanted -= 1
        if wanted == 0:
            break
    # A second reader of a value must stop many a rule.
    shared = [value for value in g.values if value.dtype in elements.TYPES and g.chance(0.04)]
    outputs = [g.attempt(as_output, value) for value in dict.fromkeys([x, *g.outputs, *shared])]
    sizes = [*PROBES, *(dict(zip("ABCD", edge, strict=True)) for edge in EDGES)]
    return g.model([value.declared() for value in outputs if value]), [g.feeds(each) for each in sizes]

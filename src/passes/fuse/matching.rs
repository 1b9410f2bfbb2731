//! What the rules share: walking to producers, reading constants, and starting a patch.

use half::{bf16, f16};

use crate::edit::{Patch, Wire};
use crate::ir::{ElementType, Node, Op, Tensor, Use, Value};
use crate::passes::rules::Site;

/// A rule that looks at all readers of a value gives up beyond this many, so that work stays linear.
pub(super) const MOST_READERS: usize = 64;

/// The node of the reader's own graph whose first output is the input in `slot`.
pub(super) fn feeder<'m>(reader: Node<'m>, slot: usize) -> Option<Node<'m>> {
    let value = reader.input(slot)?;
    value.producer().filter(|node| node.graph() == reader.graph() && node.output(0) == Some(value))
}

/// [`feeder`], if it is of this operator.
pub(super) fn fed_by<'m>(reader: Node<'m>, slot: usize, op: Op) -> Option<Node<'m>> {
    feeder(reader, slot).filter(|node| node.op() == op)
}

/// The only reader of the node's first output, if it is of this operator.
pub(super) fn followed_by(node: Node<'_>, op: Op) -> Option<Node<'_>> {
    node.output(0)?.sole_reader().filter(|reader| reader.op() == op)
}

/// The other of a binary node's two inputs.
pub(super) fn other_operand<'m>(node: Node<'m>, one: Value<'m>) -> Option<Value<'m>> {
    let (left, right) = (node.input(0)?, node.input(1)?);
    if left == one { Some(right) } else { (right == one).then_some(left) }
}

/// Whether the value has few uses, all by nodes that pass the test.
pub(super) fn is_read_only_by<'m>(value: Value<'m>, test: impl Fn(Node<'m>) -> bool) -> bool {
    let passes = |site: &Use| matches!(site, &Use::Input(node, _) if test(value.model().node(node)));
    value.uses().len() <= MOST_READERS && value.uses().iter().all(passes)
}

/// A patch that replaces these nodes, unless a result of any but the last is needed elsewhere.
pub(super) fn fusing(site: &Site, nodes: &[Node]) -> Option<Patch> {
    let (last, inner) = nodes.split_last()?;
    let results = inner.iter().filter(|node| *node != last).flat_map(|node| node.outputs().flatten());
    for value in results {
        let is_private = is_read_only_by(value, |reader| nodes.contains(&reader));
        site.require(is_private, format_args!("{value} is needed elsewhere"))?;
    }
    Some(replacing(nodes, *last))
}

/// A patch that does the work of these nodes. Those that are still read afterwards stay.
pub(super) fn replacing(nodes: &[Node], home: Node) -> Patch {
    let mut patch = Patch::new(home.graph());
    nodes.iter().for_each(|&node| patch.replace(node));
    patch
}

/// Completes a patch whose `result` stands for the first output of `last`.
pub(super) fn giving(mut patch: Patch, last: Node, result: impl Into<Wire>) -> Option<Patch> {
    patch.redirect(last.output(0)?, result);
    Some(patch)
}

/// Runtimes find integer kernels by the `DequantizeLinear` nodes before an operator.
pub(super) fn require_unquantized(site: &Site, node: Node) -> Option<()> {
    let is_quantized = node.inputs().flatten().any(|input| input.produced_by(Op::DequantizeLinear).is_some());
    site.require(!is_quantized, format_args!("{node} reads quantized values"))
}

/// ONNX Runtime has most fused operators for `float` alone, and widens `float16` to that.
pub(super) fn require_single_or_half(site: &Site, value: Value) -> Option<ElementType> {
    let element =
        value.element().filter(|element| matches!(element, ElementType::Float | ElementType::Float16));
    site.need(element, "runtimes have the fused operator only for float and float16")
}

/// The integer types that runtimes have all arithmetic for.
pub(super) fn is_index(element: ElementType) -> bool {
    matches!(element, ElementType::Int32 | ElementType::Int64)
}

pub(super) fn require_opset(site: &Site, op: Op) -> Option<()> {
    site.require(op.since() <= site.node.opset(), format_args!("{} needs opset {}", op.name(), op.since()))
}

/// The number in a constant of one element.
pub(super) fn number(value: Value) -> Option<f64> {
    let tensor = value.constant().filter(|tensor| tensor.count() == 1)?;
    let exact = |int: i64| (int.unsigned_abs() <= 1 << 53).then_some(int as f64);
    tensor.floats().map_or_else(|| exact(*tensor.ints()?.first()?), |floats| floats.first().copied())
}

/// The number in `slot` of a binary node, if broadcasting it adds no axis to the other operand.
pub(super) fn number_in(node: Node, slot: usize) -> Option<f64> {
    let (constant, other) = (node.input(slot)?, node.input(1 - slot)?);
    number(constant).filter(|_| node.inputs().len() == 2 && constant.rank() <= other.rank().or(Some(0)))
}

/// A commutative node as the slot of its variable operand, and the number in the other.
pub(super) fn with_number(node: Node) -> Option<(usize, f64)> {
    [1, 0].into_iter().find_map(|slot| Some((1 - slot, number_in(node, slot)?)))
}

/// The first of these indices, if each is one more than the last.
pub(super) fn range_start(indices: &[i64]) -> Option<i64> {
    let counts_up = indices.windows(2).all(|pair| pair[0].checked_add(1) == Some(pair[1]));
    indices.first().copied().filter(|_| counts_up)
}

/// The limits of a floating-point type.
pub(super) struct Precision {
    pub epsilon: f64,
    pub least_normal: f64,
    pub largest: f64,
}

pub(super) fn precision(element: ElementType) -> Option<Precision> {
    macro_rules! of {
        ($float:ty) => {
            Precision {
                epsilon: <$float>::EPSILON.into(),
                least_normal: <$float>::MIN_POSITIVE.into(),
                largest: <$float>::MAX.into(),
            }
        };
    }
    Some(match element {
        ElementType::Float => of!(f32),
        ElementType::Double => of!(f64),
        ElementType::Float16 => of!(f16),
        ElementType::Bfloat16 => of!(bf16),
        _ => return None,
    })
}

/// Whether `found` is `exact` but for the rounding of this type.
pub(super) fn is_rounded(found: f64, exact: f64, element: ElementType) -> bool {
    precision(element).is_some_and(|limits| (found - exact).abs() <= limits.epsilon * exact.abs())
}

/// These numbers, rounded to a floating-point type.
pub(super) fn float_tensor(element: ElementType, dims: &[u64], values: &[f64]) -> Option<Tensor> {
    let values = values.iter().copied();
    match element {
        ElementType::Float => Tensor::new(dims, values.map(|value| value as f32).collect()),
        ElementType::Double => Tensor::new(dims, values.collect()),
        ElementType::Float16 => Tensor::new(dims, values.map(f16::from_f64).collect()),
        ElementType::Bfloat16 => Tensor::new(dims, values.map(bf16::from_f64).collect()),
        _ => None,
    }
}

/// A tree of multiplications, as a number times its other factors.
pub(super) struct Product<'m> {
    pub coefficient: f64,
    pub factors: Vec<Value<'m>>,
    /// The root comes first.
    pub nodes: Vec<Node<'m>>,
}

impl<'m> Product<'m> {
    const MOST_NODES: usize = 6;

    /// The product that is the input in `slot`, which may be a single factor.
    pub fn read_by(reader: Node<'m>, slot: usize) -> Option<Self> {
        let mut product = Product { coefficient: 1.0, factors: Vec::new(), nodes: Vec::new() };
        product.take_input(reader, slot)?;
        Some(product)
    }

    pub fn ending_in(root: Node<'m>) -> Option<Self> {
        let mut product = Product { coefficient: 1.0, factors: Vec::new(), nodes: Vec::new() };
        product.take_node(root)?;
        Some(product)
    }

    /// Whether the factors are `base`, this many times.
    pub fn is_power_of(&self, base: Value, exponent: usize) -> bool {
        self.factors.len() == exponent && self.factors.iter().all(|&factor| factor == base)
    }

    /// A value that has other readers is a factor, whatever computes it.
    fn take_input(&mut self, reader: Node<'m>, slot: usize) -> Option<()> {
        let value = reader.input(slot)?;
        let inner = feeder(reader, slot).filter(|_| value.uses().len() == 1);
        if inner.and_then(|inner| self.take_node(inner)).is_none() {
            self.factors.push(value);
        }
        Some(())
    }

    /// Changes nothing unless the node multiplies.
    fn take_node(&mut self, node: Node<'m>) -> Option<()> {
        let base =
            node.input(0).filter(|_| node.input(1).is_some() && self.nodes.len() < Self::MOST_NODES)?;
        let (by, slots, copies): (f64, &[usize], usize) = match node.op() {
            Op::Mul => match with_number(node) {
                Some((0, by)) => (by, &[0], 0),
                Some((_, by)) => (by, &[1], 0),
                None => (1.0, &[0, 1], 0),
            },
            Op::Div => (number_in(node, 1)?.recip(), &[0], 0),
            Op::Pow => (1.0, &[], number_in(node, 1).filter(|power| [2.0, 3.0].contains(power))? as usize),
            _ => return None,
        };
        self.nodes.push(node);
        self.coefficient *= by;
        self.factors.extend(std::iter::repeat_n(base, copies));
        slots.iter().try_for_each(|&slot| self.take_input(node, slot))
    }
}

/// Refuses a rewrite that changes the last bit of the site's result, where a reader would turn that into a whole step.
pub(super) fn require_smooth_readers(site: &Site) -> Option<()> {
    fn reaches_jump(value: Value, depth: usize) -> bool {
        use Op::*;
        value.readers().take(MOST_READERS).any(|reader| match reader.op() {
            Floor | Ceil | Round | Sign | Equal | Less | LessOrEqual | Greater | GreaterOrEqual => true,
            Cast => !reader.output(0).and_then(Value::element).is_some_and(ElementType::is_float),
            Clip | Relu | Min | Max | Reshape | Transpose | Squeeze | Unsqueeze | Flatten => {
                depth > 0 && reader.output(0).is_some_and(|next| reaches_jump(next, depth - 1))
            }
            _ => false,
        })
    }
    site.require(!reaches_jump(site.node.output(0)?, 2), "a reader would magnify a change in rounding")
}

//! Infers the outputs of the operators that run subgraphs. Each gives `None` for a malformed node.

use super::declared_type;
use super::walk::Walk;
use crate::ir::{Attributes, Contents, Dim, ElementType, Facts, Graph, Node, Op, Shape, Type, Value};
use crate::ops::axis_in;

/// After this many rounds that each found another size to vary, all sizes are taken to vary.
const PATIENT_ROUNDS: usize = 6;
/// Larger constants that two branches give are not compared.
const LARGEST_COMPARED: u64 = 64;

/// What earlier visits to a loop have shown to vary between iterations. An inner loop is visited once for
/// each round of every loop around it, and would take exponential time if each visit began anew.
#[derive(Default)]
pub(super) struct Widening {
    carried: Vec<Type>,
    rounds: usize,
}

impl Walk<'_> {
    pub fn branches(&mut self, node: Node) -> Option<Vec<Facts>> {
        let graphs = [node.subgraph("then_branch")?, node.subgraph("else_branch")?];
        let [taken, other] = graphs.map(|graph| self.enter(graph, Vec::new()));
        let condition = node.input(0).and_then(|condition| self.single(condition).known());
        let possible = match condition {
            Some(0) => &graphs[1..],
            Some(_) => &graphs[..1],
            None => &graphs[..],
        };
        let failure_in = |graph: &Graph| {
            let mut failures = self.failures.iter().flatten();
            failures.find(|failure| failure.guard == Some(graph.id())).map(|failure| failure.cause.clone())
        };
        if let Some(causes) = possible.iter().map(failure_in).collect::<Option<Vec<_>>>() {
            self.fail(node, format!("each branch that it can take fails: {}", causes.join("; ")));
        }
        Some(match condition {
            Some(0) => other,
            Some(_) => taken,
            None => taken.iter().zip(&other).map(|(a, b)| either(a, b)).collect(),
        })
    }

    pub fn repeat(&mut self, node: Node) -> Option<Vec<Facts>> {
        let body = node.subgraph("body")?;
        let carried_count =
            body.inputs().len().checked_sub(2).filter(|&count| count < body.outputs().len())?;
        let counter = single_element(body.input(0)?, ElementType::Int64);
        let mut starts = vec![single_element(body.input(1)?, ElementType::Bool)];
        starts.extend((0..carried_count).map(|index| self.input_type(node, 2 + index)));
        let (carried, results) = self.settle(node, body, starts, &[counter], &[]);

        let limit = node.input(0).map_or(i64::MAX.into(), |limit| self.single(limit));
        let starts_true = node.input(1).is_none_or(|condition| self.single(condition) == 1);
        let stays_true = self.single(body.output(0)?) == 1 || Some(source(body.output(0)?)) == body.input(1);
        let runs = starts_true && limit.is_at_least(1);
        let trips = if starts_true && stays_true && node.input(0).is_some() {
            limit.max(&0.into())
        } else {
            Dim::UNKNOWN
        };

        let (last, slices) = results.split_at(1 + carried_count);
        let finals = carried.into_iter().zip(last).skip(1).map(|pair| match pair {
            (_, last) if runs => last.clone(),
            // An optional may go in where the body gives what it holds.
            (Type::Optional(_), Type::Tensor { .. } | Type::Sequence(_)) => Type::Unknown,
            (carried, _) => carried,
        });
        // Without an iteration, ONNX Runtime gives 0 for the sizes of a slice that are not numbers.
        let slices = slices.iter().map(|slice| slice.clone().keeping(|dim| runs || dim.known().is_some()));
        Some(finals.chain(slices.map(|slice| stacked(&slice, 0, &trips))).map(Facts::from).collect())
    }

    pub fn scan(&mut self, node: Node, attributes: &Attributes) -> Option<Vec<Facts>> {
        let body = node.subgraph("body")?;
        // Opset 8 has the lengths as a first input, and a batch axis before all others.
        let is_batched = node.opset() < 9;
        let mut inputs: Vec<Type> =
            (usize::from(is_batched)..node.inputs().len()).map(|slot| self.input_type(node, slot)).collect();
        let mut batch = Dim::UNKNOWN;
        if is_batched {
            inputs = inputs.iter().map(|input| unstacked(input, 0, &mut batch)).collect();
        }
        let state_count =
            inputs.len().checked_sub(usize::try_from(attributes.int("num_scan_inputs")?).ok()?)?;
        let axis = |name: &str, index: usize| {
            attributes.ints(name).and_then(|axes| axes.get(index).copied()).unwrap_or(0)
        };
        let mut length = Dim::UNKNOWN;
        let scanned = inputs.split_off(state_count).into_iter().enumerate();
        let slices: Vec<Type> =
            scanned.map(|(index, ty)| unstacked(&ty, axis("scan_input_axes", index), &mut length)).collect();
        let (states, results) = self.settle(node, body, inputs, &[], &slices);
        let slices = results.iter().skip(state_count).enumerate();
        let outputs = states
            .into_iter()
            .chain(slices.map(|(index, ty)| stacked(ty, axis("scan_output_axes", index), &length)));
        Some(outputs.map(|ty| if is_batched { stacked(&ty, 0, &batch) } else { ty }.into()).collect())
    }

    pub fn map_sequence(&mut self, node: Node) -> Option<Vec<Facts>> {
        let item = |slot: usize| match self.input_type(node, slot) {
            Type::Sequence(item) => Facts::from(*item),
            whole => whole.into(),
        };
        let results = self.enter(node.subgraph("body")?, (0..node.inputs().len()).map(item).collect());
        Some(results.into_iter().map(|result| Type::Sequence(Box::new(result.ty)).into()).collect())
    }

    /// Finds types that the carried values have in every iteration, and the body's results under them.
    /// The body takes `before`, the carried values and `after`, and gives the carried values first.
    fn settle(
        &mut self,
        node: Node,
        body: Graph,
        starts: Vec<Type>,
        before: &[Type],
        after: &[Type],
    ) -> (Vec<Type>, Vec<Type>) {
        let Widening { carried: earlier, mut rounds } = self.widenings.remove(&node.id()).unwrap_or_default();
        let mut carried = starts;
        carried.iter_mut().zip(earlier).for_each(|(start, earlier)| widen_like(start, earlier));
        loop {
            let inputs = before.iter().chain(&carried).chain(after).cloned().map(Facts::from).collect();
            let results: Vec<Type> = self.enter(body, inputs).into_iter().map(|result| result.ty).collect();
            let next = |(index, ty): (usize, &Type)| {
                results.get(index).map_or(Type::Unknown, |next| carried_on(ty, next))
            };
            let widened: Vec<Type> = carried.iter().enumerate().map(next).collect();
            if widened.iter().zip(&carried).all(|(new, old)| detail(new) == detail(old)) {
                self.widenings.insert(node.id(), Widening { carried: carried.clone(), rounds });
                return (carried, results);
            }
            rounds += 1;
            let impatient = |ty: Type| if rounds > PATIENT_ROUNDS { ty.shapeless() } else { ty };
            carried = widened.into_iter().map(impatient).collect();
        }
    }

    /// The only element of an integer or boolean value, which may be unknown.
    fn single(&self, value: Value) -> Dim {
        let facts = Some(self.facts(value)).filter(|facts| facts.ty.count().is_some_and(|count| count == 1));
        facts.and_then(|facts| facts.elements()?.pop()).unwrap_or(Dim::UNKNOWN)
    }
}

fn either(a: &Facts, b: &Facts) -> Facts {
    let is_small = a.constant().is_some_and(|tensor| tensor.count() <= LARGEST_COMPARED);
    let is_same = (is_small || a.constant().is_none()) && a == b;
    let contents = match (&a.contents, &b.contents) {
        _ if !is_same => Contents::Unknown,
        (Contents::Symbolic(a), Contents::Symbolic(b)) => {
            Contents::Symbolic(a.iter().zip(b.iter()).map(|(a, b)| a.either(b)).collect())
        }
        (same, _) => same.clone(),
    };
    Facts { ty: a.ty.either(&b.ty), contents }
}

/// The type of a carried value before or after an iteration. Only its shape can change.
fn carried_on(before: &Type, after: &Type) -> Type {
    match before.either(after) {
        either
            if std::mem::discriminant(&either) == std::mem::discriminant(before) && detail(&either) > 0 =>
        {
            either
        }
        _ => before.clone().shapeless(),
    }
}

/// How much a type says. Widening lowers it or changes nothing.
fn detail(ty: &Type) -> usize {
    match ty {
        Type::Unknown => 0,
        Type::Tensor { shape: None, .. } => 1,
        Type::Tensor { shape: Some(shape), .. } => 2 + shape.iter().filter(|dim| !dim.is_unknown()).count(),
        Type::Sequence(item) | Type::Optional(item) => detail(item),
    }
}

/// Forgets of `ty` what `earlier` does not know.
fn widen_like(ty: &mut Type, mut earlier: Type) {
    let (Some(shape), Some(earlier)) = (ty.inner_shape_mut(), earlier.inner_shape_mut()) else { return };
    match (shape.as_mut(), earlier) {
        (Some(dims), Some(earlier)) => {
            let varying = dims.iter_mut().zip(earlier).filter(|(_, earlier)| earlier.is_unknown());
            varying.for_each(|(dim, _)| *dim = Dim::UNKNOWN);
        }
        _ => *shape = None,
    }
}

/// The type of a loop's counter or condition. ONNX Runtime gives it rank 1 if the body declares that.
fn single_element(formal: Value, element: ElementType) -> Type {
    let is_vector = declared_type(formal).shape().is_some_and(|shape| !shape.is_empty());
    Type::fixed(element, if is_vector { &[1] } else { &[] })
}

/// The value that a chain of `Identity` nodes starts from.
fn source(value: Value) -> Value {
    std::iter::successors(Some(value), |value| value.produced_by(Op::Identity)?.input(0))
        .last()
        .unwrap_or(value)
}

fn reshaped(ty: &Type, change: impl FnOnce(Shape) -> Option<Shape>) -> Type {
    let shape = ty.shape().map(Shape::from).and_then(change);
    ty.element().map_or(Type::Unknown, |element| Type::Tensor { element, shape })
}

fn stacked(slice: &Type, axis: i64, length: &Dim) -> Type {
    reshaped(slice, |mut shape| {
        shape.insert(axis_in(axis, shape.len() + 1)?, length.clone());
        Some(shape)
    })
}

/// The type of a slice along the axis, whose size goes into `length` unless that is a number already.
fn unstacked(whole: &Type, axis: i64, length: &mut Dim) -> Type {
    reshaped(whole, |mut shape| {
        let size = shape.remove(axis_in(axis, shape.len())?);
        if length.known().is_none() {
            *length = size;
        }
        Some(shape)
    })
}

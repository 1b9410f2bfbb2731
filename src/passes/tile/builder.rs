//! Adds the nodes around a region one at a time: sizes, indices, windows and joins.
//!
//! Equal nodes are added once, and each goes into the outermost graph that has its inputs. So what does not
//! change from trip to trip is computed before the loop.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::integer::{Formula, Int};
use crate::edit::{Editor, OpenLoop, Patch, Trips, Wire};
use crate::error::EditError;
use crate::ir::{
    Annotations, Attribute, Attributes, ElementType, GraphId, NodeId, NodeSpec, Op, Tensor, Text, Value,
    ValueId,
};
use crate::ops::Target;
use crate::ops::forms::Form;

pub(super) type Built<T> = Result<T, EditError>;

type IntAttribute = (&'static str, i64);

pub(super) struct Builder<'e, 'm> {
    pub editor: &'e mut Editor<'m>,
    /// The region's graph, then the body of each open loop.
    pub scopes: Vec<GraphId>,
    /// The new nodes of the region's graph, in an order in which they can run.
    pub added: Vec<NodeId>,
    /// The outputs of all new nodes.
    pub values: Vec<ValueId>,
    /// Values that the budget leaves out.
    pub uncounted: Vec<ValueId>,
    /// Values whose size inference cannot know, each with one that is as large.
    pub same_size: Vec<(ValueId, ValueId)>,
    annotations: Annotations,
    stem: Text,
    shared: FxHashMap<(Op, Option<IntAttribute>, Vec<Input>), ValueId>,
    /// Each holds on to its formula, so that no other gets its address.
    formulas: FxHashMap<*const Formula, (Rc<Formula>, Input)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Input {
    Value(ValueId),
    Vector(Vec<i64>),
    Scalar(i64),
}

impl From<ValueId> for Input {
    fn from(value: ValueId) -> Input {
        Input::Value(value)
    }
}

impl Input {
    pub fn wire(&self, patch: &mut Patch) -> Wire {
        match self {
            Input::Value(value) => (*value).into(),
            Input::Vector(numbers) => patch.add_ints(numbers.clone()),
            Input::Scalar(number) => patch.add_constant(Tensor::scalar(*number)),
        }
    }

    fn value(&self) -> Option<ValueId> {
        if let Input::Value(value) = *self { Some(value) } else { None }
    }
}

/// A node that gives its input, of this type, as it is.
pub(super) fn copier(target: Target, element: Option<ElementType>) -> (Op, Attributes) {
    match element {
        Some(element) if !target.has(Op::Identity) => {
            (Op::Cast, Attributes::default().with("to", element.code()))
        }
        _ => (Op::Identity, Attributes::default()),
    }
}

impl<'e, 'm> Builder<'e, 'm> {
    pub fn new(editor: &'e mut Editor<'m>, graph: GraphId) -> Self {
        let (added, values, uncounted, same_size, annotations, stem, shared, formulas) = Default::default();
        Builder {
            editor,
            scopes: vec![graph],
            added,
            values,
            uncounted,
            same_size,
            annotations,
            stem,
            shared,
            formulas,
        }
    }

    /// The next nodes are named after `stem`, and run where a node with these annotations does.
    pub fn start_region(&mut self, stem: Text, annotations: &Annotations) {
        if *annotations != self.annotations {
            self.shared.clear();
            self.formulas.clear();
        }
        (self.stem, self.annotations) = (stem, annotations.clone());
    }

    pub fn value(&self, value: ValueId) -> Value<'_> {
        self.editor.model().value(value)
    }

    pub fn target(&self) -> Target {
        Target::of(self.editor.model().graph(self.scopes[0]))
    }

    pub fn innermost(&self) -> GraphId {
        self.scopes[self.scopes.len() - 1]
    }

    /// Adds a `Loop` of this many trips to the innermost graph, and goes on in its body.
    pub fn open_loop(&mut self, trips: &Int, initial_values: &[ValueId]) -> Built<OpenLoop> {
        let graph = self.innermost();
        let trips = self.scalar(trips)?;
        let (name, annotations) = (self.stem.with_suffix("/Loop"), self.annotations.clone());
        let trips = match trips {
            Input::Scalar(count) => Trips::Fixed(count),
            computed => Trips::Computed(computed.value().expect("a scalar is a number or a value")),
        };
        let open = self.editor.open_loop(graph, name, annotations, trips, initial_values);
        self.scopes.push(open.body);
        Ok(open)
    }

    /// The number of the trip.
    pub fn counter(&mut self, open: &OpenLoop) -> Built<Int> {
        Ok(Int::Value(self.reshape(open.counter, &[Int::Fixed(1)])?))
    }

    /// Ends the body, and gives the loop's outputs: the last carried values, then the stacked ones.
    pub fn close_loop(
        &mut self,
        open: &OpenLoop,
        carried: &[ValueId],
        scanned: &[ValueId],
    ) -> Built<Vec<ValueId>> {
        let mut results: Vec<ValueId> = Vec::new();
        for &value in [open.condition].iter().chain(carried).chain(scanned) {
            // Each output of a body needs a node of its own there.
            let is_own = self.value(value).producer().is_some_and(|node| node.graph().id() == open.body);
            let (op, attributes) = copier(self.target(), self.value(value).element());
            results.push(match is_own && !results.contains(&value) {
                true => value,
                false => self.add_in(open.body, |patch| {
                    patch.add(op, [value.into()], attributes);
                })?[0],
            });
        }
        self.scopes.pop();
        if self.scopes.len() == 1 {
            self.added.push(open.node);
        }
        Ok(self.editor.close_loop(open, &results))
    }

    /// Adds to this graph the one node that `add` makes, and gives its outputs.
    pub fn add_in(&mut self, graph: GraphId, add: impl FnOnce(&mut Patch)) -> Built<Vec<ValueId>> {
        let mut patch = Patch::new(self.editor.model().graph(graph));
        add(&mut patch);
        patch.name_from(0, &self.stem);
        patch.annotate(&self.annotations);
        let node = self.editor.apply(patch)?.added()[0];
        if graph == self.scopes[0] {
            self.added.push(node);
        }
        let outputs: Vec<ValueId> =
            self.editor.model().node(node).outputs().flatten().map(Value::id).collect();
        self.values.extend(&outputs);
        Ok(outputs)
    }

    /// The outermost graph that has all these values.
    fn scope_of(&self, values: impl IntoIterator<Item = ValueId>) -> GraphId {
        let depth = |value| self.scopes.iter().position(|&scope| scope == self.value(value).graph().id());
        self.scopes[values.into_iter().filter_map(depth).max().unwrap_or(0)]
    }

    pub fn add(&mut self, op: Op, inputs: &[Input]) -> Built<ValueId> {
        self.add_shared(op, None, inputs)
    }

    /// For an operator with an `axis`.
    pub fn along(&mut self, op: Op, axis: usize, inputs: &[Input]) -> Built<ValueId> {
        self.add_shared(op, Some(("axis", axis as i64)), inputs)
    }

    pub fn add_with(
        &mut self,
        op: Op,
        inputs: &[Input],
        name: &str,
        attribute: impl Into<Attribute>,
    ) -> Built<ValueId> {
        self.add_new(op, inputs, Attributes::default().with(name, attribute))
    }

    fn add_shared(&mut self, op: Op, attribute: Option<IntAttribute>, inputs: &[Input]) -> Built<ValueId> {
        let key = (op, attribute, inputs.to_vec());
        if let Some(&known) = self.shared.get(&key).filter(|&&known| self.is_visible(known)) {
            return Ok(known);
        }
        let attributes =
            attribute.into_iter().fold(Attributes::default(), |all, (name, value)| all.with(name, value));
        let value = self.add_new(op, inputs, attributes)?;
        self.shared.insert(key, value);
        Ok(value)
    }

    fn is_visible(&self, value: ValueId) -> bool {
        self.editor.model().get_value(value).is_some_and(|value| self.scopes.contains(&value.graph().id()))
    }

    fn add_new(&mut self, op: Op, inputs: &[Input], attributes: Attributes) -> Built<ValueId> {
        let graph = self.scope_of(inputs.iter().filter_map(Input::value));
        let outputs = self.add_in(graph, |patch| {
            let wires: Vec<_> = inputs.iter().map(|input| Some(input.wire(patch))).collect();
            patch.add_spec(NodeSpec::new(op, attributes), wires);
        })?;
        Ok(outputs[0])
    }

    pub fn spell(&mut self, form: &impl Form, data: ValueId) -> Built<ValueId> {
        let outputs = self.add_in(self.scope_of([data]), |patch| {
            patch.spell(form, data);
        })?;
        Ok(outputs[0])
    }

    /// The rows from `start` to `end`.
    pub fn slice(
        &mut self,
        data: ValueId,
        axis: usize,
        start: impl Into<Int>,
        end: impl Into<Int>,
    ) -> Built<ValueId> {
        let inputs =
            [data.into(), self.int(&start.into())?, self.int(&end.into())?, Input::Vector(vec![axis as i64])];
        self.add(Op::Slice, &inputs)
    }

    /// The rows that `indices` names.
    pub fn gather(&mut self, data: ValueId, axis: usize, indices: &Int) -> Built<ValueId> {
        let indices = self.int(indices)?;
        self.along(Op::Gather, axis, &[data.into(), indices])
    }

    pub fn reshape(&mut self, data: ValueId, shape: &[Int]) -> Built<ValueId> {
        // A fixed 0 copies a size. One that is computed must mean 0.
        let computes = shape.iter().any(|size| size.fixed().is_none());
        let copies = shape.iter().any(|size| size.fixed() == Some(0));
        let allows_zero = computes && !copies && self.target().has_attribute(Op::Reshape, "allowzero");
        let shape = self.vector(shape)?;
        self.add_shared(Op::Reshape, allows_zero.then_some(("allowzero", 1)), &[data.into(), shape])
    }

    /// A vector of this length, in a shape that broadcasts along the first of the last `axes` axes.
    pub fn along_axis(&mut self, vector: ValueId, length: &Int, axes: usize) -> Built<ValueId> {
        let mut shape = vec![Int::Fixed(1); axes];
        shape[0] = length.clone();
        if axes == 1 { Ok(vector) } else { self.reshape(vector, &shape) }
    }

    pub fn cast(&mut self, data: ValueId, to: ElementType) -> Built<ValueId> {
        if self.value(data).element() == Some(to) {
            return Ok(data);
        }
        self.add_shared(Op::Cast, Some(("to", to.code())), &[data.into()])
    }

    pub fn concat(&mut self, axis: usize, parts: &[Input]) -> Built<ValueId> {
        match parts {
            [Input::Value(only)] => Ok(*only),
            _ => self.along(Op::Concat, axis, parts),
        }
    }

    /// A tensor in which each element is the one that `fill` has.
    pub fn filled(&mut self, fill: Tensor, shape: &[Int]) -> Built<ValueId> {
        let shape = self.vector(shape)?;
        if self.target().has(Op::ConstantOfShape) {
            return self.add_with(Op::ConstantOfShape, &[shape], "value", fill);
        }
        let outputs = self.add_in(self.scope_of(shape.value()), |patch| {
            let inputs = [patch.add_constant(fill), shape.wire(patch)];
            patch.add(Op::Expand, inputs, Attributes::default());
        })?;
        Ok(outputs[0])
    }

    /// The value of a formula over tensors.
    pub fn computed(&mut self, int: &Int) -> Built<ValueId> {
        match self.int(int)? {
            Input::Value(value) => Ok(value),
            constant => {
                let (op, attributes) = copier(self.target(), Some(ElementType::Int64));
                self.add_new(op, &[constant], attributes)
            }
        }
    }

    /// The numbers from 0 to just below `count`.
    pub fn range(&mut self, count: &Int) -> Built<Int> {
        let count = self.scalar(count)?;
        Ok(Int::Value(self.add(Op::Range, &[Input::Scalar(0), count, Input::Scalar(1)])?))
    }

    pub fn scalar(&mut self, number: &Int) -> Built<Input> {
        Ok(match self.int(number)? {
            Input::Vector(numbers) => Input::Scalar(numbers[0]),
            vector => self.add(Op::Reshape, &[vector, Input::Vector(Vec::new())])?.into(),
        })
    }

    /// The numbers, one after another.
    pub fn vector(&mut self, numbers: &[Int]) -> Built<Input> {
        let mut parts: Vec<Input> = Vec::new();
        for number in numbers {
            match (parts.last_mut(), self.int(number)?) {
                (Some(Input::Vector(earlier)), Input::Vector(next)) => earlier.extend(next),
                (_, part) => parts.push(part),
            }
        }
        Ok(match &parts[..] {
            [only] => only.clone(),
            _ => self.along(Op::Concat, 0, &parts)?.into(),
        })
    }

    /// Computes a formula. A single number becomes a vector of one.
    pub fn int(&mut self, int: &Int) -> Built<Input> {
        match int {
            Int::Fixed(number) => Ok(Input::Vector(vec![*number])),
            Int::Value(value) => Ok(Input::Value(*value)),
            &Int::Size(value, axis) => {
                if !self.editor.model().has_value(value) {
                    return Err(EditError::Forbidden(
                        "a size is needed of a value that is already split".into(),
                    ));
                }
                if let Some(fixed) = self.value(value).shape().and_then(|shape| shape.get(axis)?.known()) {
                    return Ok(Input::Vector(vec![fixed]));
                }
                let shape = self.add(Op::Shape, &[value.into()])?;
                Ok(self.gather(shape, 0, &Int::Fixed(axis as i64))?.into())
            }
            Int::Formula(formula) => {
                let known = self.formulas.get(&Rc::as_ptr(formula)).map(|known| &known.1);
                if let Some(known) = known.filter(|known| known.value().is_none_or(|it| self.is_visible(it)))
                {
                    return Ok(known.clone());
                }
                let operands = [self.int(&formula.left)?, self.int(&formula.right)?];
                let result = Input::Value(self.arithmetic(formula.op, operands)?);
                self.formulas.insert(Rc::as_ptr(formula), (formula.clone(), result.clone()));
                Ok(result)
            }
        }
    }

    /// Old opsets have `Min` and `Max` only for floats.
    fn arithmetic(&mut self, op: Op, [left, right]: [Input; 2]) -> Built<ValueId> {
        let operands = [left.clone(), right.clone()];
        let values: Vec<Value> = operands.iter().filter_map(|it| Some(self.value(it.value()?))).collect();
        if !matches!(op, Op::Min | Op::Max) || values.iter().all(|&value| self.target().takes(op, value)) {
            return self.add(op, &operands);
        }
        let reduction = if op == Op::Min { Op::ReduceMin } else { Op::ReduceMax };
        if self.target().has(reduction)
            && values.iter().all(|value| value.ty().fixed_shape() == Some(vec![1]))
        {
            // Inference can follow this form, so it keeps the bounds of sizes.
            let both = self.along(Op::Concat, 0, &operands)?;
            return self.add(reduction, &[both.into()]);
        }
        let takes_left = self.add(if op == Op::Min { Op::Less } else { Op::Greater }, &operands)?;
        self.add(Op::Where, &[takes_left.into(), left, right])
    }
}

//! What may be written into a graph: its opset's operators, the types of its IR version, and what ONNX
//! Runtime has kernels for, less what the user's toolchain lacks. The editor asks about every node and weight
//! that a pass adds.

use std::fmt;

use smallvec::SmallVec;

use super::schema::{Schema, Slot, TypeSet};
use crate::ir::{Attributes, Def, ElementType, Graph, Node, Op, Text, Toolchain, Type, Use, Value};

/// The newest opset that ONNX Runtime loads. Beyond it, a missing kernel means nothing.
const NEWEST_RUNNABLE_OPSET: i64 = 28;
/// How many readers of a value are asked what its type can be.
const MOST_WITNESSES: usize = 8;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Target {
    opset: i64,
    /// Runtimes inline a function into the model, so its nodes must mean the same in the model's opset.
    model_opset: i64,
    ir_version: i64,
    /// Functions have no initializers, and neither have the subgraphs of IR 3.
    weights_are_nodes: bool,
    toolchain: Toolchain,
}

/// Why the target cannot have a node or a weight.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Lack {
    Operator(Op),
    Avoided(Op),
    /// The operator differs between the function's opset and the model's.
    SharedVersion(Op),
    /// An attribute or an input of this name.
    Operand(Op, Text),
    /// The operator cannot do without this input.
    Omission(Op, &'static str),
    Type(Op, TypeSet),
    Kernel(Op, TypeSet),
    IrVersion(ElementType),
    /// Some other thing that the opset cannot say, as a sentence.
    Spelling(&'static str),
}

pub(crate) type Lacks = SmallVec<[Lack; 1]>;

/// A node as the target sees it. A slot has all the types that its value may have, or none if it is omitted.
pub(crate) struct Signature<'a> {
    pub op: Op,
    pub attributes: &'a Attributes,
    pub inputs: SmallVec<[Option<TypeSet>; 5]>,
    pub outputs: SmallVec<[Option<TypeSet>; 2]>,
}

impl<'a> Signature<'a> {
    pub fn of(node: Node<'a>) -> Self {
        Signature {
            op: node.op(),
            attributes: node.attributes(),
            inputs: node.inputs().map(|input| input.map(possible_types)).collect(),
            outputs: node.outputs().map(|output| TypeSet::of(output?.ty())).collect(),
        }
    }
}

impl Target {
    pub fn of(graph: Graph) -> Self {
        let model = graph.model();
        let is_function_body = !graph.is_main() && graph.holder().is_none();
        let ir_version = model.header.ir_version;
        Target {
            opset: graph.opset(),
            model_opset: model.main().opset(),
            ir_version,
            weights_are_nodes: is_function_body || ir_version < 4 && !graph.is_main(),
            toolchain: model.header.toolchain,
        }
    }

    /// The target once the whole model is converted for this toolchain.
    pub fn converted(self, toolchain: Toolchain) -> Self {
        let Some(opset) = toolchain.opset else { return Target { toolchain, ..self } };
        let ir_version = self.ir_version.max(first_ir_version_of_opset(opset));
        Target { opset, model_opset: opset, ir_version, toolchain, ..self }
    }

    pub fn opset(&self) -> i64 {
        self.opset
    }

    /// All that stands against the node.
    pub fn lacks(&self, node: &Signature) -> Lacks {
        let op = node.op;
        if matches!(op, Op::Other | Op::DeviceCopy) {
            return Lacks::new();
        }
        let schema = match self.schema(op) {
            Ok(schema) => schema,
            Err(lack) => return Lacks::from_buf([lack]),
        };
        let mut lacks = Lacks::from_iter(self.toolchain_lack(op));
        if let (Some(older), Some(&Some(types))) = (self.older_schema(op), node.inputs.first()) {
            lacks.extend(self.type_lack(op, older.input(0), types));
        }
        for attribute in node.attributes.iter() {
            if !schema.has_attribute(&attribute.name.to_string_lossy()) {
                lacks.push(Lack::Operand(op, attribute.name.clone()));
            }
        }
        for (number, slot) in schema.inputs.iter().enumerate() {
            if !slot.is_optional && node.inputs.get(number).is_none_or(Option::is_none) {
                lacks.push(Lack::Omission(op, slot.name));
            }
        }
        let inputs = node.inputs.iter().enumerate().map(|(number, types)| (schema.input(number), types));
        let outputs = node.outputs.iter().enumerate().map(|(number, types)| (schema.output(number), types));
        for (slot, types) in inputs.chain(outputs) {
            lacks.extend(types.and_then(|types| self.type_lack(op, slot, types)));
        }
        lacks
    }

    /// What stands against a weight of this type.
    pub fn weight_lack(&self, element: ElementType) -> Option<Lack> {
        if self.ir_version < first_ir_version(element) {
            return Some(Lack::IrVersion(element));
        }
        if !self.weights_are_nodes {
            return None;
        }
        if self.toolchain.avoided.contains(Op::Constant) {
            return Some(Lack::Avoided(Op::Constant));
        }
        let output = Schema::of(Op::Constant, self.opset)?.output(0);
        self.type_lack(Op::Constant, output, element.into())
    }

    /// Whether the file can state this type.
    pub fn can_declare(&self, ty: &Type) -> bool {
        const FIRST_WITH_OPTIONALS: i64 = 8;
        match ty {
            Type::Unknown => false,
            Type::Tensor { element, .. } => first_ir_version(*element) <= self.ir_version,
            Type::Sequence(item) => self.can_declare(item),
            Type::Optional(item) => FIRST_WITH_OPTIONALS <= self.ir_version && self.can_declare(item),
        }
    }

    /// Whether the operator takes this value as its first input.
    pub fn takes(&self, op: Op, value: Value) -> bool {
        self.usable(op)
            .is_some_and(|schema| self.type_lack(op, schema.input(0), possible_types(value)).is_none())
    }

    /// The operator that defines a device copy of this value. ONNX Runtime has no `Identity` for the types of
    /// less than a byte, but casts them to themselves.
    pub fn copier(&self, value: Value) -> Option<Op> {
        let is_packed = value.element().and_then(ElementType::bits).is_some_and(|bits| bits < 8);
        let op = if is_packed { Op::CastLike } else { Op::Identity };
        // A model without standard operators gets an opset for its copies.
        let is_open = self.opset == 0 || *value.ty() == Type::Unknown;
        let allowed = || Some(self.usable(op)?.input(0)?.allowed.contains(possible_types(value)));
        (is_open || allowed() == Some(true)).then_some(op)
    }

    pub fn has(&self, op: Op) -> bool {
        self.usable(op).is_some()
    }

    /// Whether the operator takes this type in this input slot.
    pub fn takes_type(&self, op: Op, slot: usize, ty: &Type) -> bool {
        let takes =
            |types| self.usable(op).is_some_and(|it| self.type_lack(op, it.input(slot), types).is_none());
        TypeSet::of(ty).is_some_and(takes)
    }

    pub fn has_attribute(&self, op: Op, name: &str) -> bool {
        let has_it = |schema: &Schema| schema.has_attribute(name);
        self.usable(op).is_some_and(has_it) && self.older_schema(op).is_none_or(has_it)
    }

    /// Whether the operator can do without this input.
    pub fn may_omit(&self, op: Op, slot: usize) -> bool {
        let omits = |schema: &Schema| schema.input(slot).is_none_or(|slot| slot.is_optional);
        self.schema(op).is_ok_and(omits) && self.older_schema(op).is_none_or(omits)
    }

    /// Why no node of this operator can be written.
    pub fn operator_lack(&self, op: Op) -> Option<Lack> {
        self.toolchain_lack(op).or_else(|| self.schema(op).err())
    }

    /// Why the toolchain takes no such operator, whatever the graph's opset has.
    fn toolchain_lack(&self, op: Op) -> Option<Lack> {
        if self.toolchain.avoided.contains(op) {
            return Some(Lack::Avoided(op));
        }
        // Rules write it only in the place of other sequence operators, on the way to having none.
        let is_a_step = op == Op::SequenceConstruct;
        let is_too_new = !is_a_step && self.toolchain.opset.is_some_and(|opset| opset < op.since());
        is_too_new.then_some(Lack::Operator(op))
    }

    /// The version that the operator will have, if the opset is yet to be lowered.
    fn older_schema(&self, op: Op) -> Option<&'static Schema> {
        Schema::of(op, self.toolchain.opset.filter(|&opset| opset < self.opset)?)
    }

    fn usable(&self, op: Op) -> Option<&'static Schema> {
        if self.toolchain_lack(op).is_some() { None } else { self.schema(op).ok() }
    }

    fn schema(&self, op: Op) -> Result<&'static Schema, Lack> {
        let schema = Schema::of(op, self.opset).ok_or(Lack::Operator(op))?;
        let in_model = Schema::of(op, self.model_opset).map(|schema| schema.since);
        if self.model_opset > 0 && in_model != Some(schema.since) {
            return Err(Lack::SharedVersion(op));
        }
        Ok(schema)
    }

    fn type_lack(&self, op: Op, slot: Option<&Slot>, types: TypeSet) -> Option<Lack> {
        let Some(slot) = slot else {
            return Some(Lack::Spelling("the operator has fewer inputs or outputs in this opset"));
        };
        if !slot.allowed.contains(types) {
            Some(Lack::Type(op, types - slot.allowed))
        } else if !slot.runnable.contains(types) && self.opset <= NEWEST_RUNNABLE_OPSET {
            Some(Lack::Kernel(op, types - slot.runnable))
        } else {
            None
        }
    }
}

/// The value's type or, as is usual in a function's body, all types with which the nodes around it run.
pub(crate) fn possible_types(value: Value) -> TypeSet {
    if let Some(known) = TypeSet::of(value.ty()) {
        return known;
    }
    let schema = |node| {
        let node = value.model().node(node);
        Schema::of(node.op(), node.opset())
    };
    let given = match *value.def() {
        Def::Node(producer, slot) => schema(producer).and_then(|schema| schema.output(slot as usize)),
        _ => None,
    };
    let taken = value.uses().iter().take(MOST_WITNESSES).filter_map(|&site| match site {
        Use::Input(reader, slot) => schema(reader)?.input(slot as usize),
        Use::Output(..) => None,
    });
    let limit = |slot: &Slot| if slot.runnable == TypeSet::NONE { slot.allowed } else { slot.runnable };
    taken.chain(given).fold(TypeSet::ALL, |types, slot| types & limit(slot))
}

/// The IR version of the ONNX release that brought the opset.
pub(crate) fn first_ir_version_of_opset(opset: i64) -> i64 {
    match opset {
        ..=8 => 3,
        9 => 4,
        10 => 5,
        11 => 6,
        12..=14 => 7,
        15..=18 => 8,
        19..=20 => 9,
        21..=22 => 10,
        23 => 11,
        24 => 12,
        25..=27 => 13,
        _ => 14,
    }
}

pub(crate) fn first_ir_version(element: ElementType) -> i64 {
    use ElementType::*;
    match element {
        Bfloat16 => 4,
        Float8E4M3Fn | Float8E4M3Fnuz | Float8E5M2 | Float8E5M2Fnuz => 9,
        Uint4 | Int4 => 10,
        Float4E2M1 => 11,
        Float8E8M0 => 12,
        Uint2 | Int2 => 13,
        Float6E2M3 | Float6E3M2 => 14,
        _ => 0,
    }
}

impl fmt::Display for Lack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Lack::Operator(op) => write!(f, "{} needs opset {}", op.name(), op.since()),
            Lack::Avoided(op) => write!(f, "{} is avoided", op.name()),
            Lack::SharedVersion(op) => {
                write!(f, "{} is not the same in the function's opset and the model's", op.name())
            }
            Lack::Operand(op, name) => write!(f, "{} has no {name:?} in this opset", op.name()),
            Lack::Omission(op, name) => write!(f, "{} needs its input {name} in this opset", op.name()),
            Lack::Type(op, types) => write!(f, "{} does not take {types} in this opset", op.name()),
            Lack::Kernel(op, types) => write!(f, "ONNX Runtime has no {} for {types}", op.name()),
            Lack::IrVersion(element) => {
                write!(f, "{element} needs IR version {}", first_ir_version(*element))
            }
            Lack::Spelling(sentence) => write!(f, "{sentence}"),
        }
    }
}

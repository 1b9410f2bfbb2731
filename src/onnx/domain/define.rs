//! Names the domain's operators that a model uses, and defines each as a local function.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};
use smallvec::SmallVec;

use super::{INPLACE, OVERWRITES, VIEW};
use crate::ir::{Alias, Node, Op, Text, Value};
use crate::onnx::lower::{attribute_type, write_opset};
use crate::onnx::wire::{Writer, field};
use crate::ops::Target;

/// The opset of a copy's body in a model that has no standard operators.
const FALLBACK_OPSET: i64 = 21;

/// The functions that a model's nodes need, in order of first use.
#[derive(Default)]
pub(in crate::onnx) struct Definitions {
    functions: IndexMap<Signature, Definition, FxBuildHasher>,
    names: FxHashSet<String>,
}

/// What nodes must have in common to share a function.
#[derive(PartialEq, Eq, Hash)]
struct Signature {
    op: Op,
    suffix: &'static str,
    /// Whether each input is present. A `SplitView_N` lists only its first: the name leaves no room
    /// for two functions, so the one takes the sizes as an optional input.
    inputs: SmallVec<[bool; 8]>,
    outputs: usize,
}

struct Definition {
    name: String,
    opset: i64,
    inputs: SmallVec<[bool; 8]>,
    /// The slots of a copy that some caller cannot pass through an `Identity`.
    cast_slots: FxHashSet<usize>,
    /// The attributes that any caller has, with their types. For the others the default applies.
    attributes: IndexMap<Text, i32, FxBuildHasher>,
}

impl Signature {
    fn of(node: Node) -> Option<Self> {
        let suffix = match node.alias() {
            _ if node.op() == Op::DeviceCopy => "",
            Some(Alias::Overwrites(_)) => INPLACE,
            Some(_) => VIEW,
            None => return None,
        };
        let mut inputs = presence(node.inputs());
        if node.op() == Op::Split {
            inputs.truncate(1);
        }
        Some(Signature { op: node.op(), suffix, inputs, outputs: presence(node.outputs()).len() })
    }

    /// The number in the name, where the domain prescribes it.
    fn count(&self) -> Option<usize> {
        match self.op {
            Op::Split => Some(self.outputs),
            Op::Concat | Op::DeviceCopy => Some(self.inputs.len()),
            _ => None,
        }
    }
}

/// Which slots are filled, up to the last that is.
fn presence<'m>(slots: impl Iterator<Item = Option<Value<'m>>>) -> SmallVec<[bool; 8]> {
    let mut filled: SmallVec<[bool; 8]> = slots.map(|slot| slot.is_some()).collect();
    filled.truncate(filled.iter().rposition(|&is_filled| is_filled).map_or(0, |last| last + 1));
    filled
}

impl Definitions {
    pub fn is_empty(&self) -> bool {
        self.functions.is_empty()
    }

    /// Provides for the node, and says whether it is of the domain.
    pub fn add(&mut self, node: Node) -> bool {
        let Some(signature) = Signature::of(node) else { return false };
        let definition = self.functions.entry(signature).or_insert_with_key(|signature| {
            let stem = format!("{}{}", signature.op.name(), signature.suffix);
            let numbered = (signature.count().unwrap_or(signature.inputs.len())..)
                .map(|count| format!("{stem}_{count}"));
            let mut names = signature.count().is_none().then(|| stem.clone()).into_iter().chain(numbered);
            let name = names.find(|name| self.names.insert(name.clone())).expect("the numbers do not end");
            let opset = [node.model().main().opset(), node.opset()].into_iter().find(|&opset| opset > 0);
            Definition {
                name,
                opset: opset.unwrap_or(FALLBACK_OPSET),
                inputs: signature.inputs.clone(),
                cast_slots: FxHashSet::default(),
                attributes: IndexMap::default(),
            }
        });
        if node.op() == Op::Split && node.input(1).is_some() {
            definition.inputs = presence(node.inputs());
        }
        if node.op() == Op::DeviceCopy {
            let needs_cast = |input: Value| Target::of(node.graph()).copier(input) == Some(Op::CastLike);
            let slots = 0..node.inputs().len();
            definition.cast_slots.extend(slots.filter(|&slot| node.input(slot).is_some_and(needs_cast)));
        }
        for attribute in node.attributes().iter() {
            if !definition.attributes.contains_key(&attribute.name) {
                definition.attributes.insert(attribute.name.clone(), attribute_type(&attribute.value));
            }
        }
        true
    }

    /// For a node of the domain: its operator's name, and how many inputs and outputs to write.
    pub fn call(&self, node: Node) -> Option<(&str, usize, usize)> {
        let signature = Signature::of(node)?;
        Some((&self.functions.get(&signature)?.name, presence(node.inputs()).len(), signature.outputs))
    }

    /// Writes each function as a field of the model.
    pub fn write(&self, out: &mut Writer) {
        for (signature, definition) in &self.functions {
            out.message(field::model::FUNCTIONS, |out| definition.write(signature, out));
        }
    }
}

impl Definition {
    fn write(&self, signature: &Signature, out: &mut Writer) {
        use field::function::*;
        let inputs: Vec<String> = (0..self.inputs.len()).map(|slot| format!("x{slot}")).collect();
        let outputs: Vec<String> = (0..signature.outputs).map(|slot| format!("y{slot}")).collect();
        out.bytes(NAME, self.name.as_bytes());
        inputs.iter().for_each(|name| out.bytes(INPUT, name.as_bytes()));
        outputs.iter().for_each(|name| out.bytes(OUTPUT, name.as_bytes()));
        self.attributes.keys().for_each(|name| out.bytes(ATTRIBUTE, name.as_bytes()));
        if signature.suffix == INPLACE {
            out.bytes(ATTRIBUTE, OVERWRITES.as_bytes());
        }
        if signature.op == Op::DeviceCopy {
            for (slot, (input, output)) in inputs.iter().zip(&outputs).enumerate() {
                let (op, count) =
                    if self.cast_slots.contains(&slot) { (Op::CastLike, 2) } else { (Op::Identity, 1) };
                let operands = std::iter::repeat_n(input.as_str(), count);
                out.message(NODE, |out| write_call(out, op, operands, std::slice::from_ref(output)));
            }
        } else {
            let passed = inputs
                .iter()
                .zip(&self.inputs)
                .map(|(name, &is_present)| if is_present { name.as_str() } else { "" });
            out.message(NODE, |out| {
                write_call(out, signature.op, passed, &outputs);
                self.write_references(out);
            });
        }
        write_opset(out, OPSET_IMPORT, b"", self.opset);
        out.bytes(DOMAIN, super::DOMAIN.as_bytes());
    }

    /// Hands the caller's attributes on, except those that only tools read.
    fn write_references(&self, out: &mut Writer) {
        for (name, &kind) in self.attributes.iter().filter(|(name, _)| !name.as_bytes().starts_with(b"__")) {
            out.message(field::node::ATTRIBUTE, |out| {
                out.text(field::attribute::NAME, name);
                out.int(field::attribute::TYPE, kind);
                out.text(field::attribute::REF_ATTR_NAME, name);
            });
        }
    }
}

fn write_call<'a>(out: &mut Writer, op: Op, inputs: impl IntoIterator<Item = &'a str>, outputs: &[String]) {
    inputs.into_iter().for_each(|name| out.bytes(field::node::INPUT, name.as_bytes()));
    outputs.iter().for_each(|name| out.bytes(field::node::OUTPUT, name.as_bytes()));
    out.bytes(field::node::OP_TYPE, op.name().as_bytes());
}

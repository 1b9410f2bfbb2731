//! What ONNX says of each version of an operator: its slots, its attributes and their types, and for which
//! of those types ONNX Runtime has a kernel. The facts are in `schemas.txt`.

use std::fmt;
use std::ops::{BitAnd, BitOr, Sub};
use std::sync::OnceLock;

use crate::ir::{ElementType, Op, Type};

const TABLE: &str = include_str!("schemas.txt");

/// One version of an operator.
#[derive(Debug)]
pub(crate) struct Schema {
    /// The first opset that has this version.
    pub since: i64,
    pub inputs: Vec<Slot>,
    pub outputs: Vec<Slot>,
    attributes: Vec<&'static str>,
}

/// A formal input or output.
#[derive(Debug)]
pub(crate) struct Slot {
    pub name: &'static str,
    /// The type variable, which slots of one type share.
    pub variable: &'static str,
    pub is_optional: bool,
    /// Whether it stands for all further slots too.
    is_variadic: bool,
    pub allowed: TypeSet,
    /// The part of `allowed` that ONNX Runtime's CPU provider runs.
    pub runnable: TypeSet,
}

/// A set of tensor element types, in which all sequences count as one type, and so do optionals and maps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct TypeSet(u64);

impl Schema {
    /// The version of the operator that is in force in this opset.
    pub fn of(op: Op, opset: i64) -> Option<&'static Schema> {
        Schema::versions(op).iter().rfind(|schema| schema.since <= opset)
    }

    /// Oldest first. Each operator's lines are parsed on first use.
    pub fn versions(op: Op) -> &'static [Schema] {
        const COUNT: usize = Op::Other as usize + 1;
        static PARSED: [OnceLock<Vec<Schema>>; COUNT] = [const { OnceLock::new() }; COUNT];
        PARSED[op as usize].get_or_init(|| {
            let own_lines = TABLE.lines().filter_map(|line| line.strip_prefix(op.name())?.strip_prefix(' '));
            own_lines.map(|line| Schema::parse(line).expect("the table is generated")).collect()
        })
    }

    pub fn has_attribute(&self, name: &str) -> bool {
        self.attributes.contains(&name)
    }

    /// Whether this version has the attributes and the inputs that the other has.
    pub fn has_operands_of(&self, other: &Schema) -> bool {
        self.inputs.len() >= other.inputs.len()
            && other.attributes.iter().all(|name| self.has_attribute(name))
    }

    /// The number of the input of this name. A `TopK`'s attribute `k` became its input `K`.
    pub fn slot_named(&self, name: &str) -> Option<usize> {
        self.inputs.iter().position(|slot| slot.name.eq_ignore_ascii_case(name))
    }

    pub fn input(&self, slot: usize) -> Option<&Slot> {
        nth_slot(&self.inputs, slot)
    }

    pub fn output(&self, slot: usize) -> Option<&Slot> {
        nth_slot(&self.outputs, slot)
    }

    fn parse(line: &'static str) -> Option<Schema> {
        let columns: Vec<&str> = line.split('|').collect();
        let &[since, inputs, outputs, attributes, variables] = columns.as_slice() else { return None };
        let slots = |column: &'static str| {
            column.split_whitespace().map(|slot| Slot::parse(slot, variables)).collect::<Option<_>>()
        };
        Some(Schema {
            since: since.trim().parse().ok()?,
            inputs: slots(inputs)?,
            outputs: slots(outputs)?,
            attributes: attributes.split_whitespace().collect(),
        })
    }
}

fn nth_slot(slots: &[Slot], number: usize) -> Option<&Slot> {
    slots.get(number).or(slots.last().filter(|last| last.is_variadic))
}

impl Slot {
    /// Reads `name:T...?`, where `T` is a type or one of the `variables`.
    fn parse(text: &'static str, variables: &'static str) -> Option<Slot> {
        let (name, variable) = text.trim_end_matches(['.', '?']).split_once(':')?;
        let mut definitions = variables.split_whitespace().filter_map(|each| each.split_once('='));
        let types = definitions.find(|(name, _)| *name == variable).map_or(variable, |(_, types)| types);
        let (mut allowed, mut runnable) = (TypeSet::NONE, TypeSet::NONE);
        for name in types.split(',') {
            let one = TypeSet::named(name.trim_start_matches('!'))?;
            allowed = allowed | one;
            if !name.starts_with('!') {
                runnable = runnable | one;
            }
        }
        Some(Slot {
            name,
            variable,
            is_optional: text.ends_with('?'),
            is_variadic: text.contains("..."),
            allowed,
            runnable,
        })
    }
}

impl TypeSet {
    pub const NONE: TypeSet = TypeSet(0);
    pub const ALL: TypeSet = TypeSet(u64::MAX);
    const SEQUENCE: TypeSet = TypeSet(1 << 61);
    const OPTIONAL: TypeSet = TypeSet(1 << 62);
    const MAP: TypeSet = TypeSet(1 << 63);
    const CONTAINERS: [(&str, TypeSet); 3] =
        [("seq", TypeSet::SEQUENCE), ("optional", TypeSet::OPTIONAL), ("map", TypeSet::MAP)];

    /// The set of this one type, if it is known.
    pub fn of(ty: &Type) -> Option<TypeSet> {
        match ty {
            Type::Unknown => None,
            Type::Tensor { element, .. } => Some(TypeSet::from(*element)),
            Type::Sequence(_) => Some(TypeSet::SEQUENCE),
            Type::Optional(_) => Some(TypeSet::OPTIONAL),
        }
    }

    pub fn contains(self, other: TypeSet) -> bool {
        other - self == TypeSet::NONE
    }

    fn members() -> impl Iterator<Item = (&'static str, TypeSet)> {
        let elements = ElementType::ALL.iter().map(|&element| (element.name(), TypeSet::from(element)));
        elements.chain(TypeSet::CONTAINERS)
    }

    fn named(name: &str) -> Option<TypeSet> {
        TypeSet::members().find(|member| member.0 == name).map(|member| member.1)
    }
}

impl From<ElementType> for TypeSet {
    fn from(element: ElementType) -> Self {
        TypeSet(1 << element.code())
    }
}

impl BitOr for TypeSet {
    type Output = TypeSet;
    fn bitor(self, other: TypeSet) -> TypeSet {
        TypeSet(self.0 | other.0)
    }
}

impl BitAnd for TypeSet {
    type Output = TypeSet;
    fn bitand(self, other: TypeSet) -> TypeSet {
        TypeSet(self.0 & other.0)
    }
}

impl Sub for TypeSet {
    type Output = TypeSet;
    fn sub(self, other: TypeSet) -> TypeSet {
        TypeSet(self.0 & !other.0)
    }
}

impl fmt::Display for TypeSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let held = TypeSet::members().filter(|member| self.contains(member.1));
        write!(f, "{}", held.map(|member| member.0).collect::<Vec<_>>().join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operator_has_a_schema_from_its_first_opset_on() {
        for &op in Op::STANDARD {
            let first = Schema::versions(op).first().unwrap_or_else(|| panic!("{op:?} is missing"));
            assert_eq!(first.since.max(7), op.since().max(7), "{op:?}");
        }
    }

    #[test]
    fn a_schema_has_the_slots_and_types_of_its_opset() {
        let (old, new) = (Schema::of(Op::Slice, 9).unwrap(), Schema::of(Op::Slice, 12).unwrap());
        assert!(old.has_attribute("starts") && old.slot_named("starts").is_none());
        assert_eq!((new.since, new.slot_named("steps")), (11, Some(4)));
        let data = Schema::of(Op::Identity, 21).unwrap().input(0).unwrap();
        let int4 = TypeSet::from(ElementType::Int4);
        assert!(data.allowed.contains(int4) && !data.runnable.contains(int4));
        assert!(Schema::of(Op::Concat, 13).unwrap().input(99).is_some());
    }
}

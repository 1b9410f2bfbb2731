//! What one entry of the operator table holds.

use super::axes::{self, MapAxis};
use super::contents::Propagation;
use super::kernels::Wanted;
use super::rounding::Rounding;
use super::shapes::Inferred;
use super::{AliasRule, Call};
use crate::ir::{Dim, ElementType, Shape, Tensor, Type};

#[derive(Clone, Copy)]
pub(super) struct OpInfo {
    /// How many leading inputs must be present.
    pub required: usize,
    /// The inputs that have one element type.
    pub alike: Slots,
    /// For each output. The last stands for any further ones.
    pub elements: &'static [Element],
    pub types: Types,
    pub propagation: Option<Propagation>,
    pub kernel: Option<Kernel>,
    pub axes: Option<MapAxis>,
    pub purity: Purity,
    pub alias: AliasRule,
    pub is_elementwise: bool,
    pub broadcasts: bool,
    pub is_commutative: bool,
    pub rounding: Rounding,
    /// The inputs whose last bit can change the result by a whole step.
    pub steps: Slots,
    pub cost: Cost,
    /// A tensor that kernels hold while they run, where that outgrows the operands.
    pub scratch: Option<fn(&Call) -> Option<Type>>,
}

/// A set of input slots.
#[derive(Clone, Copy)]
pub(super) enum Slots {
    All,
    Only(&'static [usize]),
}

/// Where an output's element type comes from.
#[derive(Clone, Copy)]
pub(super) enum Element {
    /// The inputs that are alike.
    Common,
    Of(usize),
    Is(ElementType),
    /// The attribute of this name, or else the other source.
    Named(&'static str, &'static Element),
    By(fn(&Call) -> Option<ElementType>),
    Missing,
}

#[derive(Clone, Copy)]
pub(super) enum Types {
    /// All outputs are tensors of one shape.
    Shape(fn(&Call) -> Inferred<Shape>),
    Shapes(fn(&Call) -> Inferred<Vec<Shape>>),
    /// The outputs need not be tensors.
    Any(fn(&Call) -> Inferred<Vec<Type>>),
    /// They follow from the node's subgraphs, which `analysis::shapes` walks.
    OfSubgraphs,
}

#[derive(Clone, Copy)]
pub(super) enum Kernel {
    /// The only output, whose shape the rule has fixed and whose size is acceptable.
    One(fn(&Call, &Wanted) -> Option<Tensor>),
    /// The same for several outputs.
    Several(fn(&Call, &[Wanted]) -> Option<Vec<Tensor>>),
    /// An output that exists already, so that its size is of no concern.
    Shared(fn(&Call, &Wanted) -> Option<Tensor>),
    /// An output whose size the kernel finds itself, and keeps within the given bytes.
    Sizing(fn(&Call, u64) -> Option<Tensor>),
}

#[derive(Clone, Copy)]
pub(super) enum Purity {
    Pure,
    Random,
    /// Random unless this input is absent or known to be false.
    RandomIf(usize),
    Opaque,
}

#[derive(Clone, Copy)]
pub(super) enum Cost {
    Free,
    PerOutput,
    /// The multiplications, given the number of elements of output 0.
    Products(fn(&Call, Dim) -> Option<Dim>),
}

impl Slots {
    pub fn contains(self, slot: usize) -> bool {
        match self {
            Slots::All => true,
            Slots::Only(slots) => slots.contains(&slot),
        }
    }
}

impl Element {
    pub fn resolve(self, call: &Call, common: Option<ElementType>) -> Option<ElementType> {
        match self {
            Element::Common => common,
            Element::Of(slot) => call.element(slot),
            Element::Is(element) => Some(element),
            Element::Named(name, otherwise) => match call.int(name, 0) {
                0 => otherwise.resolve(call, common),
                code => ElementType::from_code(code),
            },
            Element::By(rule) => rule(call),
            Element::Missing => None,
        }
    }
}

impl OpInfo {
    /// A pure operator that computes, and whose outputs have the element type of input 0.
    pub fn new(required: usize, types: Types) -> Self {
        OpInfo {
            required,
            alike: Slots::Only(&[0]),
            elements: &[Element::Common],
            types,
            propagation: None,
            kernel: None,
            axes: None,
            purity: Purity::Pure,
            alias: AliasRule::None,
            is_elementwise: false,
            broadcasts: false,
            is_commutative: false,
            rounding: Rounding::Approximate,
            steps: Slots::Only(&[]),
            cost: Cost::PerOutput,
            scratch: None,
        }
    }

    pub fn alike(self, slots: &'static [usize]) -> Self {
        OpInfo { alike: Slots::Only(slots), ..self }
    }

    pub fn all_alike(self) -> Self {
        OpInfo { alike: Slots::All, ..self }
    }

    pub fn gives(self, elements: &'static [Element]) -> Self {
        OpInfo { elements, ..self }
    }

    pub fn propagates(self, propagation: Propagation) -> Self {
        OpInfo { propagation: Some(propagation), ..self }
    }

    pub fn kernel(self, kernel: Kernel) -> Self {
        OpInfo { kernel: Some(kernel), ..self }
    }

    pub fn folds(self, kernel: fn(&Call, &Wanted) -> Option<Tensor>) -> Self {
        self.kernel(Kernel::One(kernel))
    }

    pub fn axes(self, axes: MapAxis) -> Self {
        OpInfo { axes: Some(axes), ..self }
    }

    pub fn scratch(self, scratch: fn(&Call) -> Option<Type>) -> Self {
        OpInfo { scratch: Some(scratch), ..self }
    }

    pub fn purity(self, purity: Purity) -> Self {
        OpInfo { purity, ..self }
    }

    pub fn alias(self, alias: AliasRule) -> Self {
        OpInfo { alias, ..self }
    }

    pub fn overwrites_first(self) -> Self {
        self.alias(AliasRule::OverwritesFirst)
    }

    pub fn elementwise(self) -> Self {
        OpInfo { is_elementwise: true, ..self }.axes(axes::broadcast)
    }

    pub fn commutative(self) -> Self {
        OpInfo { is_commutative: true, ..self }
    }

    pub fn exact(self) -> Self {
        OpInfo { rounding: Rounding::Exact, ..self }
    }

    pub fn sums(self) -> Self {
        OpInfo { rounding: Rounding::Sums, ..self }
    }

    pub fn steps(self) -> Self {
        OpInfo { steps: Slots::All, ..self }
    }

    pub fn steps_at(self, slots: &'static [usize]) -> Self {
        OpInfo { steps: Slots::Only(slots), ..self }
    }

    pub fn free(self) -> Self {
        OpInfo { cost: Cost::Free, ..self.exact() }
    }

    pub fn multiplies(self, products: fn(&Call, Dim) -> Option<Dim>) -> Self {
        OpInfo { cost: Cost::Products(products), ..self.sums() }
    }
}

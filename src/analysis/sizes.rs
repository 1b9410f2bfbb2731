//! How many bytes each value can take, and on which device.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::placement::Placement;
use super::typical::Typical;
use crate::ir::{Bounds, Dim, ElementType, Graph, Model, Node, NodeId, Op, Symbol, Type, Value, ValueId};

/// What passes take a dimension without a bound to be. Only comparisons between sizes rest on it.
pub(crate) const NOMINAL_DIM: i64 = 64;
/// Exporters write a huge trip count for "until the condition fails", which is no bound worth having.
const MOST_TRIPS: i64 = 1 << 16;

/// A way to size values. Making one walks the whole model, so keep it until values or devices change.
#[derive(Clone)]
pub(crate) struct Sizes {
    pub placement: Placement,
    bounds: Bounds,
    is_nominal: bool,
    /// What takes the place of the nominal size for some dimensions.
    typical: FxHashMap<Symbol, i64>,
    /// Bounds of axes that depend on which branch runs, or on how often a loop does.
    axes: FxHashMap<Symbol, i64>,
    /// Outputs of `If`s fit the larger result, even where the ranks differ.
    choices: FxHashMap<ValueId, u64>,
    /// What nodes hold only while they run. A plan has none of it.
    scratch: FxHashMap<NodeId, u64>,
}

impl Sizes {
    /// True upper bounds, from fixed shapes and the model's `max_dims`. Other values have no size.
    pub fn bounded(model: &Model) -> Self {
        Self::assuming(model, [])
    }

    /// As [`Sizes::bounded`], with a nominal size for each dimension that has no bound.
    pub fn nominal(model: &Model) -> Self {
        Self::new(model, Some(FxHashMap::default()), [])
    }

    /// As [`Sizes::nominal`], but the dimensions of the inputs have sizes that suit their roles.
    pub fn typical(model: &Model) -> Self {
        Self::new(model, Some(Typical::FIRST_RUN.of_inputs(model)), [])
    }

    /// As [`Sizes::bounded`], if these symbols had these bounds too.
    pub fn assuming(model: &Model, bounds: impl IntoIterator<Item = (Symbol, i64)>) -> Self {
        Self::new(model, None, bounds)
    }

    /// Counts the value as this large, whatever its type.
    pub fn set_bytes(&mut self, value: ValueId, bytes: u64) {
        self.choices.insert(value, bytes);
    }

    pub(super) fn set_scratch(&mut self, node: NodeId, bytes: u64) {
        self.scratch.insert(node, bytes);
    }

    /// The bytes that the node holds only while it runs. They count only [at run time](Sizes::at_run_time).
    pub fn scratch(&self, node: Node) -> u64 {
        self.scratch.get(&node.id()).copied().unwrap_or(0)
    }

    /// Takes the leading dimension of each input that has several to be 1, unless it has a bound.
    pub fn with_batch_of_one(mut self, model: &Model) -> Self {
        let shapes = model.main().inputs().filter_map(Value::shape).filter(|shape| shape.len() > 1);
        self.axes.extend(shapes.filter_map(|shape| Some((shape[0].symbol()?.clone(), 1))));
        self
    }

    fn new(
        model: &Model,
        typical: Option<FxHashMap<Symbol, i64>>,
        assumed: impl IntoIterator<Item = (Symbol, i64)>,
    ) -> Self {
        let (mut bounds, mut axes) = (model.header.assumptions.max_dims.clone(), FxHashMap::default());
        for (symbol, bound) in assumed {
            match symbol {
                Symbol::Named(name) => drop(bounds.insert(name, bound as u64)),
                unnamed => drop(axes.insert(unnamed, bound)),
            }
        }
        let mut sizes = Sizes {
            placement: Placement::of(model),
            bounds,
            is_nominal: typical.is_some(),
            typical: typical.unwrap_or_default(),
            axes,
            choices: FxHashMap::default(),
            scratch: FxHashMap::default(),
        };
        model.roots().for_each(|graph| sizes.bound_control_flow(graph));
        sizes
    }

    /// The most bytes that the value takes. Strings, sequences and tensors of unknown rank have no size.
    pub fn bytes(&self, value: Value) -> Option<u64> {
        self.choices.get(&value.id()).copied().or_else(|| self.bytes_of_type(value.ty()))
    }

    pub fn bytes_of_type(&self, ty: &Type) -> Option<u64> {
        ty.max_bytes(&self.bounds).or_else(|| {
            let dims = ty.shape()?.iter().map(|dim| self.with_bounded_symbols(dim));
            Type::tensor(ty.element()?, dims).max_bytes(&self.bounds)
        })
    }

    /// The most that a dimension can be.
    pub fn largest(&self, dim: &Dim) -> Option<i64> {
        self.with_bounded_symbols(dim).upper_bound(&self.bounds)
    }

    /// The number, if it is the same on every run. Nominal sizes count as fixed, and bounds do not.
    pub fn fixed(&self, dim: &Dim) -> Option<u64> {
        dim.size().or_else(|| self.with_bounded_symbols(dim).size())
    }

    /// The dimensions of the model's inputs that are neither fixed nor bounded, whatever their nominal size.
    pub fn unbounded_inputs<'m>(&self, model: &'m Model) -> Unbounded<'m> {
        let mut open = Vec::new();
        for input in model.main().inputs() {
            if let Some(shape) = input.shape() {
                // A dimension that stands for a sum is settled with its terms.
                let dims = shape
                    .iter()
                    .filter(|dim| dim.symbol().is_some() && dim.upper_bound(&self.bounds).is_none());
                open.extend(dims.map(|dim| OpenDim { input, dim: Some(dim) }));
            } else if input.element().is_some_and(|element| element != ElementType::String) {
                open.push(OpenDim { input, dim: None });
            }
        }
        Unbounded(open)
    }

    fn with_bounded_symbols(&self, dim: &Dim) -> Dim {
        dim.substitute(&|symbol| match (symbol, self.axes.get(symbol)) {
            _ if symbol.name().is_some_and(|name| self.bounds.contains_key(name)) => None,
            (_, Some(&bound)) => Some(Dim::from(symbol.clone()).min(&bound.into())),
            _ => self.is_nominal.then(|| self.typical.get(symbol).copied().unwrap_or(NOMINAL_DIM).into()),
        })
    }

    fn bound_control_flow(&mut self, graph: Graph) {
        for node in graph.nodes().filter(|node| node.has_subgraphs()) {
            node.subgraphs().for_each(|inner| self.bound_control_flow(inner));
            for (slot, output) in node.outputs().enumerate() {
                match output {
                    Some(output) if node.op() == Op::If => self.bound_choice(node, slot, output),
                    Some(output) if node.op() == Op::Loop && slot + 2 >= node.inputs().len() => {
                        let most = self.most_trips(node);
                        self.axes.extend(most.map(|most| (Symbol::Axis(output.id(), 0), most)));
                    }
                    _ => {}
                }
            }
        }
    }

    /// How often a `Loop` runs at most.
    pub(super) fn most_trips(&self, node: Node) -> Option<i64> {
        let trips = node.input(0)?.facts().elements()?.pop()?;
        self.largest(&trips).filter(|&most| most <= MOST_TRIPS).map(|most| most.max(0))
    }

    fn bound_choice(&mut self, node: Node, slot: usize, output: Value) {
        let result = |branch| node.subgraph(branch)?.output(slot);
        let Some((one, other)) = result("then_branch").zip(result("else_branch")) else { return };
        if output.ty().fixed_shape().is_some() {
            return;
        }
        let larger = self.bytes(one).zip(self.bytes(other)).map(|(a, b)| a.max(b));
        self.choices.extend(larger.map(|bytes| (output.id(), bytes)));
        let shapes = one.shape().zip(other.shape()).filter(|(a, b)| a.len() == b.len());
        for (axis, (a, b)) in shapes.into_iter().flat_map(|(a, b)| a.iter().zip(b)).enumerate() {
            let larger = self.largest(a).zip(self.largest(b)).map(|(a, b)| a.max(b));
            self.axes.extend(larger.map(|size| (Symbol::Axis(output.id(), axis as u32), size)));
        }
    }
}

/// A dimension of an input that has no bound.
#[derive(Clone, Copy)]
pub(crate) struct OpenDim<'m> {
    pub input: Value<'m>,
    /// `None` if not even the input's rank is known.
    pub dim: Option<&'m Dim>,
}

/// What [`Sizes::unbounded_inputs`] found, in the order of the inputs.
pub(crate) struct Unbounded<'m>(Vec<OpenDim<'m>>);

impl<'m> Unbounded<'m> {
    pub fn iter(&self) -> impl Iterator<Item = OpenDim<'m>> {
        self.0.iter().copied()
    }

    /// Keeps those that matter to the caller.
    pub fn retain(&mut self, matters: impl FnMut(&OpenDim<'m>) -> bool) {
        self.0.retain(matters);
    }

    /// Names them all with the options that settle them, to follow "sizes depend on" or "needs a bound for".
    /// `None` if there are none.
    pub fn request(&self) -> Option<String> {
        let (mut names, mut inputs) = (IndexSet::new(), IndexSet::new());
        for open in self.iter() {
            match open.dim.and_then(Dim::label) {
                Some(name) => names.insert(name),
                None => inputs.insert(open.input.name()),
            };
        }
        let (mut subjects, mut remedies) = (Vec::new(), Vec::new());
        if let Some(first) = names.first() {
            let (noun, pronoun) = if names.len() == 1 { ("dimension", "it") } else { ("dimensions", "each") };
            let quoted: Vec<String> = names.iter().map(|name| format!("{name:?}")).collect();
            let bounds: Vec<String> = names.iter().map(|name| format!("--max-dim {name}=N")).collect();
            subjects.push(format!("the {noun} {}", quoted.join(", ")));
            remedies.push(format!("fix {pronoun} (--dim {first}=N) or bound it ({})", bounds.join(" ")));
        }
        if !inputs.is_empty() {
            let noun = if inputs.len() == 1 { "shape" } else { "shapes" };
            let quoted: Vec<String> = inputs.iter().map(|name| format!("{name:?}")).collect();
            let shapes: Vec<String> =
                inputs.iter().map(|name| format!("--input-shape {name}:N,N,...")).collect();
            subjects.push(format!("the open {noun} of {}", quoted.join(", ")));
            remedies.push(format!("fix the {noun} ({})", shapes.join(" ")));
        }
        (!subjects.is_empty()).then(|| format!("{}; {}", subjects.join(", and "), remedies.join(", and ")))
    }
}

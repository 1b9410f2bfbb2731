//! Decides which nodes the cut places, and which go wherever other nodes went.

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;

use super::{NAME, needs_device};
use crate::analysis::sizes::Sizes;
use crate::ir::{Contents, Graph, Node, NodeId, Op, Value, ValueId};
use crate::ops::{self, AliasRule};

/// A recomputed value comes from at most this many others, through at most this long a chain of nodes.
const MOST_SOURCES: usize = 48;
const MOST_DEPTH: u32 = 48;
/// Shapes, axes, scales and fill values take no more than this.
const SMALL_BYTES: u64 = 1024;

#[derive(Clone, Default)]
pub(super) enum Role {
    /// A step of the sequence that is cut.
    #[default]
    Step,
    /// A `Constant`, which needs no device.
    Weight,
    /// Reads only the shape of a value, and runs with this step, where that value lives.
    Follows(NodeId),
    /// Runs on each device that reads its output, since that is cheaper than a copy.
    Recomputed(Box<Recipe>),
}

#[derive(Clone)]
pub(super) struct Recipe {
    /// The weights and other values that a device needs for it.
    sources: SmallVec<[ValueId; 4]>,
    depth: u32,
}

pub(super) struct Roles(SecondaryMap<NodeId, Role>);

impl Roles {
    pub fn of(graph: Graph, sizes: &Sizes) -> Self {
        let mut roles = Roles(SecondaryMap::new());
        for node in graph.nodes() {
            if node.op() == Op::Constant {
                roles.0[node.id()] = Role::Weight;
            } else if let Some(recipe) = roles.recipe(node, sizes) {
                roles.0[node.id()] = Role::Recomputed(Box::new(recipe));
            }
        }
        for value in graph.values().filter(|value| !value.is_weight()) {
            let mut followers =
                value.readers().filter(|&reader| reads_shape_only(reader) && is_free(reader)).peekable();
            if let Some(leader) = followers.peek().and_then(|_| roles.leader(value)) {
                followers.for_each(|follower| roles.0[follower.id()] = Role::Follows(leader.id()));
            }
        }
        roles
    }

    pub fn get(&self, node: Node) -> &Role {
        &self.0[node.id()]
    }

    pub fn is_step(&self, node: Node) -> bool {
        matches!(self.get(node), Role::Step)
    }

    /// What a device needs in order to have this value: itself, unless it is recomputed.
    pub fn sources(&self, value: Value) -> SmallVec<[ValueId; 4]> {
        self.recipe_of(value)
            .map_or_else(|| SmallVec::from_slice(&[value.id()]), |recipe| recipe.sources.clone())
    }

    fn recipe_of(&self, value: Value) -> Option<&Recipe> {
        if let Role::Recomputed(recipe) = self.get(value.producer()?) { Some(recipe) } else { None }
    }

    /// The step that makes the value, or the first to read the contents of an input.
    fn leader<'m>(&self, value: Value<'m>) -> Option<Node<'m>> {
        let leads = |&node: &Node| self.is_step(node) && needs_device(node) && !reads_shape_only(node);
        match value.producer() {
            Some(producer) => Some(producer).filter(leads),
            None => value.readers().filter(leads).min_by_key(|reader| reader.position()),
        }
    }

    fn recipe(&self, node: Node, sizes: &Sizes) -> Option<Recipe> {
        let output = node.output(0).filter(|output| !output.is_output() && !output.uses().is_empty())?;
        if node.outputs().len() > 1 || node.inputs().len() > MOST_SOURCES || node.is_constrained() {
            return None;
        }
        if !is_free(node) || !is_cheap(node) {
            return None;
        }
        let inputs = node.inputs().flatten();
        let depth =
            inputs.clone().filter_map(|input| Some(self.recipe_of(input)?.depth)).max().unwrap_or(0) + 1;
        let mut sources: SmallVec<[ValueId; 4]> = inputs.flat_map(|input| self.sources(input)).collect();
        sources.sort_unstable();
        sources.dedup();
        if depth > MOST_DEPTH || sources.len() > MOST_SOURCES {
            return None;
        }
        let bytes_of = |are_weights: bool| {
            let mut chosen =
                sources.iter().map(|&id| node.model().value(id)).filter(|v| v.is_weight() == are_weights);
            chosen.try_fold(0u64, |sum, source| sum.checked_add(sizes.bytes(source)?))
        };
        let (bytes, to_copy, to_hold) = (sizes.bytes(output)?, bytes_of(false)?, bytes_of(true)?);
        let is_shape_arithmetic =
            matches!(output.facts().contents, Contents::Symbolic(_)) && to_copy <= SMALL_BYTES;
        let pays = (to_copy < bytes || is_shape_arithmetic) && to_hold <= bytes.saturating_add(SMALL_BYTES);
        pays.then_some(Recipe { sources, depth })
    }
}

fn reads_shape_only(node: Node) -> bool {
    matches!(node.op(), Op::Shape | Op::Size)
}

fn is_free(node: Node) -> bool {
    node.annotations().device.is_none() && !node.annotations().excludes(NAME)
}

/// Whether the work is about that of writing the output, and the same each time.
fn is_cheap(node: Node) -> bool {
    use Op::*;
    let op = node.op();
    let moves =
        matches!(ops::alias_rule(op), AliasRule::Reshapes | AliasRule::Selects | AliasRule::Concatenates);
    let fills =
        matches!(op, ConstantOfShape | Range | EyeLike | OneHot | Expand | Tile | Pad | Trilu | ScatterND);
    let turns_weight = op == Transpose && node.input(0).is_some_and(Value::is_weight);
    (moves || fills || turns_weight || ops::is_elementwise(op) || matches!(op, DequantizeLinear | CumSum))
        && ops::is_pure(node)
}

//! Which open dimensions are stated by name.
//!
//! Runtimes act on the names. ONNX Runtime makes a `SkipLayerNormalization` of a residual `Add` and the norm after it
//! where it sees that both terms have one shape, and on the CPU that is slower than the two. So it is shown what the
//! original showed it, and no more.

use crate::ir::{
    DeclaredDim, DeclaredKind, DeclaredSize, DeclaredType, Dim, Graph, Node, Op, Value, ValueId,
};

/// ONNX's inference calls the sizes that it does not know `unk__…`, and tract reads such a name as none.
const UNRELATED_SIZE: &str = "unk__residual";

#[derive(Clone, Copy)]
pub(super) struct Naming {
    /// Otherwise a value keeps the names that the file gave it, and gains none.
    adds_names: bool,
    hides_sums: bool,
}

impl Naming {
    pub fn of(graph: Graph, is_standard: bool) -> Naming {
        let has_all_names = |sum: Value| {
            sum.shape()
                .into_iter()
                .flatten()
                .all(|size| size.known().is_some() || is_named_in_file(sum, size))
        };
        let mut sums = graph.nodes().filter_map(normalized_sum).peekable();
        let hides_sums = sums.peek().is_some() && !sums.any(has_all_names);
        // tract takes a name for a size of its own, and then refuses the numbers that its user gives for the inputs.
        let may_name = !is_standard || graph.values().any(is_stated_by_name);
        Naming { adds_names: may_name && !hides_sums, hides_sums }
    }

    /// Whether this size of the value is stated.
    pub fn states(self, value: Value, size: &Dim) -> bool {
        self.adds_names || size.known().is_some() || is_named_in_file(value, size)
    }

    /// A term of the first residual sum, and a type for it that the runtime cannot match with the other term's.
    ///
    /// ONNX Runtime loses the names in attention's reshapes, but follows them through an `Attention`. If it cannot
    /// tell the size of the first sum, it knows none of the later ones.
    pub fn separated_term(self, graph: Graph) -> Option<(ValueId, DeclaredType)> {
        if !self.hides_sums || !graph.nodes().any(|node| node.op() == Op::Attention) {
            return None;
        }
        let add =
            graph.nodes().filter_map(normalized_sum).find(|sum| sum.sole_reader().is_some())?.producer()?;
        let may_restate = |term: &Value| {
            let is_free = term.producer().is_some_and(|node| !node.annotations().excludes("shapes"));
            is_free && !term.is_output() && term.sole_reader() == Some(add)
        };
        add.inputs().flatten().filter(may_restate).find_map(|term| {
            let mut ty = term.declared()?.ty.clone()?;
            let open = ty.dims_mut()?.iter_mut().rfind(|dim| !matches!(dim.size, DeclaredSize::Number(_)))?;
            open.size = DeclaredSize::Name(UNRELATED_SIZE.into());
            Some((term.id(), ty))
        })
    }
}

/// The result of an `Add` of three axes that goes into a `LayerNormalization`, or into its formula.
fn normalized_sum(node: Node<'_>) -> Option<Value<'_>> {
    let is_centring = node.op() == Op::Sub && node.input(1)?.produced_by(Op::ReduceMean).is_some();
    if node.op() != Op::LayerNormalization && !is_centring {
        return None;
    }
    let sum = node.input(0)?;
    let is_residual = sum.produced_by(Op::Add)?.inputs().flatten().all(|term| term.rank() == Some(3));
    is_residual.then_some(sum)
}

fn stated_dims(value: Value<'_>) -> &[DeclaredDim] {
    match value.declared().and_then(|declared| declared.ty.as_ref()).map(|ty| &ty.kind) {
        Some(DeclaredKind::Tensor { shape: Some(stated), .. }) => stated,
        _ => &[],
    }
}

fn is_named_in_file(value: Value, size: &Dim) -> bool {
    let size = size.by_names();
    size.name().is_some() && stated_dims(value).iter().any(|stated| stated.size.symbol() == size.name())
}

/// Whether the file gives an inner value the name of an input's dimension.
fn is_stated_by_name(value: Value) -> bool {
    let (stated, shape) = (stated_dims(value), value.shape().unwrap_or_default());
    let agrees =
        |(stated, size): (&DeclaredDim, &Dim)| size.name().is_some() && stated.size.symbol() == size.name();
    value.producer().is_some() && !value.is_output() && stated.iter().zip(shape).any(agrees)
}

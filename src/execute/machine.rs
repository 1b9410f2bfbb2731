//! Executes a program's steps. Kernels read their inputs where they lie in the arenas, and each result is
//! then written to its place, over whatever was there.

use std::rc::Rc;

use cranelift_entity::SecondaryMap;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::arenas::Arenas;
use super::datum::{Datum, Operand, densified, zeros};
use super::feeds::Feeds;
use super::runtime::Kernels;
use crate::error::{Error, Result};
use crate::ir::{Attribute, Def, ElementType, GraphId, Node, Op, Rare, Tensor, Value, ValueId};
use crate::plan::{Action, Place, Program, Routine};

/// Is shown each value that a node gives, in branches and loops too.
pub(super) type Watcher<'w> = &'w mut dyn FnMut(Value, Load);
pub(super) type Load<'l> = &'l dyn Fn() -> Option<Datum>;

pub(super) struct Machine<'a, 'm> {
    program: &'a Program<'m>,
    kernels: &'a mut Kernels,
    arenas: Arenas,
    held: SecondaryMap<ValueId, Held>,
    /// For each graph, the values that nothing needs once this many of its actions are done.
    deaths: FxHashMap<GraphId, Rc<Vec<Vec<Value<'m>>>>>,
}

#[derive(Clone, Default)]
enum Held {
    #[default]
    Nowhere,
    Outside(Datum),
    /// The type outlives the contents, for `Shape` and `Size`.
    Inside {
        range: Place,
        element: ElementType,
        dims: Box<[u64]>,
        is_live: bool,
    },
}

impl<'a, 'm> Machine<'a, 'm> {
    pub fn new(program: &'a Program<'m>, kernels: &'a mut Kernels, poisons: bool) -> Result<Self> {
        let arenas = Arenas::new(&program.arenas, poisons)?;
        Ok(Machine { program, kernels, arenas, held: SecondaryMap::new(), deaths: FxHashMap::default() })
    }

    /// The outputs of the main graph, in order.
    pub fn run(mut self, feeds: Feeds, mut watcher: Option<Watcher>) -> Result<Vec<Datum>> {
        let main = &self.program.main;
        for (input, datum) in feeds {
            self.store(main.graph.model().value(input), datum)?;
        }
        self.routine(main, &mut watcher)?;
        main.graph.outputs().map(|output| self.load(output)).collect()
    }

    /// Afterwards the graph's outputs are still held, until [`Machine::leave`].
    pub fn routine(&mut self, routine: &Routine<'m>, watcher: &mut Option<Watcher>) -> Result<()> {
        let program = self.program;
        let deaths = self
            .deaths
            .entry(routine.graph.id())
            .or_insert_with(|| Rc::new(deaths(program, routine)))
            .clone();
        deaths[0].iter().for_each(|&value| self.release(value));
        for (action, dying) in routine.actions.iter().zip(&deaths[1..]) {
            match *action {
                Action::Compute(node) => self.compute(node)?,
                Action::If(node, ref branches) => self.choose(node, branches, watcher)?,
                Action::Loop { node, ref body, carried } => self.repeat(node, body, carried, watcher)?,
                Action::Copy { result, output } => self.store(output, self.load(result)?)?,
                Action::Zero { result, output } => self.store(output, self.zeros_like(result)?)?,
            }
            if let Some((watcher, node)) = watcher.as_mut().zip(action.node()) {
                node.outputs().flatten().for_each(|output| watcher(output, &|| self.load(output).ok()));
            }
            dying.iter().for_each(|&value| self.release(value));
        }
        Ok(())
    }

    pub fn leave(&mut self, routine: &Routine<'m>) {
        let own = routine.graph.outputs().filter(|output| output.graph() == routine.graph);
        own.for_each(|output| self.release(output));
    }

    fn compute(&mut self, node: Node<'m>) -> Result<()> {
        let outputs = || node.outputs().flatten();
        if self.program.shared_view(node).is_none() {
            return outputs()
                .zip(self.results(node)?)
                .try_for_each(|(output, datum)| self.store(output, datum));
        }
        // Nothing moves. A kernel runs only where it alone can tell the shapes.
        let known = outputs().map(|output| output.element().zip(output.ty().fixed_shape()));
        let types: Vec<(ElementType, Vec<u64>)> = match known.collect() {
            Some(types) => types,
            None => {
                let results = self.results(node)?;
                results
                    .iter()
                    .filter_map(Datum::tensor)
                    .map(|got| (got.element(), got.dims().to_vec()))
                    .collect()
            }
        };
        outputs()
            .zip(types)
            .try_for_each(|(output, (element, dims))| self.occupy(output, element, &dims).map(drop))
    }

    /// One result for each output that is present.
    fn results(&mut self, node: Node) -> Result<Vec<Datum>> {
        let input = |slot| node.input(slot).map_or(Ok(Datum::Nothing), |input| self.load(input));
        let is_nothing = |value: Value| matches!(self.held[value.id()], Held::Outside(Datum::Nothing));
        let is_empty = node.input(0).is_none_or(is_nothing);
        match node.op() {
            _ if node.outputs().all(|output| output.is_none()) => Ok(Vec::new()),
            Op::OptionalGetElement if is_empty => {
                Err(Error::runtime(node.location(), "the optional is empty"))
            }
            Op::OptionalHasElement => Ok(vec![boolean(!is_empty, &[])]),
            Op::Identity | Op::Optional | Op::OptionalGetElement | Op::DeviceCopy => {
                (0..node.outputs().len()).filter(|&slot| node.output(slot).is_some()).map(input).collect()
            }
            _ => {
                let mut operands = IndexMap::new();
                for value in node.reads() {
                    operands.insert(value.id(), operand(&self.held, &self.arenas, value)?);
                }
                self.kernels.run(node, &operands)
            }
        }
    }

    fn zeros_like(&self, result: Value) -> Result<Datum> {
        let Some(shape) = result.produced_by(Op::ConstantOfShape).and_then(|fill| fill.input(0)) else {
            return self.load(result);
        };
        let sizes = self.load(shape)?.tensor().and_then(Tensor::ints);
        let dims: Option<Vec<u64>> =
            sizes.and_then(|sizes| sizes.into_iter().map(|size| size.try_into().ok()).collect());
        let filled = result.element().zip(dims).and_then(|(element, dims)| zeros(element, &dims));
        filled.map(Datum::Tensor).ok_or_else(|| Error::runtime(result.location(), "its shape is not valid"))
    }

    /// A copy of the value's contents.
    pub fn load(&self, value: Value) -> Result<Datum> {
        operand(&self.held, &self.arenas, value).map(Operand::into_datum)
    }

    pub fn store(&mut self, value: Value, datum: Datum) -> Result<()> {
        match datum.tensor().and_then(|tensor| Some((tensor, tensor.bytes()?))) {
            Some((tensor, bytes)) if self.program.place(value).is_some() => {
                let range = self.occupy(value, tensor.element(), tensor.dims())?;
                self.arenas.get_mut(range).copy_from_slice(bytes);
            }
            _ => self.held[value.id()] = Held::Outside(datum),
        }
        Ok(())
    }

    /// Makes an output of an `If` the result that its branch has computed in its place.
    pub fn take_over(&mut self, output: Value, result: Value) -> Result<()> {
        match (&self.held[output.id()], self.held[result.id()].clone()) {
            (Held::Outside(_) | Held::Inside { is_live: true, .. }, _) => Ok(()),
            (_, Held::Inside { element, dims, .. }) => self.occupy(output, element, &dims).map(drop),
            _ => self.store(output, self.load(result)?),
        }
    }

    /// Declares that the value's place holds a tensor of this type, and gives the range that it takes.
    fn occupy(&mut self, value: Value, element: ElementType, dims: &[u64]) -> Result<Place> {
        let bytes = Tensor::count_of(dims).and_then(|count| element.bytes_for(count));
        let is_as_planned = value.element().is_none_or(|planned| planned == element)
            && value.ty().fixed_shape().is_none_or(|planned| planned == dims);
        let fitting = self.program.place(value).zip(bytes).filter(|(place, bytes)| *bytes <= place.bytes);
        let Some((place, bytes)) = fitting.filter(|_| is_as_planned) else {
            let cause = format!(
                "it is {element}{dims:?} in this run, but was planned as {}. If the file declares that type, correct it",
                value.ty()
            );
            return Err(Error::runtime(value.location(), cause));
        };
        let range = Place { bytes, ..place };
        self.arenas.hold(range);
        self.release(value);
        self.held[value.id()] = Held::Inside { range, element, dims: dims.into(), is_live: true };
        Ok(range)
    }

    fn release(&mut self, value: Value) {
        match &mut self.held[value.id()] {
            Held::Inside { range, is_live, .. } => {
                if std::mem::take(is_live) {
                    self.arenas.release(*range);
                }
            }
            held => *held = Held::Nowhere,
        }
    }
}

pub(super) fn boolean(value: bool, dims: &[u64]) -> Datum {
    let tensor = Tensor::from_bytes(ElementType::Bool, dims, vec![u8::from(value)].into());
    Datum::Tensor(tensor.expect("the dimensions are all 1"))
}

fn operand<'a>(
    held: &'a SecondaryMap<ValueId, Held>,
    arenas: &'a Arenas,
    value: Value,
) -> Result<Operand<'a>> {
    match &held[value.id()] {
        Held::Inside { range, element, dims, .. } => {
            Ok(Operand::Borrowed { element: *element, dims, bytes: arenas.get(*range) })
        }
        Held::Outside(datum) => Ok(Operand::Owned(datum.clone())),
        Held::Nowhere => match weight(value) {
            Some(tensor) => Ok(Operand::Owned(Datum::Tensor(tensor))),
            None => Err(Error::runtime(value.location(), "it has no contents that can be read")),
        },
    }
}

fn weight(value: Value) -> Option<Tensor> {
    match value.def() {
        Def::Weight(tensor) | Def::Overridable(tensor) => Some(tensor.clone()),
        Def::Sparse(sparse) => densified(sparse),
        _ => match value.produced_by(Op::Constant)?.attribute("sparse_value").and_then(Attribute::rare) {
            Some(Rare::Sparse(sparse)) => densified(sparse),
            _ => value.constant().cloned(),
        },
    }
}

fn deaths<'m>(program: &Program<'m>, routine: &Routine<'m>) -> Vec<Vec<Value<'m>>> {
    let mut last_uses: IndexMap<ValueId, usize> =
        routine.graph.inputs().map(|input| (input.id(), 0)).collect();
    for (action, done) in routine.actions.iter().zip(1..) {
        let used: Vec<Value> = match (action, action.node()) {
            (Action::Zero { result, .. }, _) => {
                result.producer().and_then(|fill| fill.input(0)).into_iter().collect()
            }
            (_, None) => Vec::new(),
            (_, Some(node)) => {
                let needs_contents = !matches!(node.op(), Op::Shape | Op::Size);
                let reads = node.reads().filter(|&value| needs_contents || program.place(value).is_none());
                reads.chain(node.outputs().flatten()).collect()
            }
        };
        let own = used.into_iter().filter(|value| value.graph() == routine.graph);
        last_uses.extend(own.map(|value| (value.id(), done)));
    }
    for output in routine.graph.outputs() {
        last_uses.swap_remove(&output.id());
    }
    let mut deaths = vec![Vec::new(); routine.actions.len() + 1];
    last_uses.into_iter().for_each(|(value, done)| deaths[done].push(routine.graph.model().value(value)));
    deaths
}

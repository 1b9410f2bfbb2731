//! Executes `if` and `loop` steps.

use super::datum::{Datum, stacked, zeros};
use super::machine::{Machine, Watcher, boolean};
use crate::error::{Error, Result};
use crate::ir::{ElementType, Node, Tensor, Type, Value};
use crate::plan::Routine;

impl<'m> Machine<'_, 'm> {
    pub fn choose(
        &mut self,
        node: Node<'m>,
        [then, otherwise]: &[Routine<'m>; 2],
        watcher: &mut Option<Watcher>,
    ) -> Result<()> {
        let condition = node.input(0).map_or(Ok(Datum::Nothing), |condition| self.load(condition))?;
        let branch = if truth(&condition, node)? { then } else { otherwise };
        self.routine(branch, watcher)?;
        for (result, output) in branch.graph.outputs().zip(node.outputs()) {
            output.map_or(Ok(()), |output| self.take_over(output, result))?;
        }
        self.leave(branch);
        Ok(())
    }

    /// Between iterations the carried values wait outside the arena, so all are read before any is written.
    pub fn repeat(
        &mut self,
        node: Node<'m>,
        body: &Routine<'m>,
        carried: usize,
        watcher: &mut Option<Watcher>,
    ) -> Result<()> {
        let input = |slot| node.input(slot).map(|input| self.load(input)).transpose();
        let trips =
            input(0)?.map_or(Ok(i64::MAX), |trips| number(&trips, ElementType::Int64, "trip count", node))?;
        let mut goes_on = input(1)?.map_or(Ok(true), |condition| truth(&condition, node))?;
        let initial = (2..2 + carried).map(|slot| Ok(input(slot)?.unwrap_or(Datum::Nothing)));
        let mut state: Vec<Datum> = initial.collect::<Result<_>>()?;
        let mut scans = vec![Vec::new(); body.graph.outputs().len() - 1 - carried];
        let dims_of = |slot| single_dims(body.graph.input(slot));
        let mut done = 0;
        while goes_on && done < trips {
            let counter = Tensor::new(&dims_of(0), vec![done]).map_or(Datum::Nothing, Datum::Tensor);
            let arguments = [counter, boolean(true, &dims_of(1))].into_iter().chain(state);
            body.graph.inputs().zip(arguments).try_for_each(|(input, datum)| self.store(input, datum))?;
            self.routine(body, watcher)?;
            state = body.graph.outputs().map(|result| self.load(result)).collect::<Result<_>>()?;
            self.leave(body);
            for (scan, slice) in scans.iter_mut().zip(state.split_off(1 + carried)) {
                scan.extend(slice.tensor().cloned());
            }
            goes_on = truth(&state.remove(0), node)?;
            done += 1;
        }
        for (slices, result) in scans.iter().zip(body.graph.outputs().skip(1 + carried)) {
            let scan = if done == 0 { no_slices(result) } else { stacked(slices) };
            let cause =
                || format!("the slices that {result} gives are not tensors of one known type and shape");
            state.push(Datum::Tensor(scan.ok_or_else(|| Error::runtime(node.location(), cause()))?));
        }
        node.outputs()
            .zip(state)
            .try_for_each(|(output, datum)| output.map_or(Ok(()), |output| self.store(output, datum)))
    }
}

/// The shape that a body expects of its counter or condition, which is a scalar or `[1]`.
fn single_dims(input: Option<Value>) -> Vec<u64> {
    let declared = || Some(Type::from_declared(input?.declared()?.ty.as_ref()?).shape()?.len());
    vec![1; input.and_then(Value::rank).or_else(declared).unwrap_or(0)]
}

fn no_slices(result: Value) -> Option<Tensor> {
    let dims = result.shape().unwrap_or_default().iter().map(|dim| dim.size().unwrap_or(0));
    zeros(result.element()?, &[0].into_iter().chain(dims).collect::<Vec<_>>())
}

fn truth(condition: &Datum, node: Node) -> Result<bool> {
    Ok(number(condition, ElementType::Bool, "condition", node)? != 0)
}

fn number(datum: &Datum, element: ElementType, what: &str, node: Node) -> Result<i64> {
    let single = datum.tensor().filter(|tensor| tensor.element() == element && tensor.count() == 1);
    single.and_then(|tensor| tensor.ints()?.pop()).ok_or_else(|| {
        let found = datum.tensor().map_or("no tensor".to_owned(), |tensor| format!("{tensor:?}"));
        Error::runtime(node.location(), format!("its {what} must be one {element}, and is {found}"))
    })
}

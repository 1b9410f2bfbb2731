//! ONNX Runtime as a library of kernels: each node runs as a model of its own.

mod library;
mod values;

use std::collections::hash_map::Entry;
use std::path::Path;

use indexmap::IndexMap;
use ort::environment::Environment;
use ort::session::builder::GraphOptimizationLevel;
use ort::session::{Session, SessionInputValue};
use rustc_hash::FxHashMap;

pub(super) use values::Container;

use super::datum::{Datum, Operand};
use crate::error::{Error, Result};
use crate::ir::{Node, NodeId, Op, ValueId};
use crate::{onnx, ops};
use values::Lent;

pub(super) struct Kernels {
    environment: Environment,
    /// By the bytes of the one-node model. A random node has a session, and so a stream, of its own.
    sessions: FxHashMap<(Vec<u8>, Option<NodeId>), Session>,
}

impl Kernels {
    pub fn load(library: Option<&Path>) -> Result<Self> {
        Ok(Kernels { environment: library::environment(library)?, sessions: FxHashMap::default() })
    }

    /// `operands` has each value that the node reads. There is a result for each output that is present.
    pub fn run(&mut self, node: Node, operands: &IndexMap<ValueId, Operand>) -> Result<Vec<Datum>> {
        self.try_run(node, operands).map_err(|fault| {
            let message = fault.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
            Error::runtime(node.location(), format!("ONNX Runtime cannot compute it: {message}"))
        })
    }

    fn try_run(&mut self, node: Node, operands: &IndexMap<ValueId, Operand>) -> ort::Result<Vec<Datum>> {
        let lent: Vec<Lent> = operands.values().map(Lent::new).collect::<ort::Result<_>>()?;
        let types = lent.iter().map(|lent| values::open_type(lent.value().dtype()));
        let model = onnx::kernel_model(node, &operands.keys().copied().zip(types).collect());
        let stream = (node.op() != Op::Other && !ops::is_pure(node)).then(|| node.id());
        let session = match self.sessions.entry((model, stream)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let session = open_session(&self.environment, &new.key().0)?;
                new.insert(session)
            }
        };
        let inputs: Vec<SessionInputValue> = lent.iter().map(|lent| lent.value().into()).collect();
        session.run(&inputs[..])?.into_iter().map(|(_, value)| values::datum(value)).collect()
    }
}

fn open_session(environment: &Environment, model: &[u8]) -> ort::Result<Session> {
    // With a pool of memory for each session, a run would keep the largest result of every kernel.
    let without_pool = ort::ep::CPU::default().with_arena_allocator(false).build();
    Session::builder(environment)?
        .with_optimization_level(GraphOptimizationLevel::Disable)?
        .with_memory_pattern(false)?
        .with_log_level(ort::logging::LogLevel::Fatal)?
        .with_execution_providers([without_pool])?
        .commit_from_memory(model)
}

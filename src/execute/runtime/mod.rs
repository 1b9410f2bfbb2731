//! ONNX Runtime as a library of kernels: each node runs as a model of its own. `whole` runs a whole file.

mod library;
mod values;
mod whole;

use std::path::Path;

use indexmap::IndexMap;
use ort::environment::Environment;
use ort::session::builder::GraphOptimizationLevel;
use ort::session::{Session, SessionInputValue};
use rustc_hash::FxHashMap;

pub(super) use values::Container;
pub(super) use whole::WholeSession;

use super::datum::{Datum, Operand};
use crate::error::{Error, Result};
use crate::ir::{Node, NodeId, Op, ValueId};
use crate::{onnx, ops};
use values::{InputSizes, Lent};

pub(super) struct Kernels {
    environment: Environment,
    /// By the bytes of the one-node model. A random node has a session, and so a stream, of its own.
    sessions: FxHashMap<(Vec<u8>, Option<NodeId>), Result<Session, String>>,
}

impl Kernels {
    pub fn load(library: Option<&Path>) -> Result<Self> {
        Ok(Kernels { environment: library::environment(library)?, sessions: FxHashMap::default() })
    }

    /// `operands` has each value that the node reads. There is a result for each output that is present.
    pub fn run(&mut self, node: Node, operands: &IndexMap<ValueId, Operand>) -> Result<Vec<Datum>> {
        self.try_run(node, operands).map_err(|fault| {
            Error::runtime(node.location(), format!("ONNX Runtime cannot compute it: {}", one_line(&fault)))
        })
    }

    fn try_run(&mut self, node: Node, operands: &IndexMap<ValueId, Operand>) -> ort::Result<Vec<Datum>> {
        let lent: Vec<Lent> = operands.values().map(Lent::new).collect::<ort::Result<_>>()?;
        let stream = (node.op() != Op::Other && !ops::is_pure(node)).then(|| node.id());
        let inputs: Vec<SessionInputValue> = lent.iter().map(|lent| lent.value().into()).collect();
        let mut refusal = String::new();
        // With open sizes one session serves all. But the runtime's inference takes some open sizes for 0, such
        // as the length of a `Resize`'s `sizes`, and then refuses the node.
        for sizes in [InputSizes::Open, InputSizes::Exact] {
            let types = lent.iter().map(|lent| values::declared_type(lent.value().dtype(), sizes));
            let model = onnx::kernel_model(node, &operands.keys().copied().zip(types).collect())
                .map_err(ort::Error::wrap)?;
            let session = self.sessions.entry((model, stream)).or_insert_with_key(|(model, _)| {
                open_session(&self.environment, model).map_err(|fault| fault.to_string())
            });
            match session {
                Ok(session) => {
                    return session
                        .run(&inputs[..])?
                        .into_iter()
                        .map(|(_, value)| values::datum(value))
                        .collect();
                }
                Err(fault) => refusal.clone_from(fault),
            }
        }
        Err(ort::Error::new(refusal))
    }
}

fn one_line(fault: &ort::Error) -> String {
    fault.to_string().split_whitespace().collect::<Vec<_>>().join(" ")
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

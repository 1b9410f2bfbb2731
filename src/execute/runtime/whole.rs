//! ONNX Runtime as its users meet it: a whole file, with the default options.

use std::path::Path;

use ort::session::{OutputSelector, RunOptions, Session, SessionInputValue};
use ort::value::ValueType;
use rustc_hash::FxHashMap;

use super::values::{self, Lent};
use super::{Kernels, one_line};
use crate::execute::datum::{Datum, Operand};

pub(in crate::execute) struct WholeSession(Session);

impl Kernels {
    /// An error is the runtime's message.
    pub fn load_whole(&self, file: &Path) -> Result<WholeSession, String> {
        let load = || -> ort::Result<Session> {
            Session::builder(&self.environment)?
                .with_log_level(ort::logging::LogLevel::Fatal)?
                .commit_from_file(file)
        };
        load().map(WholeSession).map_err(|fault| one_line(&fault))
    }

    /// Whether the runtime is new enough for this version of the default domain.
    pub fn knows_opset(&self, opset: i64) -> bool {
        let text = format!(
            r#"<ir_version: 10, opset_import: ["": {opset}]> g (float x) => (float y) {{ y = Neg(x) }}"#
        );
        let probe = crate::ir::Model::parse(&text).and_then(|model| model.to_bytes());
        probe.is_ok_and(|probe| super::open_session(&self.environment, &probe).is_ok())
    }
}

impl WholeSession {
    /// The outputs by name, but for optional ones, which `ort` cannot take when they are empty.
    pub fn run(&mut self, inputs: &[(String, Operand)]) -> Result<FxHashMap<String, Datum>, String> {
        self.try_run(inputs).map_err(|fault| one_line(&fault))
    }

    fn try_run(&mut self, inputs: &[(String, Operand)]) -> ort::Result<FxHashMap<String, Datum>> {
        let wanted =
            self.0.outputs().iter().filter(|output| !matches!(output.dtype(), ValueType::Optional(_)));
        let wanted: indexmap::IndexSet<String> = wanted.map(|output| output.name().to_owned()).collect();
        if wanted.is_empty() {
            return Ok(FxHashMap::default());
        }
        let selector = wanted.into_iter().fold(OutputSelector::no_default(), OutputSelector::with);
        let options = RunOptions::new()?.with_outputs(selector);
        let lent: Vec<Lent> =
            inputs.iter().map(|(_, operand)| Lent::new(operand)).collect::<ort::Result<_>>()?;
        let named: Vec<(&str, SessionInputValue)> =
            inputs.iter().zip(&lent).map(|((name, _), lent)| (name.as_str(), lent.value().into())).collect();
        let outputs = self.0.run_with_options(named, &options)?;
        outputs.into_iter().map(|(name, value)| Ok((name.to_owned(), values::owned_datum(value)?))).collect()
    }
}

//! The user's real inputs, and the magnitudes that a model's values reach on them.

use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::machine::{Load, Machine};
use super::runtime::Kernels;
use super::{Tensors, feeds};
use crate::error::Result;
use crate::ir::{ElementType, Model, Value, ValueId};
use crate::plan::Program;

/// Each file and its tensors.
#[derive(Clone, Debug, Default)]
pub(crate) struct Samples(pub(super) Vec<(PathBuf, Tensors)>);

impl Samples {
    pub fn load(paths: &[PathBuf]) -> Result<Self> {
        paths.iter().map(|path| Ok((path.clone(), Tensors::load(path)?))).collect::<Result<_>>().map(Samples)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Fails, naming the file, unless each suits the model's inputs.
    pub fn require_fit(&self, model: &Model) -> Result<()> {
        let fit =
            |(path, inputs): &(PathBuf, Tensors)| feeds::bind(model, inputs).map_err(|it| it.in_file(path));
        self.0.iter().try_for_each(|sample| fit(sample).map(drop))
    }

    /// The largest finite magnitude of each `float` value that the samples reach, in branches and loops too.
    pub fn peaks(&self, model: &Model, library: Option<&Path>) -> Result<FxHashMap<ValueId, f64>> {
        let mut peaks = FxHashMap::default();
        if self.is_empty() {
            return Ok(peaks);
        }
        let mut measure = |value: Value, load: Load| {
            let Some(datum) = load() else { return };
            let Some(tensor) = datum.tensor().filter(|tensor| tensor.element() == ElementType::Float) else {
                return;
            };
            let floats = tensor.values::<f32>().unwrap_or_default();
            let peak = floats.iter().filter(|it| it.is_finite()).fold(0.0, |most, it| it.abs().max(most));
            let known = peaks.entry(value.id()).or_insert(0.0);
            *known = f64::from(peak).max(*known);
        };
        let (program, mut kernels) = (Program::without_arenas(model), Kernels::load(library)?);
        for (path, inputs) in &self.0 {
            let feeds = feeds::bind(model, inputs).map_err(|error| error.in_file(path))?;
            for (input, datum) in &feeds {
                measure(model.value(*input), &|| Some(datum.clone()));
            }
            let run = Machine::new(&program, &mut kernels, false)?.run(feeds, Some(&mut measure));
            run.map_err(|error| error.in_file(path))?;
        }
        Ok(peaks)
    }
}

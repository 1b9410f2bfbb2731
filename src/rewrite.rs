//! The main job: change the interface as asked, run the passes, check the result, and sum it up.

use crate::error::{Error, Location, Result};
use crate::execute::VerifyOptions;
use crate::ir::Model;
use crate::options::RewriteOptions;
use crate::report::{Snapshot, Summary};
use crate::{check, device_memory, passes};

impl Model {
    /// Runs the passes, and gives the rewritten model with a summary of what changed.
    ///
    /// # Errors
    ///
    /// If an option does not suit the model, a memory budget or device size is out of reach, or
    /// [`RewriteOptions::check`] fails.
    pub fn rewrite(mut self, options: &RewriteOptions) -> Result<(Model, Summary)> {
        // A model that is cut, or has inputs fixed, can only be compared with one that is too.
        let is_cut =
            !(options.inputs.is_empty() && options.outputs.is_empty() && options.input_values.is_empty());
        let original = (options.check && !is_cut).then(|| self.clone());
        self.change_interface(options)?;
        let original = original.or_else(|| options.check.then(|| self.clone()));

        let before = Snapshot::of(&self);
        let mut log = passes::run(&mut self, options)?;
        self.check_promises(options)?;
        let devices = device_memory::measure(&self, options, &mut log.notes)?;
        if let Some(original) = original {
            let how = VerifyOptions {
                runtime_library: options.runtime_library.clone(),
                ..VerifyOptions::default()
            };
            log.notes.extend(original.verify(&self, &how)?.to_string().lines().map(str::to_owned));
        }
        let summary = Summary::new(before, Snapshot::of(&self), devices, log);
        Ok((self, summary))
    }

    fn change_interface(&mut self, options: &RewriteOptions) -> Result<()> {
        if options.inline_functions {
            self.inline_functions()?;
        }
        self.extract(&options.inputs, &options.outputs)?;
        if options.freeze_initializers {
            self.freeze_initializers();
        }
        self.set_shapes(&options.shapes)?;
        self.fix_inputs(&options.input_values)?;
        if !(options.shapes.dims.is_empty() && options.shapes.input_shapes.is_empty()) {
            self.require_defaults_to_fit()?;
        }
        options.keep.iter().try_for_each(|name| self.keep(name))
    }

    fn check_promises(&self, options: &RewriteOptions) -> Result<()> {
        if options.runs("place") && !options.standard {
            check::check_placement(self)?;
        }
        if options.runs("inplace") && !options.standard {
            check::aliases::check(self)
                .map_err(|fault| Error::internal(Location::NOWHERE, fault.to_string()))?;
        }
        Ok(())
    }
}

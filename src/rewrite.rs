//! The main job: change the interface as asked, run the passes, check the result, and sum it up.

use crate::check;
use crate::device_memory;
use crate::error::{Error, Location, Result};
use crate::ir::Model;
use crate::options::RewriteOptions;
use crate::passes;
use crate::report::{Snapshot, Summary};

impl Model {
    /// Runs the passes, and gives the rewritten model with a summary of what changed.
    ///
    /// # Errors
    ///
    /// If an option does not suit the model, or a memory budget or device size is out of reach.
    pub fn rewrite(mut self, options: &RewriteOptions) -> Result<(Model, Summary)> {
        if options.inline_functions {
            self.inline_functions()?;
        }
        self.extract(&options.inputs, &options.outputs)?;
        if options.freeze_initializers {
            self.freeze_initializers();
        }
        self.set_shapes(&options.shapes)?;
        self.fix_inputs(&options.input_values)?;
        options.keep.iter().try_for_each(|name| self.keep(name))?;
        let before = Snapshot::of(&self);
        let mut log = passes::run(&mut self, options)?;
        if options.runs("place") && !options.standard {
            check::check_placement(&self)?;
        }
        if options.runs("inplace") && !options.standard {
            check::aliases::check(&self)
                .map_err(|fault| Error::internal(Location::NOWHERE, fault.to_string()))?;
        }
        let devices = device_memory::measure(&self, options, &mut log.notes)?;
        let summary = Summary::new(before, Snapshot::of(&self), devices, log);
        Ok((self, summary))
    }
}

//! The main job: change the interface as asked, run the passes, check the result, and sum it up.

mod comparison;
mod device_memory;
mod interface;
mod job;
mod placement_file;

pub use job::{RewriteJob, write_page};

use crate::error::{Error, Location, Result};
use crate::execute::{Samples, WholeFiles};
use crate::ir::Model;
use crate::options::RewriteOptions;
use crate::report::{Snapshot, Summary};
use crate::{check, convert, parallel, passes};

impl Model {
    /// Runs the passes, and gives the rewritten model with a summary of what changed.
    ///
    /// # Errors
    ///
    /// If an option does not suit the model, a memory budget or device size is out of reach, or
    /// [`RewriteOptions::check`] fails.
    pub fn rewrite(self, options: &RewriteOptions) -> Result<(Model, Summary)> {
        self.rewrite_for(options, WholeFiles::default())
    }

    /// `files` tells a check where the original is, and how the result will be saved.
    fn rewrite_for(mut self, options: &RewriteOptions, mut files: WholeFiles) -> Result<(Model, Summary)> {
        let unchanged = options.check.then(|| self.clone());
        let mut changes = self.select(options)?;
        let before = Snapshot::of(&self);
        self.suit_caller(&options.interface, &mut changes)?;
        let mut original = unchanged;
        if changes.departs_from_file {
            files.original = None;
            original = options.check.then(|| self.clone());
        }
        let samples = Samples::load(&options.samples)?;
        let batch = options.interface.batch.as_ref();
        if batch.is_none() {
            samples.require_fit(&self)?;
        }

        convert::begin(&mut self, options)?;
        let sampler = |model: &Model| samples.peaks(model, options.runtime_library.as_deref());
        let mut log = passes::run(&mut self, options, &files.saving.meter, Some(&sampler))?;
        log.notes.extend(convert::conclude(&mut self, options.standard)?);
        log.notes.splice(0..0, changes.notes);
        if let Some(batch) = batch {
            samples.require_fit(&self)?;
            original.iter_mut().try_for_each(|it| it.run_item_by_item(batch, &log.output_items))?;
        }
        if !samples.is_empty() && options.precision.is_none() && !options.check {
            log.notes.push("The samples were not used: they serve --precision and --check.".to_owned());
        }
        let (after, promises) = parallel::both(|| Snapshot::of(&self), || self.check_promises(options));
        promises?;
        let (devices, layout) = device_memory::measure(&self, options, &mut log.notes)?;
        let checked =
            original.map(|it| comparison::check(&it, &self, (options, &samples), &files, &mut log.notes));
        let checked = checked.transpose()?.unwrap_or_default();
        let summary = Summary::new(before, after, devices, layout, log).with_check(checked);
        Ok((self, summary))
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

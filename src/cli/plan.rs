//! `onnxprep plan`.

use std::mem::ManuallyDrop;
use std::path::PathBuf;

use super::console;
use super::shape_args::ShapeArgs;
use crate::onnx::Reads;
use crate::units::size;
use crate::{Error, Plan};

/// The summary names this many unplanned values.
const MOST_NAMED: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    /// The model to plan
    model: PathBuf,
    /// Where to write the plan. Without it, only the sizes are printed
    #[arg(short, long, value_name = "PLAN.json")]
    output: Option<PathBuf>,
    #[command(flatten)]
    shapes: ShapeArgs,
}

pub fn run(args: &Args) -> Result<(), Error> {
    let plan = console::with_progress(|progress| {
        progress.step("reading");
        let model = args.shapes.load(&args.model)?;
        let reads = Reads::of_loaded(&model, &*args.model);
        args.output.iter().try_for_each(|path| reads.require_spared_by(path))?;
        progress.step("planning");
        // The process is about to end, and freeing a large graph piece by piece takes a while.
        let plan = ManuallyDrop::new(model).plan();
        plan.map(ManuallyDrop::new).map_err(|error| error.in_file(&args.model))
    })?;
    let Some(output) = &args.output else { return console::print(summary(&plan)) };
    plan.save(output)?;
    console::print_after_writing(summary(&plan));
    Ok(())
}

fn summary(plan: &Plan) -> String {
    let mut text = String::new();
    for arena in plan.arenas() {
        let (device, bytes, live) = (arena.device, arena.bytes, arena.live_bytes);
        let size = size(bytes);
        text +=
            &format!("device {device}: arena of {size} ({bytes} bytes; at most {live} are live at once)\n");
    }
    let unplanned = plan.unplanned();
    if !unplanned.is_empty() {
        let named: Vec<String> = unplanned.iter().take(MOST_NAMED).map(|name| format!("{name:?}")).collect();
        let more = if unplanned.len() > MOST_NAMED { ", ..." } else { "" };
        let count = unplanned.len();
        text += &format!(
            "left to the runtime, as their size has no bound: {count} ({}{more})\n",
            named.join(", ")
        );
    }
    text
}

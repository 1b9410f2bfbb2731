//! `onnxprep passes`.

use super::console;
use crate::Error;

#[derive(clap::Args)]
pub struct Args {
    /// List each pass's rewrite rules too
    #[arg(long)]
    rules: bool,
}

pub fn run(args: &Args) -> Result<(), Error> {
    let mut lines = String::new();
    for pass in crate::passes() {
        lines += &format!("{:<12}{}\n", pass.name, pass.summary);
        for (rule, summary) in pass.rules().filter(|_| args.rules) {
            lines += &format!("  {rule:<28} {summary}\n");
        }
    }
    console::print(lines)
}

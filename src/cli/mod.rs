//! The command line: the only code that prints or picks an exit status. It is in the library so that
//! the Python package can install the same command, and is no part of the public API.

mod console;
mod inspect;
mod interface_args;
mod passes;
mod plan;
mod rewrite;
mod run;
mod shape_args;
mod spellings;
mod split;
mod verify;

use std::ffi::OsString;

use clap::{CommandFactory, Parser, Subcommand};

use crate::Error;

const FAILED: u8 = 1;
const WRONG_USAGE: u8 = 2;
/// ONNX Runtime reads this as it starts, before any call can switch its telemetry off.
const TELEMETRY_SWITCH: &str = "ORT_DISABLE_TELEMETRY";

/// Prepares ONNX models for compiling and deploying: simplifies them, orders and plans their memory,
/// and splits them to fit a budget or several devices.
#[derive(Parser)]
#[command(
    name = "onnxprep",
    bin_name = "onnxprep",
    version,
    after_help = "`onnxprep IN OUT` is short for `onnxprep rewrite IN OUT`."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the passes on a model, and write the result
    Rewrite(Box<rewrite::Args>),
    /// List the passes in the order in which they run
    Passes(passes::Args),
    /// Show a model's inputs, outputs, operators and weights, and what is live at its memory peak
    Inspect(inspect::Args),
    /// Give every value a place in one arena per device
    Plan(plan::Args),
    /// Write a placed model as stage files that any runtime loads
    Split(split::Args),
    /// Execute a plan in real arenas, with ONNX Runtime's kernels
    Run(run::Args),
    /// Check a rewritten model's aliases, and compare its outputs with the original's
    Verify(verify::Args),
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

/// Runs the command with these arguments, the program's name first, and gives its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = match Cli::try_parse_from(spellings::standardised(
        arguments.into_iter().collect(),
        Command::has_subcommand,
    )) {
        Ok(cli) => cli,
        Err(usage) => {
            // A closed pipe is the reader's choice.
            let _ = usage.print();
            return if usage.use_stderr() { WRONG_USAGE } else { 0 };
        }
    };
    match run(cli.command) {
        Ok(()) => 0,
        Err(error) => {
            console::error(&error);
            FAILED
        }
    }
}

fn run(command: Command) -> Result<(), Error> {
    if std::env::var_os(TELEMETRY_SWITCH).is_none() {
        // SAFETY: the command has started no other thread yet.
        unsafe { std::env::set_var(TELEMETRY_SWITCH, "1") };
    }
    match command {
        Command::Rewrite(args) => rewrite::run(&args),
        Command::Passes(args) => passes::run(&args),
        Command::Inspect(args) => inspect::run(&args),
        Command::Plan(args) => plan::run(&args),
        Command::Split(args) => split::run(&args),
        Command::Run(args) => run::run(&args),
        Command::Verify(args) => verify::run(&args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "onnxprep", &mut script);
            console::print(String::from_utf8_lossy(&script))
        }
    }
}

//! The `onnxprep` command.

fn main() -> std::process::ExitCode {
    onnxprep::cli::main(std::env::args_os()).into()
}

//! What the tests share.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use onnxprep::Model;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// The text with the usual header, unless it has one.
pub fn with_header(text: &str) -> String {
    let has_header = text.lines().any(|line| line.trim_start().starts_with("<ir_version"));
    if has_header { text.to_owned() } else { format!("<ir_version: 10, opset_import: [\"\": 18]> {text}") }
}

pub fn parse(text: &str) -> Model {
    Model::parse(&with_header(text)).unwrap()
}

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Runs the command in a folder.
pub fn onnxprep(folder: &Path, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Ran {
    let output =
        Command::new(env!("CARGO_BIN_EXE_onnxprep")).current_dir(folder).args(arguments).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { status: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

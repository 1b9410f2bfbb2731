//! The examples under models/: one for each pass, readable as text and runnable as a file.

use std::fs;
use std::path::Path;

use onnxprep::Model;

use crate::support::{ROOT, onnxprep};

#[test]
fn each_binary_model_equals_its_text() {
    for pass in onnxprep::passes() {
        let stem = Path::new(ROOT).join("models").join(pass.name);
        let from_text = Model::load(stem.with_extension("onnxtxt")).unwrap().to_bytes().unwrap();
        let remedy = format!("run: onnxprep models/{0}.onnxtxt models/{0}.onnx --passes none", pass.name);
        assert!(fs::read(stem.with_extension("onnx")).unwrap() == from_text, "{remedy}");
    }
}

#[test]
fn each_model_gives_its_pass_something_to_do() {
    let scratch = tempfile::tempdir().unwrap();
    for pass in onnxprep::passes() {
        let path = format!("{ROOT}/models/{}.onnxtxt", pass.name);
        let text = fs::read_to_string(&path).unwrap();
        let options =
            text.lines().filter_map(|line| line.strip_prefix("# options:")).flat_map(str::split_whitespace);
        let result = |options: Vec<&str>| {
            let ran = onnxprep(scratch.path(), [&path, "out.onnx"].into_iter().chain(options));
            assert_eq!(ran.status, 0, "{}", ran.stderr);
            fs::read(scratch.path().join("out.onnx")).unwrap()
        };
        assert!(result(options.collect()) != result(vec!["--skip", pass.name]), "{} is idle", pass.name);
    }
}

//! Rewrites each case under tests/filetests, and compares the result and its remarks with a snapshot.
//!
//! A case starts with `## name`. `# options: ...` gives options, and the folder names the default pass.
//! The cases in `guards` run all passes, with `--standard`.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{ROOT, onnxprep, with_header};

fn files_in(folder: &str, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(Path::new(ROOT).join("tests/filetests").join(folder)).unwrap();
    let mut files: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|own| own == extension));
    files.sort();
    files
}

fn outcome(pass: &str, text: &str) -> String {
    let scratch = tempfile::tempdir().unwrap();
    fs::write(scratch.path().join("in.onnxtxt"), with_header(&format!("\n{text}"))).unwrap();
    let options =
        text.lines().filter_map(|line| line.strip_prefix("# options:")).flat_map(str::split_whitespace);
    let mut arguments: Vec<&str> =
        ["rewrite", "in.onnxtxt", "out.onnxtxt", "--explain"].into_iter().chain(options).collect();
    if pass == "guards" {
        arguments.push("--standard");
    } else if !arguments.contains(&"--passes") {
        arguments.extend(["--passes", pass]);
    }
    let ran = onnxprep(scratch.path(), arguments);
    if ran.status != 0 {
        assert!(text.contains("# no-run:") && ran.status == 1, "{text}\n{}", ran.stderr);
        return ran.stderr;
    }
    let result = fs::read_to_string(scratch.path().join("out.onnxtxt")).unwrap();
    let graphs = result.lines().filter(|line| !line.starts_with("<ir_version"));
    let remarks = ran.stdout.lines().filter(|line| line.starts_with("made ") || line.starts_with("refused "));
    graphs.chain(remarks).map(|line| format!("{line}\n")).collect()
}

fn check_folder(pass: &str) {
    let files = files_in(pass, "onnxtxt");
    assert!(!files.is_empty());
    for file in files {
        let content = format!("\n{}", fs::read_to_string(&file).unwrap());
        let cases = content.split("\n## ").skip(1).map(|case| case.split_once('\n').unwrap());
        let outcomes: String =
            cases.map(|(name, text)| format!("## {name}\n{}\n", outcome(pass, text))).collect();
        insta::with_settings!(
            { snapshot_path => file.parent().unwrap(), prepend_module_to_snapshot => false, omit_expression => true },
            { insta::assert_snapshot!(file.file_stem().unwrap().to_str().unwrap(), outcomes) }
        );
    }
}

macro_rules! folders {
    ($($pass:ident)*) => {$(
        #[test]
        fn $pass() {
            check_folder(&stringify!($pass).replace('_', "-"));
        }
    )*};
}

folders!(options guards shapes fold clean pad_sum fuse batch slice convert precision weights tile place copy_merge schedule inplace);

#[test]
fn every_rule_fires_in_some_case() {
    let snapshots = onnxprep::passes().iter().flat_map(|pass| files_in(pass.name, "snap"));
    let snapshots: String = snapshots.map(|file| fs::read_to_string(file).unwrap()).collect();
    let rules = onnxprep::passes()
        .iter()
        .flat_map(|pass| pass.rules().map(|(rule, _)| format!("{}/{rule}:", pass.name)));
    let idle: Vec<String> = rules.filter(|rule| !snapshots.contains(&format!("made    {rule}"))).collect();
    assert_eq!(idle, Vec::<String>::new());
}

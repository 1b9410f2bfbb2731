//! Other ways to write a `rewrite` command: without the word, and with onnxsim's and onnxslim's flags.

use std::ffi::OsString;
use std::path::Path;

/// Their switches, and ours that mean the same. An empty list stands for what onnxprep always does.
const SWITCHES: &[(&str, &[&str])] = &[
    ("--skip-shape-inference", &["--skip", "shapes"]),
    ("--no-shape-infer", &["--skip", "shapes"]),
    ("--skip-constant-folding", &["--skip", "fold"]),
    ("--save-as-external-data", &["--external-data", "always"]),
    ("--model-check", &["--check"]),
    ("--mutable-initializer", &[]),
    ("--include-subgraph", &[]),
];

/// Flags to which they give several values with spaces between.
const LISTS: &[&str] =
    &["--input-shape", "--input-shapes", "--overwrite-input-shape", "--inputs", "--outputs"];

/// The arguments as the parser takes them. Both start with the program's name.
pub fn standardised(mut arguments: Vec<OsString>, is_command: impl Fn(&str) -> bool) -> Vec<OsString> {
    // A bare word implies nothing, so that a mistyped command is answered with a suggestion.
    let implies_rewrite = arguments.get(1).is_some_and(|first| {
        let text = first.to_string_lossy();
        let is_own = is_command(&text) || matches!(&*text, "help" | "-h" | "--help" | "-V" | "--version");
        !is_own && (text.starts_with('-') || text.contains(['.', '/', '\\']) || Path::new(first).is_file())
    });
    if implies_rewrite {
        arguments.insert(1, "rewrite".into());
    }
    if arguments.get(1).is_some_and(|command| command == "rewrite") {
        translated(arguments)
    } else {
        arguments
    }
}

fn translated(arguments: Vec<OsString>) -> Vec<OsString> {
    let is_flag = |word: &OsString| word.as_encoded_bytes().starts_with(b"-");
    // Only after IN and OUT can a bare word be nothing but one more value.
    let paths_come_first = arguments.get(2..4).is_some_and(|paths| !paths.iter().any(is_flag));
    let (mut ours, mut open_list) = (Vec::<OsString>::new(), None);
    for word in arguments {
        if is_flag(&word) {
            open_list = LISTS.iter().find(|&&list| paths_come_first && word == list);
        } else if let Some(list) = open_list.filter(|&&list| ours.last().is_some_and(|last| last != list)) {
            ours.push(list.into());
        }
        match SWITCHES.iter().find(|(theirs, _)| word == *theirs) {
            Some((_, same)) => ours.extend(same.iter().map(OsString::from)),
            None => ours.push(word),
        }
    }
    ours
}

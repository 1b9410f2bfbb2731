//! Other ways to write a command: `rewrite` without the word, onnxsim's and onnxslim's flags, and lists that a
//! shell has cut at their spaces.

use std::ffi::OsString;
use std::path::Path;

use super::shape_args::OPERATORS;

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

const SHAPE_FLAGS: &[&str] = &["--input-shape", "--input-shapes", "--overwrite-input-shape"];
/// The other flags that take a list: in each command that has them, and in `rewrite` alone.
const DIM_FLAGS: &[&str] = &["--dim", "--max-dim"];
const REWRITE_LISTS: &[&str] = &[
    "--inputs",
    "--outputs",
    "--keep",
    "--passes",
    "--skip",
    "--input-value",
    "--avoid",
    "--rename",
    "--input-type",
    "--output-type",
    "--input-layout",
    "--output-layout",
    "--reverse-channels",
    "--normalize",
];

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
    match arguments.get(1).and_then(|command| command.to_str()) {
        Some("rewrite") => with_whole_lists(with_our_switches(arguments), 2, REWRITE_LISTS),
        Some("verify") => with_whole_lists(arguments, 2, &[]),
        Some("inspect" | "plan") => with_whole_lists(arguments, 1, &[]),
        _ => arguments,
    }
}

fn with_our_switches(arguments: Vec<OsString>) -> Vec<OsString> {
    let mut ours = Vec::new();
    for word in arguments {
        match SWITCHES.iter().find(|(theirs, _)| word == *theirs) {
            Some((_, same)) => ours.extend(same.iter().map(OsString::from)),
            None => ours.push(word),
        }
    }
    ours
}

/// Joins the words of one list (`--skip fold, clean`), and repeats the flag before each further value
/// (`--outputs a b`). The command takes `path_count` paths.
fn with_whole_lists(
    arguments: Vec<OsString>,
    path_count: usize,
    own_lists: &[&'static str],
) -> Vec<OsString> {
    // Only after the paths can a bare word be nothing but one more value.
    let paths_come_first = arguments.get(2..2 + path_count).is_some_and(|paths| !paths.iter().any(is_flag));
    let lists = [SHAPE_FLAGS, DIM_FLAGS, own_lists].concat();
    let (mut ours, mut open_list) = (Vec::<OsString>::new(), None);
    for word in arguments {
        if is_flag(&word) {
            let text = word.to_string_lossy();
            open_list = lists.iter().copied().find(|&list| text.split('=').next() == Some(list));
        } else if let Some(list) = open_list
            && let Some(last) = ours.last_mut()
            && last != list
        {
            if continues(&last.to_string_lossy(), &word.to_string_lossy(), list) {
                last.push(" ");
                last.push(word);
                continue;
            }
            if paths_come_first {
                ours.push(list.into());
            } else {
                open_list = None;
            }
        }
        ours.push(word);
    }
    ours
}

/// A shape may start with `-1`.
fn is_flag(word: &OsString) -> bool {
    matches!(word.as_encoded_bytes(), [b'-', second, ..] if !second.is_ascii_digit())
}

fn continues(value: &str, word: &str, list: &str) -> bool {
    let is_one_size = word.trim_end_matches([',', ']', ')']).parse::<i64>().is_ok();
    let is_one_sum = DIM_FLAGS.contains(&list) && (value.ends_with(OPERATORS) || word.starts_with(OPERATORS));
    is_one_sum || value.ends_with(',') || word.starts_with(',') || SHAPE_FLAGS.contains(&list) && is_one_size
}

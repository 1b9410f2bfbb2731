//! The command as users meet it: options, spellings, messages and exit statuses.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value as Json;
use tempfile::TempDir;

use crate::support::{ROOT, Ran, onnxprep, with_header};

const MODEL: &str = r#"g (float[N,4] "x:0", float[N,4] z) => (float[N,4] y) <float four = {4}> {
    two = Sqrt(four)
    same = Identity("x:0")
    [sum] h = Add(same, z)
    [scale] y = Mul(h, two)
}"#;

fn folder_with(model: &str) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in.onnxtxt"), with_header(model)).unwrap();
    folder
}

fn run(folder: &TempDir, line: &str) -> Ran {
    onnxprep(folder.path(), line.split_whitespace())
}

fn result(options: &str) -> String {
    let folder = folder_with(MODEL);
    let ran = run(&folder, &format!("in.onnxtxt out.onnxtxt {options}"));
    assert_eq!(ran.status, 0, "{}", ran.stderr);
    fs::read_to_string(folder.path().join("out.onnxtxt")).unwrap()
}

#[test]
fn the_peers_spellings_mean_the_same_as_ours() {
    let pairs = [
        ("--overwrite-input-shape x:0:2,4 z:2,4", "--dim N=2"),
        ("--input-shapes z:2,4 --no-shape-infer", "--input-shape x:0:2,4 --skip shapes"),
        ("--skip-constant-folding --skip-shape-inference", "--skip fold,shapes"),
        ("--outputs h y --include-subgraph", "--outputs h,y"),
    ];
    for (theirs, ours) in pairs {
        assert_eq!(result(theirs), result(ours));
        assert_ne!(result(theirs), result(""));
    }
    assert_eq!(run(&folder_with(MODEL), "--outputs h in.onnxtxt out.onnx").status, 0);
}

#[test]
fn shapes_and_lists_are_read_as_people_type_them() {
    let same: [(&str, &[&str]); 5] = [
        (
            "--dim N=2",
            &[
                "--input-shape z=2,4",
                "--input-shape z:2, 4",
                "--input-shape=z:[2, 4]",
                "--input-shape z:2 4",
                "--input-shape x:0:2x4,z:2x4",
                "--input-shape z:2,4 --input-shape z:2x4",
                "--dim N=2, N=2",
            ],
        ),
        ("", &["--input-shape z:-1,4"]),
        ("--skip fold,shapes", &["--skip fold, shapes", "--skip Fold shapes"]),
        ("--outputs h,y", &["--outputs h, y", "--outputs h , y"]),
        ("--keep h --keep same", &["--keep h,same", "--keep h, same"]),
    ];
    for (plain, spellings) in same {
        spellings.iter().for_each(|spelling| assert_eq!(result(spelling), result(plain), "{spelling}"));
    }
}

#[test]
fn the_only_input_needs_no_name_and_keeps_its_open_sizes() {
    let folder = folder_with("g (float[n,3,w] x, float[1] k) => (y) <float[1] k = {2}> { y = Mul(x, k) }");
    for (shape, expected) in
        [("1,3,8", "float[1,3,8]"), ("-1,3,8", "float[n,3,8]"), ("2, 3, -1", "float[2,3,w]")]
    {
        let ran = run(&folder, &format!("inspect in.onnxtxt --json --overwrite-input-shape {shape}"));
        assert_eq!(serde_json::from_str::<Json>(&ran.stdout).unwrap()["inputs"][0]["type"], expected);
    }
}

#[test]
fn a_wrong_option_is_answered_with_the_models_own_names() {
    let cases = [
        ("--dim M=1", r#"there is no dimension "M"; the inputs have "N""#),
        ("--dim N=1 --dim N=2", r#"the dimension "N" is given two sizes"#),
        ("--dim N=4 --max-dim N=2", "--dim N=4 is past its --max-dim"),
        ("--input-shape x:1,4", r#"there is no input "x"; the model's inputs are "x:0", "z""#),
        ("--input-shape z:4", "is float[N,4], and cannot take the shape [4]: it has 2 dimensions, not 1"),
        (
            "--rename x=y",
            r#"there is no input, output or dimension "x"; the inputs and outputs are "x:0", "z""#,
        ),
        ("--input-type x=uint8", r#"there is no input "x"; the model's inputs are "x:0", "z""#),
        ("--output-type z=uint8", r#"there is no output "z"; the model's outputs are "#),
        ("--input-layout z=nhwc", "the input is float[N,4], and a layout is for 4 axes"),
        ("--normalize z=1,2,3/1", "the input is float[N,4], and the options are for 3 channels"),
        ("--input-shape z:1,4 --dim N=2", r#"--dim gives "N" the size 2"#),
        ("--input-shape z:1,4 z:2,4", r#"the input "z" is given two shapes, [1, 4] and [2, 4]"#),
        (
            "--input-shape 1,4",
            r#"needs an input's name before it, as in NAME:1,3; the model's inputs are "x:0", "z""#,
        ),
        ("--keep sam", r#"there is no value "sam"; the model has "same""#),
        ("--memory-budget min --skip tile", r#"a memory budget needs the pass "tile""#),
    ];
    for (options, message) in cases {
        let folder = folder_with(MODEL);
        let ran = run(&folder, &format!("in.onnxtxt out.onnx {options}"));
        assert!(
            ran.status == 1 && ran.stderr.starts_with("error: in.onnxtxt: ") && ran.stderr.contains(message),
            "{}",
            ran.stderr
        );
        assert!(!folder.path().join("out.onnx").exists());
    }
}

#[test]
fn a_rule_to_skip_must_exist() {
    let cases = [
        ("--skip fuse/gem", r#"the pass "fuse" has no rule "gem"; its rules are attention, "#),
        ("--skip schedule/order", r#"the pass "schedule" can only be skipped whole"#),
        ("--passes fuse/gemm", "invalid value 'fuse/gemm'"),
    ];
    for (options, message) in cases {
        let ran = run(&folder_with(MODEL), &format!("in.onnxtxt out.onnx {options}"));
        assert!(ran.status != 0 && ran.stderr.contains(message), "{}", ran.stderr);
    }
}

#[test]
fn a_placeholder_can_be_fixed_or_bounded_by_its_name() {
    let folder = folder_with("g (float[None,4] x, float[None,4] z) => (float[?,4] y) { y = Add(x, z) }");
    assert_eq!(run(&folder, "in.onnxtxt out.onnxtxt --dim None=3").status, 0);
    let text = fs::read_to_string(folder.path().join("out.onnxtxt")).unwrap();
    assert!(text.contains("g (float[3,4] x, float[3,4] z) => (float[3,4] y)"), "{text}");
    let ran = run(&folder, "plan in.onnxtxt -o plan.json --max-dim None=8");
    assert_eq!(ran.status, 0, "{}", ran.stderr);
}

#[test]
fn a_shape_with_which_the_model_never_runs_is_refused() {
    let folder = folder_with(
        "g (float[N] x) => (float[2,?] y) <int64[2] halves = {2, -1}> { y = Reshape(x, halves) }",
    );
    let ran = run(&folder, "in.onnxtxt out.onnx --dim N=5");
    assert!(ran.status == 1 && ran.stderr.contains("the model can never run"), "{}", ran.stderr);
    assert_eq!(run(&folder, "in.onnxtxt out.onnx --dim N=6").status, 0);
}

#[test]
fn a_function_is_not_inlined_into_an_identity_that_the_opset_lacks() {
    let folder = folder_with(
        r#"<ir_version: 8, opset_import: ["": 13, "my": 1]>
        g (float[2] x) => (seq(float[2]) y, seq(float[2]) z) { y, z = my.Twice(x) }
        <domain: "my", opset_import: ["": 13]> Twice (a) => (b, b) { b = SequenceConstruct(a) }"#,
    );
    let ran = run(&folder, "in.onnxtxt out.onnx --inline-functions");
    assert!(ran.status == 1 && ran.stderr.contains("would need an Identity"), "{}", ran.stderr);
}

#[test]
fn a_size_that_contradicts_a_default_is_refused() {
    let folder =
        folder_with("g (float[N] x, float[N] w) => (float[N] y) <float[2] w = {1, 1}> { y = Add(x, w) }");
    let ran = run(&folder, "in.onnxtxt out.onnx --dim N=4");
    assert!(
        ran.status == 1 && ran.stderr.contains("it would be float[4], and its default is float[2]"),
        "{}",
        ran.stderr
    );
    assert_eq!(run(&folder, "in.onnxtxt out.onnx --dim N=2").status, 0);
}

#[test]
fn nothing_else_is_written_over_a_model_or_its_weights() {
    let ones = vec!["1"; 4096].join(",");
    let folder = folder_with(&format!(
        "g (float[4096] x) => (float[4096] y) <float[4096] w = {{{ones}}}> {{ y = Add(x, w) }}"
    ));
    assert_eq!(run(&folder, "in.onnxtxt m.onnx --external-data always").status, 0);
    assert_eq!(run(&folder, "plan m.onnx -o plan.json").status, 0);
    for name in ["given", "out.onnx.1.data"] {
        fs::write(folder.path().join(name), r#"{"*": 0}"#).unwrap();
    }
    let contents = || {
        ["m.onnx", "m.onnx.data", "plan.json", "given"]
            .map(|name| fs::read(folder.path().join(name)).unwrap())
    };
    let before = contents();
    let slips = [
        "m.onnx out.onnx --report m.onnx",
        "in.onnxtxt m.onnx --report ./m.onnx",
        "m.onnx m.onnx.data",
        "plan m.onnx -o m.onnx",
        "inspect m.onnx --html m.onnx.data",
        "run m.onnx --outputs m.onnx",
        "run m.onnx --inputs given --outputs ./given",
        "run m.onnx --plan plan.json --outputs plan.json",
        "m.onnx out.onnx --placement given --report given",
        "m.onnx given --placement given",
        "m.onnx out.onnx --placement out.onnx.1.data",
        "m.onnx out.onnx --report out.onnx",
        "m.onnx out.onnx --report out.onnx.data",
        "in.onnxtxt m.onnx --report m.onnx.data",
    ];
    for line in slips {
        let ran = run(&folder, line);
        assert!(ran.status == 1 && ran.stderr.contains("choose another name"), "{line}: {}", ran.stderr);
    }
    assert!(contents() == before);
}

#[test]
fn wrong_usage_exits_with_2() {
    for line in [
        "",
        "rewrit in.onnxtxt out.onnx",
        "in.onnxtxt",
        "in.onnxtxt o.onnx --passes fuze",
        "in.onnxtxt o.onnx --dim N",
    ] {
        assert_eq!(run(&folder_with(MODEL), line).status, 2, "{line}");
    }
}

#[test]
fn a_report_that_cannot_be_written_leaves_no_result() {
    let folder = folder_with(MODEL);
    assert_eq!(run(&folder, "in.onnxtxt out.onnx --report nowhere/report.json").status, 1);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn on_a_full_disk_the_exit_status_says_whether_files_changed() {
    let folder = folder_with(MODEL);
    let out = folder.path().join("out.onnx");
    fs::write(&out, "old").unwrap();
    assert_eq!(run(&folder, "in.onnxtxt out.onnx --report /dev/full").status, 1);
    assert_eq!(fs::read(&out).unwrap(), b"old");

    let full = fs::File::options().write(true).open("/dev/full").unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_onnxprep"));
    let ran = command.current_dir(&folder).args(["in.onnxtxt", "out.onnx"]).stdout(full).output().unwrap();
    assert!(ran.status.success() && ran.stderr.starts_with(b"warning: "));
    onnxprep::Model::load(&out).unwrap();
}

#[test]
fn the_summary_and_the_report_give_the_peak_before_and_after() {
    let folder = folder_with(MODEL);
    let ran = run(&folder, "in.onnxtxt out.onnx --dim N=64 --donate-inputs --report report.json");
    let peak = ran.stdout.lines().find(|line| line.starts_with("memory peak")).unwrap();
    assert_eq!(peak.split_whitespace().collect::<Vec<_>>()[2..], ["3.0", "KiB", "2.0", "KiB"]);
    let report: Json = serde_json::from_slice(&fs::read(folder.path().join("report.json")).unwrap()).unwrap();
    assert_eq!((&report["before"]["nodes"], &report["after"]["nodes"]), (&4.into(), &2.into()));
    assert_eq!(report["after"]["peak"]["bytes"], 2048);
    assert_eq!(report["remarks"][0]["pass"], "fold");
}

#[test]
fn inspect_names_the_peak_and_what_is_live_there() {
    let folder = folder_with(
        "g (float[N,4] x) => (float[N,1] y) <int64[1] last = {1}> {
            [wide] w = Concat<axis = 1>(x, x, x)
            y = ReduceSum(w, last)
        }",
    );
    let found: Json =
        serde_json::from_str(&run(&folder, "inspect in.onnxtxt --json --max-dim N=10").stdout).unwrap();
    let peak = &found["peak"];
    assert_eq!(
        (&peak["bytes"], &peak["node"], &peak["assumption"]),
        (&640.into(), &"wide".into(), &Json::Null)
    );
    assert_eq!((&peak["values"][0]["name"], &peak["values"][1]["bytes"]), (&"w".into(), &160.into()));
    assert!(run(&folder, "inspect in.onnxtxt").stdout.contains("The peak is for N=1;"));
}

#[test]
fn control_characters_in_names_do_not_reach_the_terminal() {
    let folder = folder_with(&MODEL.replace("x:0", "x\u{1b}[2J"));
    for line in ["inspect in.onnxtxt", "in.onnxtxt out.onnx --keep nothing"] {
        let ran = run(&folder, line);
        let shown = ran.stdout + &ran.stderr;
        assert!(shown.contains(r"x\u{1b}[2J") && !shown.contains('\u{1b}'), "{shown}");
    }
}

#[test]
fn a_closed_pipe_is_no_failure_and_a_pipe_gets_no_progress() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = Command::new(env!("CARGO_BIN_EXE_onnxprep"));
    let output = command.arg("passes").stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
}

#[test]
fn completions_come_from_the_command() {
    assert!(run(&folder_with(MODEL), "completions bash").stdout.contains("--memory-budget"));
}

#[test]
fn the_manual_lists_every_option_and_every_rule() {
    let read = |page: &str| fs::read_to_string(Path::new(ROOT).join("docs").join(page)).unwrap();
    let (commands, folder) = (read("commands.md"), folder_with(MODEL));
    for command in ["rewrite", "passes", "inspect", "plan", "run", "verify", "split"] {
        let help = run(&folder, &format!("{command} --help")).stdout;
        let words = help.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
        for flag in words.filter(|word| word.starts_with("--") && *word != "--help") {
            assert!(commands.contains(flag), "docs/commands.md lacks {flag}");
        }
    }

    let rows = onnxprep::passes().iter().flat_map(|pass| {
        pass.rules()
            .map(|(rule, summary)| format!("| `{}/{rule}` | {} |\n", pass.name, summary.replace('|', "\\|")))
    });
    let table = format!("| Rule | What it does |\n|---|---|\n{}", rows.collect::<String>());
    let page = read("passes.md");
    let (start, _) = page.split_once("| Rule |").unwrap();
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(Path::new(ROOT).join("docs/passes.md"), start.to_owned() + &table).unwrap();
    }
    assert!(
        read("passes.md").ends_with(&table),
        "docs/passes.md is out of date: run this test with UPDATE_DOCS=1"
    );
}

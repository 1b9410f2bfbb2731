//! Placing and splitting through the public API and the command.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use onnxprep::{Manifest, Model, RewriteOptions};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{ROOT, onnxprep, with_header};

const TWO_STAGES: &str = "g (float[N,2] x, float[2] gain) => (float[N,2] y) <float[2] gain = {1, 2}> {
  [first] h = Neg(x)  # device: 0
  [second] y = Mul(h, gain)  # device: 1
}";
const ONE_STAGE: &str = "g (float[2] x) => (float[2] y) { y = Abs(x) }";

fn model(text: &str) -> Model {
    Model::parse(&with_header(text)).unwrap()
}

fn contents(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())).collect()
}

fn names(folder: &Path) -> Vec<String> {
    contents(folder).into_keys().collect()
}

fn placing(placement: Vec<(String, u32)>) -> RewriteOptions {
    let mut options = RewriteOptions::default();
    options.passes = Some(vec!["place".into(), "copy-merge".into()]);
    options.placement = placement;
    options
}

#[test]
fn the_manifest_of_format_1_is_read_and_written() {
    let (fixture, scratch) =
        (Path::new(ROOT).join("tests/fixtures/stages-format-1"), tempfile::tempdir().unwrap());
    let manifest = Manifest::read(&fixture).unwrap();
    let second = &manifest.stages[1];
    assert_eq!((second.file.as_str(), second.device), ("stage1.onnx", 1));
    assert_eq!([&second.inputs[..], &second.optional_inputs, &second.outputs].concat(), ["h", "gain", "y"]);
    assert_eq!(model(TWO_STAGES).split(&scratch).unwrap(), manifest);
    assert_eq!(contents(scratch.path())["manifest.json"], contents(&fixture)["manifest.json"]);
}

#[test]
fn a_second_split_replaces_the_first_and_gives_the_same_bytes() {
    let (used, fresh) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    model(TWO_STAGES).split(&used).unwrap();
    assert_eq!(model(ONE_STAGE).split(&used).unwrap(), model(ONE_STAGE).split(&fresh).unwrap());
    assert_eq!(names(used.path()), ["manifest.json", "stage0.onnx"]);
    assert_eq!(contents(used.path()), contents(fresh.path()));
}

#[test]
fn files_of_others_are_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let theirs = ["notes.txt", "stage0.onnx", "stage1.onnx.data", "stage7.onnx"];
    theirs.iter().for_each(|name| fs::write(folder.path().join(name), "theirs").unwrap());
    for _ in 0..3 {
        let manifest = model(TWO_STAGES).split(&folder).unwrap();
        let found = contents(folder.path());
        assert!(theirs.iter().all(|name| found[*name] == b"theirs"));
        assert_eq!(found.len(), theirs.len() + 3);
        assert!(manifest.stages.iter().all(|stage| Model::load(folder.path().join(&stage.file)).is_ok()));
    }
}

#[test]
fn a_manifest_of_another_kind_is_refused() {
    let escaping =
        r#"{"format": 1, "stages": [{"file": "../stage0.onnx", "device": 0, "inputs": [], "outputs": []}]}"#;
    let cases = [
        (r#"{"name": "app"}"#, "no manifest of stages"),
        (r#"{"format": 2}"#, "format 2"),
        (escaping, "not in its folder"),
    ];
    for (text, expected) in cases {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("manifest.json"), text).unwrap();
        let message = model(ONE_STAGE).split(&folder).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
        assert_eq!(contents(folder.path()), BTreeMap::from([("manifest.json".into(), text.into())]));
    }
}

#[test]
fn what_a_killed_split_left_is_removed() {
    let folder = tempfile::tempdir().unwrap();
    model(ONE_STAGE).split(&folder).unwrap();
    fs::write(folder.path().join(".onnxprep-stages"), "stage0.onnx\nstage0.1.onnx\nstage5.onnx").unwrap();
    ["stage0.1.onnx", "stage5.onnx"].iter().for_each(|name| fs::write(folder.path().join(name), "").unwrap());
    model(TWO_STAGES).split(&folder).unwrap();
    assert_eq!(names(folder.path()), ["manifest.json", "stage0.onnx", "stage1.onnx"]);
}

#[test]
fn splits_into_one_folder_leave_the_stages_of_one() {
    let stages_of = |text| {
        let folder = tempfile::tempdir().unwrap();
        model(text).split(&folder).unwrap();
        contents(folder.path())
    };
    let (whole, folder) = ([ONE_STAGE, TWO_STAGES].map(stages_of), tempfile::tempdir().unwrap());
    for _ in 0..5 {
        std::thread::scope(|scope| {
            for text in [ONE_STAGE, TWO_STAGES] {
                let folder = folder.path();
                scope.spawn(move || model(text).split(folder).unwrap());
            }
        });
        assert!(whole.contains(&contents(folder.path())));
    }
}

#[test]
fn a_stage_is_not_split_over_itself() {
    let folder = tempfile::tempdir().unwrap();
    model(TWO_STAGES).split(&folder).unwrap();
    let before = contents(folder.path());
    let stage = onnxprep::Model::load(folder.path().join("stage1.onnx")).unwrap();
    assert!(stage.split(&folder).unwrap_err().to_string().contains("the model's own file"));
    assert_eq!(contents(folder.path()), before);
}

#[test]
fn a_divided_loop_is_named_and_nothing_is_written() {
    let text = "g (int64 n, float[2] x) => (float[2] y) {
      [repeat] y = Loop(n, , x) <body = body (int64 i, bool on, float[2] s) => (bool more, float[2] t) {
        more = Identity(on)
        [stray] t = Neg(s)  # device: 1
      }>
    }";
    let scratch = tempfile::tempdir().unwrap();
    let message = model(text).split(scratch.path().join("stages")).unwrap_err().to_string();
    assert!(message.starts_with("node \"repeat\" (Loop): the placement divides it"), "{message}");
    assert!(message.contains("node \"stray\" (Neg) inside it is on device 1"), "{message}");
    assert!(names(scratch.path()).is_empty());
}

#[test]
fn the_summary_has_each_device_and_the_idle_patterns() {
    let text = "g (float[4] x) => (float[4] y) <float[4] w = {1, 2, 3, 4}> {
      [left] a = Mul(x, w)
      [right] b = Neg(x)
      [join] y = Sum(a, b, w)
    }";
    let scratch = tempfile::tempdir().unwrap();
    fs::write(scratch.path().join("in.onnxtxt"), with_header(text)).unwrap();
    fs::write(scratch.path().join("p.json"), r#"{"joint": 3, "j*": 1, "*": 0, "left": 2}"#).unwrap();
    let arguments = "in.onnxtxt out.onnx --passes place,copy-merge --placement p.json --report r.json";
    let ran = onnxprep(scratch.path(), arguments.split(' '));
    for expected in [
        "device  nodes  weights  arena  copies in  merged  copied",
        "\"joint\" matches no node; a node's name looks like \"left\"",
        "\"left\" matches only nodes that an earlier pattern takes",
    ] {
        assert!(ran.stdout.contains(expected), "{}{}", ran.stdout, ran.stderr);
    }
    let report: serde_json::Value = serde_json::from_slice(&contents(scratch.path())["r.json"]).unwrap();
    let plan = Model::load(scratch.path().join("out.onnx")).unwrap().plan().unwrap();
    let expected = serde_json::json!({
        "device": 1, "nodes": 1, "weight_bytes": 16, "arena_bytes": plan.arenas()[1].bytes,
        "copies": 2, "merged_copies": 1, "copied_bytes": 32
    });
    assert_eq!(report["devices"][1], expected);
}

/// Each node adds two earlier values, every fourth inside an `If`, and some wait for an earlier node.
fn graph_of(nodes: &[(usize, usize, usize)]) -> String {
    let mut text = format!("g (bool c, float[2] v0) => (float[2] v{}) {{\n", nodes.len());
    for (index, &(a, b, wait)) in (1..).zip(nodes) {
        let (a, b) = (a % index, b % index);
        let call = match index % 4 {
            0 => format!(
                "If(c) <then_branch = t () => (float[2] t{index}) {{ [t{index}] t{index} = Add(v{a}, v{b}) }}, \
                 else_branch = e () => (float[2] e{index}) {{ [e{index}] e{index} = Neg(v{a}) }}>"
            ),
            _ => format!("Add(v{a}, v{b})"),
        };
        let after =
            if (1..index).contains(&wait) { format!("  # after: [\"n{wait}\"]") } else { String::new() };
        text += &format!("[n{index}] v{index} = {call}{after}\n");
    }
    text + "}"
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), cases: 128, ..ProptestConfig::default() })]

    /// Each rewrite ends with the placement checker.
    #[test]
    fn any_placement_can_follow_any_other(
        nodes in prop::collection::vec((0..99usize, 0..99usize, 0..30usize), 1..13),
        placements in prop::collection::vec(prop::collection::vec(0..3u32, 39), 3),
    ) {
        let mut placed = model(&graph_of(&nodes));
        for devices in placements {
            let names = (0..13).flat_map(|index| ["n", "t", "e"].map(|kind| format!("{kind}{index}")));
            placed = placed.rewrite(&placing(names.zip(devices).collect())).unwrap().0;
            let mut only_place = placing(Vec::new());
            only_place.skip.push("copy-merge".into());
            let text = placed.to_text();
            prop_assert_eq!(Model::parse(&text).unwrap().rewrite(&only_place).unwrap().0.to_text(), text);
        }
    }
}

//! Times lifting, each pass, planning and lowering on 10,000 and 100,000 nodes: `cargo bench`.

use std::fmt::Write;

use divan::Bencher;
use onnxprep::{MemoryBudget, Model, RewriteOptions};

const SIZES: [usize; 2] = [10_000, 100_000];

/// Work for every pass. `$` stands for the block's number, and `@` for that of the block before.
const BLOCK: &str = "
    shape$ = Shape(x@)
    rows$ = Gather(shape$, first)
    target$ = Concat<axis = 0>(rows$, rest)
    flat$ = Reshape(x@, target$)
    same$ = Identity(flat$)
    product$ = MatMul(same$, w)
    biased$ = Add(product$, bias)
    [near$] left$ = Sin(biased$)
    [far$] right$ = Cos(biased$)
    low$ = Pad(left$, after)
    high$ = Pad(right$, before)
    joined$ = Add(low$, high$)
    turned$ = Transpose(joined$)
    back$ = Transpose(turned$)
    active$ = Tanh(back$)
    x$ = Add(active$, x@)";

fn model(nodes: usize) -> Model {
    let blocks = nodes / BLOCK.trim().lines().count();
    let mut text = format!(
        r#"<ir_version: 10, opset_import: ["": 18]> blocks (float[64,2] x0) => (float[64,2] x{blocks})
        <float[2,1] w = {{0.5, -1}}, float[1] bias = {{0.25}}, int64[1] first = {{0}}, int64[1] rest = {{-1}},
         int64[4] after = {{0, 0, 0, 1}}, int64[4] before = {{0, 1, 0, 0}}> {{"#
    );
    for block in 1..=blocks {
        write!(text, "{}", BLOCK.replace('$', &block.to_string()).replace('@', &(block - 1).to_string()))
            .unwrap();
    }
    Model::parse(&(text + "\n}")).unwrap()
}

fn only(pass: &str) -> RewriteOptions {
    let mut options = RewriteOptions::default();
    options.passes = Some(vec![pass.to_owned()]);
    match pass {
        "place" => options.placement = vec![("near*".into(), 1), ("far*".into(), 2), ("*".into(), 0)],
        // A budget that holds: this times the measuring, which is the part that grows with the graph.
        "tile" => options.memory_budget = Some(MemoryBudget::Percent(100.0)),
        _ => {}
    }
    options
}

fn time_rewrite(bencher: Bencher, model: &Model, options: &RewriteOptions) {
    bencher.with_inputs(|| model.clone()).bench_values(|model| model.rewrite(options).unwrap());
}

#[divan::bench(args = SIZES, sample_count = 5)]
fn lift(bencher: Bencher, nodes: usize) {
    let bytes = model(nodes).to_bytes().unwrap();
    bencher.with_inputs(|| bytes.clone()).bench_values(|bytes| Model::from_bytes(bytes).unwrap());
}

/// Each figure includes the summary that every rewrite makes.
#[divan::bench(consts = SIZES, args = onnxprep::passes().iter().map(|pass| pass.name), sample_count = 5)]
fn pass<const NODES: usize>(bencher: Bencher, name: &str) {
    let model =
        if name == "copy-merge" { model(NODES).rewrite(&only("place")).unwrap().0 } else { model(NODES) };
    time_rewrite(bencher, &model, &only(name));
}

#[divan::bench(args = SIZES, sample_count = 5)]
fn all_passes(bencher: Bencher, nodes: usize) {
    time_rewrite(bencher, &model(nodes), &RewriteOptions::default());
}

#[divan::bench(args = SIZES, sample_count = 5)]
fn plan(bencher: Bencher, nodes: usize) {
    let (model, _) = model(nodes).rewrite(&only("inplace")).unwrap();
    bencher.bench(|| model.plan().unwrap());
}

#[divan::bench(args = SIZES, sample_count = 5)]
fn lower(bencher: Bencher, nodes: usize) {
    let model = model(nodes);
    bencher.bench(|| model.to_bytes().unwrap());
}

fn main() {
    divan::main();
}

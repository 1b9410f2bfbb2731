//! Times lifting, each pass, planning and lowering on 10,000 and 100,000 nodes: `cargo bench`.

use divan::Bencher;
use onnxprep::{MemoryBudget, Model, RewriteOptions};

/// Reports the most memory that each benchmark holds.
#[global_allocator]
static ALLOCATOR: divan::AllocProfiler = divan::AllocProfiler::system();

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
    append_blocks(&mut text, BLOCK, blocks);
    Model::parse(&(text + "\n}")).unwrap()
}

/// A residual block with a wide middle, as its input's shape, its weights and its nodes.
const WIDE_BLOCKS: [(&str, [&str; 3]); 2] = [
    (
        "mlp",
        [
            "1,256,4",
            "float[4,32] up, float[32,4] down",
            "a$ = MatMul(x@, up) b$ = Relu(a$) c$ = MatMul(b$, down)",
        ],
    ),
    (
        "conv",
        [
            "1,4,64,64",
            "float[32,4,3,3] up, float[4,32,3,3] down",
            "a$ = Conv<pads = [1,1,1,1]>(x@, up) b$ = Relu(a$) c$ = Conv<pads = [1,1,1,1]>(b$, down)",
        ],
    ),
];

fn wide_model([shape, weights, block]: [&str; 3], nodes: usize) -> Model {
    let blocks = nodes / 4;
    let header = r#"<ir_version: 10, opset_import: ["": 18]>"#;
    let mut text = format!("{header} blocks (float[{shape}] x0, {weights}) => (float[{shape}] x{blocks}) {{");
    append_blocks(&mut text, &format!("\n{block} x$ = Add(c$, x@)"), blocks);
    Model::parse(&(text + "\n}")).unwrap()
}

fn append_blocks(text: &mut String, block: &str, count: usize) {
    for number in 1..=count {
        *text += &block.replace('$', &number.to_string()).replace('@', &(number - 1).to_string());
    }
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

/// Every block is over the budget, so all of the model is split.
#[divan::bench(consts = [2_000, 20_000], args = ["mlp min", "mlp 50%", "conv min", "conv 50%"], sample_count = 1)]
fn budget<const NODES: usize>(bencher: Bencher, case: &str) {
    let (kind, budget) = case.split_once(' ').unwrap();
    let (_, block) = WIDE_BLOCKS.into_iter().find(|block| block.0 == kind).unwrap();
    let mut options = RewriteOptions::default();
    options.memory_budget = Some(budget.parse().unwrap());
    time_rewrite(bencher, &wide_model(block, NODES), &options);
}

/// A layer for one item, with a norm, an activation and a weight that is large enough to narrow.
const LAYER: &str = "
    normal$ = LayerNormalization(x@, gain)
    rows$ = Reshape(normal$, rows)
    wide$ = MatMul(rows$, w$)
    active$ = Gelu(wide$)
    back$ = Reshape(active$, whole)
    x$ = Add(back$, x@)";

fn layered_model(nodes: usize) -> Model {
    let layers = nodes / 6;
    let mut text = format!(
        r#"<ir_version: 10, opset_import: ["": 20]> layers (float[1,64,64] x0, float[64] gain) => (float[1,64,64] x{layers})
        <int64[2] rows = {{64, 64}}, int64[3] whole = {{1, 64, 64}}> {{"#
    );
    append_blocks(
        &mut text,
        &format!("\nw$ = ConstantOfShape<value = float[1] {{0.0$1}}>(rows) {LAYER}"),
        layers,
    );
    Model::parse(&(text + "\n}")).unwrap()
}

/// The options that convert a model or edit its interface, each with all passes.
#[divan::bench(
    consts = [3_000, 30_000],
    args = ["none", "opset", "avoid", "precision", "weights", "batch", "slice"],
    sample_count = 3,
)]
fn option<const NODES: usize>(bencher: Bencher, name: &str) {
    let mut options = RewriteOptions::default();
    match name {
        "opset" => options.opset = Some(11),
        "avoid" => options.avoid = vec!["Gelu".into()],
        "precision" => options.precision = "float16".parse().ok(),
        "weights" => options.weights = "int4".parse().ok(),
        "batch" => options.interface.batch = "batch".parse().ok(),
        "slice" => options.interface.slices = vec!["[:,-1:]".into()],
        _ => {}
    }
    time_rewrite(bencher, &layered_model(NODES), &options);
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

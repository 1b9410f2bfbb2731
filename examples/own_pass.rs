//! A pass of one's own: `Pow(x, 2)` becomes `Mul(x, x)`, in every graph of the model.
//!
//! `cargo run --example own_pass` shows it on a small model; with `-- IN OUT` it rewrites a file.

use onnxprep::{EditError, Editor, Error, Model, Node, NodeId, Pass, Patch, RewriteOptions, SaveOptions};

struct SquareByMul;

impl Pass for SquareByMul {
    fn name(&self) -> &str {
        "square-by-mul"
    }

    fn run(&self, editor: &mut Editor<'_>) -> Result<(), Error> {
        let nodes = editor.model().graphs().into_iter().flat_map(|graph| graph.nodes());
        let powers: Vec<NodeId> = nodes.filter(|node| node.is("Pow")).map(Node::id).collect();
        for id in powers {
            let Some(patch) = editor.model().get_node(id).and_then(square) else { continue };
            match editor.apply(patch) {
                // A node that excludes this pass stays as it is.
                Ok(_) | Err(EditError::Forbidden(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }
}

fn square(pow: Node<'_>) -> Option<Patch> {
    let (base, exponent) = (pow.input(0)?, pow.input(1)?.constant()?);
    // An exponent with dimensions could broadcast the result.
    if !exponent.dims().is_empty() || *exponent.values::<f32>()? != [2.0] {
        return None;
    }
    let mut patch = Patch::replacing(pow);
    let mul = patch.add_node("Mul");
    patch.connect(base, mul, 0);
    patch.connect(base, mul, 1);
    patch.write(mul.output(0), pow.output(0)?);
    Some(patch)
}

const SAMPLE: &str = r#"<ir_version: 10, opset_import: ["": 18]>
energy (float[N,8] x) => (float[N,8] y) <float two = {2}> {
    h = Tanh(x)
    y = Pow(h, two)
}"#;

fn main() -> Result<(), Error> {
    let mut paths = std::env::args_os().skip(1);
    let mut model = paths.next().map_or_else(|| Model::parse(SAMPLE), Model::load)?;
    model.run_pass(&SquareByMul)?;
    let (model, _summary) = model.rewrite(&RewriteOptions::default())?;
    match paths.next() {
        Some(path) => model.save(path, &SaveOptions::default())?,
        None => print!("{}", model.to_text()),
    }
    Ok(())
}

#[test]
fn the_square_becomes_a_product() {
    let mut model = Model::parse(SAMPLE).unwrap();
    model.run_pass(&SquareByMul).unwrap();
    assert!(model.to_text().contains("y = Mul(h, h)"));
    assert!(model.main().find_value("two").is_none());
}

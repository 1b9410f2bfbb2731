//! Any annotations on a sound model are refused, or lead to a rewrite that can be read again.
#![no_main]

use onnxprep::{Error, Model, RewriteOptions};

/// Each `$` takes a line of the input.
const MODEL: &str = r#"<ir_version: 10, opset_import: ["": 18], metadata_props: [$]>
g (bool c, float[N] x) => (float[N] y, float[N] z) {
    [a] h = Neg(x)  # $
    [b] r = Relu(h)  # $
    [c] y = If(c) <  # $
        then_branch = yes () => (float[N] t) {
            [d] t = Exp(h)  # $
        },
        else_branch = no () => (float[N] e) {
            [e] e = Identity(r)  # $
        }>
    [f] z = Add <$> (r, h)  # $
}"#;

libfuzzer_sys::fuzz_target!(|lines: &str| {
    let fillings = lines.lines().chain(std::iter::repeat(""));
    let text: String = MODEL.split('$').zip(std::iter::once("").chain(fillings)).flat_map(|(part, filling)| [filling, part]).collect();
    match Model::parse(&text).and_then(|model| model.rewrite(&RewriteOptions::default())) {
        Ok((model, _)) => drop(model.to_bytes().map(|bytes| Model::from_bytes(bytes).expect("the result can be read"))),
        Err(error) => assert!(!matches!(error, Error::Internal { .. }), "{error}"),
    }
});

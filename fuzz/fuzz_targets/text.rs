//! Any text is refused, or parsed to a model whose own text parses.
#![no_main]

use onnxprep::Model;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(model) = Model::parse(text) {
        Model::parse(&model.to_text()).expect("what was printed can be parsed");
    }
});

//! Any text is refused as a plan, or is a plan that prints, reads back, and can be checked against a model.
#![no_main]

use std::sync::LazyLock;

use onnxprep::{Error, Model, Plan};

static MODEL: LazyLock<Model> = LazyLock::new(|| Model::parse(include_str!("../planned.onnxtxt")).unwrap());

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(plan) = Plan::from_json(text) {
        assert_eq!(Plan::from_json(&plan.to_json()).expect("what was written can be read"), plan);
        assert!(!matches!(plan.check(&MODEL), Err(Error::Internal { .. })));
    }
});

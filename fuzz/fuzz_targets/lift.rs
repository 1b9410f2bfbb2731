//! Any bytes are refused, or lifted to a model whose file lifts again to the same model.
#![no_main]

use onnxprep::Model;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(lowered) = Model::from_bytes(bytes).and_then(|model| model.to_bytes()) {
        let again = Model::from_bytes(lowered.clone()).expect("what was written can be read");
        assert!(again.to_bytes().expect("and written again") == lowered);
    }
});

//! Any model that parses is rewritten, read again and planned without a panic, and passes onnxprep's own
//! checks. Models come as text, where mutations keep more structure; the first byte picks the options.
#![no_main]

use onnxprep::{Error, MemoryBudget, Model, RewriteOptions};

fn run(choice: u8, text: &str) -> Result<(), Error> {
    let mut options = RewriteOptions::default();
    options.standard = choice & 1 != 0;
    options.donate_inputs = choice & 2 != 0;
    options.explain = choice & 4 != 0;
    options.devices = (choice & 24 == 24).then_some(2);
    options.memory_budget = (choice & 96 == 96).then_some(MemoryBudget::Percent(60.0));
    let (model, _) = Model::parse(text)?.rewrite(&options)?;
    Model::from_bytes(model.to_bytes()?).expect("the result can be read").plan().map(drop)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some((&choice, text)) = input.split_first()
        && let Err(error) = run(choice, &String::from_utf8_lossy(text))
    {
        assert!(!matches!(error, Error::Internal { .. }), "{error}");
    }
});

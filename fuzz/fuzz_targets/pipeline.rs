//! Any model that parses is rewritten, read again and planned without a panic, and passes onnxprep's own
//! checks. Models come as text, where mutations keep more structure; the first four bytes pick the options.
#![no_main]

use onnxprep::{Error, Model, RewriteOptions, Value};

/// One of the choices, for two or three bits. Those past the end choose nothing.
fn pick<T: std::str::FromStr>(choices: &[&str], bits: u8) -> Option<T> {
    choices.get(usize::from(bits).checked_sub(1)?)?.parse().ok()
}

fn options([general, convert, edit, memory]: [u8; 4], model: &Model) -> RewriteOptions {
    let mut options = RewriteOptions::default();
    options.standard = general & 1 != 0;
    options.donate_inputs = general & 2 != 0;
    options.explain = general & 4 != 0;
    options.devices = (general & 24 == 24).then_some(2);
    options.avoid.extend(pick(&["Slice,Split", "Where,Erf,Softmax", "Transpose,Gemm,Loop"], general >> 5));

    options.opset = pick(&["7", "10", "11", "13", "17", "21", "23"], convert & 7);
    options.precision = pick(&["float16", "bfloat16"], convert >> 3 & 3);
    options.weights = pick(&["float16", "int8", "int4"], convert >> 5);

    options.memory_budget = pick(&["60%", "min", "1KiB"], memory & 7);
    options.tiles = options.memory_budget.and(pick(&["loop", "even-loop", "unrolled"], memory >> 3 & 3));

    let name = |value: Option<Value>| value.map(|value| value.name().to_string()).unwrap_or_default();
    let (input, output) = (name(model.main().inputs().next()), name(model.main().outputs().next()));
    let interface = &mut options.interface;
    interface.batch = pick(&["batch", "3"], edit & 3);
    let index: Option<String> = pick(&["[-1:]", "[...,0]", "[...,::-2]"], edit >> 2 & 3);
    interface.slices.extend(index.map(|index| output.clone() + &index));
    match edit >> 4 {
        1 => interface.input_types.push((input, "uint8".parse().unwrap())),
        2 => interface.input_layouts.push((input, "nhwc".parse().unwrap())),
        3 => interface.output_layouts.push((output, "nhwc".parse().unwrap())),
        4 => interface.reverse_channels.push(input),
        5 => interface.normalize.push((input, "1,2,3/4".parse().unwrap())),
        6 => interface.renames = vec![(input.clone(), output.clone()), (output, input)],
        7 => drop(options.shapes.add_input_shapes(&format!("{input}:1,3,height,width"))),
        _ => {}
    }
    options
}

fn run(choices: [u8; 4], text: &str) -> Result<(), Error> {
    let model = Model::parse(text)?;
    let options = options(choices, &model);
    let (model, _) = model.rewrite(&options)?;
    Model::from_bytes(model.to_bytes()?).expect("the result can be read").plan().map(drop)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let Some((&choices, text)) = input.split_first_chunk()
        && let Err(error) = run(choices, &String::from_utf8_lossy(text))
    {
        assert!(!matches!(error, Error::Internal { .. }), "{error}");
    }
});

//! Recognises the files that get mistaken for a model, for weights or for JSON.

const SIGNATURES: &[(usize, &[u8], &str)] = &[
    (
        0,
        b"version https://git-lfs",
        "a Git LFS pointer, which only stands for the real file. Fetch that with `git lfs pull`",
    ),
    (
        0,
        b"PK\x03\x04",
        "a zip archive, such as a PyTorch checkpoint. Unpack it, or export with `torch.onnx.export`",
    ),
    (
        0,
        b"\x1f\x8b\x08",
        "compressed with gzip. Unpack it with `gunzip`, or with `tar xf` if it is an archive",
    ),
    (0, b"\x28\xb5\x2f\xfd", "compressed with Zstandard. Unpack it with `unzstd`"),
    (0, b"\xfd7zXZ\0", "compressed with xz. Unpack it with `unxz`"),
    (257, b"ustar", "a tar archive. Unpack it with `tar xf`"),
    (4, b"TFL3", "a TFLite model. Convert it to ONNX, for example with `tf2onnx`"),
    (4, b"ORTM", "a model in ONNX Runtime's ORT format. Use the ONNX file that it was made from"),
    (0, b"GGUF", "a GGUF model. Export the original model to ONNX"),
    (0, b"\x89HDF\r\n", "an HDF5 file, such as a Keras model. Export the model to ONNX"),
    (0, b"\x93NUMPY", "a NumPy array. Check the order of the arguments"),
];

/// What a file that starts with these bytes is, and what to do. It completes the words "this is".
///
/// Arbitrary data can look like any format, so ask only about a file that has proved unusable.
pub(crate) fn foreign_kind(content: &[u8]) -> Option<&'static str> {
    let has = |at: usize, magic: &[u8]| content.get(at..).is_some_and(|rest| rest.starts_with(magic));
    if let Some(&(.., kind)) = SIGNATURES.iter().find(|(at, magic, _)| has(*at, magic)) {
        return Some(kind);
    }
    if has(4, b"\0\0\0\0{") {
        return Some("a safetensors file, which holds weights and no graph. Export the model to ONNX");
    }
    if matches!(content, [0x80, 2..=5, ..]) {
        return Some(
            "a Python pickle, such as a PyTorch checkpoint. Export the model with `torch.onnx.export`",
        );
    }
    let start = content[..content.len().min(512)].to_ascii_lowercase();
    let text = start.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&start).trim_ascii_start();
    let tags = ["<!doctype", "<html", "<head", "<body", "<?xml", "<!--"];
    tags.iter()
        .any(|tag| text.starts_with(tag.as_bytes()))
        .then_some("a web page (HTML or XML). Download the file again, from its direct link")
}

//! Loading and saving: external data, what a save replaces and spares, and files of other kinds.

use std::fs;
use std::path::{Path, PathBuf};

use onnxprep::{ExternalData, Model, RewriteOptions, SaveOptions, WeightType};
use tempfile::TempDir;

use crate::support::with_header;

/// Enough for a file to be mapped.
const COUNT: usize = 20_000;

fn filled_with(value: u8) -> Model {
    let elements = vec![value.to_string(); COUNT].join(",");
    Model::parse(&with_header(&format!("g () => (w) <float[{COUNT}] w = {{{elements}}}> {{}}"))).unwrap()
}

fn filling(path: &Path) -> f32 {
    let model = Model::load(path).unwrap();
    let weight =
        model.main().outputs().next().unwrap().constant().unwrap().values::<f32>().unwrap().into_owned();
    assert_eq!(weight, [weight[0]; COUNT]);
    weight[0]
}

fn save(model: &Model, path: &Path, external_data: ExternalData) {
    let mut options = SaveOptions::default();
    options.external_data = external_data;
    model.save(path, &options).unwrap();
}

fn listing(folder: &TempDir) -> String {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    Vec::from_iter(names.collect::<std::collections::BTreeSet<_>>()).join(" ")
}

/// A folder with m.onnx and m.onnx.data, whose weight is all ones.
fn saved() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("m.onnx");
    save(&filled_with(1), &path, ExternalData::Always);
    (folder, path)
}

/// Loads a model whose weights are `float[COUNT]` with these external entries.
fn pointing_to(folder: &TempDir, entries: &[String]) -> Result<Model, String> {
    let weights =
        entries.iter().enumerate().map(|(index, entry)| format!("float[{COUNT}] w{index} = [{entry}]"));
    let path = folder.path().join("t.onnxtxt");
    fs::write(&path, with_header(&format!("g () => (w0) <{}> {{}}", Vec::from_iter(weights).join(","))))
        .unwrap();
    Model::load(path).map_err(|error| error.to_string())
}

#[test]
fn weights_move_between_the_model_and_its_data_file() {
    let (folder, path) = saved();
    save(&Model::load(&path).unwrap(), &path, ExternalData::Keep);
    assert_eq!(listing(&folder), "m.onnx m.onnx.data");
    save(&Model::load(&path).unwrap(), &path, ExternalData::Never);
    save(&Model::load(&path).unwrap(), &path, ExternalData::Keep);
    assert_eq!(listing(&folder), "m.onnx");
    assert_eq!(fs::read(&path).unwrap(), filled_with(1).to_bytes().unwrap());
}

#[test]
fn new_weights_never_overwrite_those_of_the_old_model() {
    let (folder, path) = saved();
    save(&filled_with(2), &path, ExternalData::Always);
    assert_eq!((listing(&folder).as_str(), filling(&path)), ("m.onnx m.onnx.1.data", 2.0));
    save(&filled_with(3), &path, ExternalData::Always);
    assert_eq!((listing(&folder).as_str(), filling(&path)), ("m.onnx m.onnx.data", 3.0));
}

#[test]
fn writers_of_one_path_leave_one_whole_model() {
    let (folder, path) = saved();
    for _ in 0..10 {
        let models = [2, 3, 4].map(filled_with);
        std::thread::scope(|scope| {
            for model in &models {
                scope.spawn(|| save(model, &path, ExternalData::Always));
            }
        });
        assert!([2.0, 3.0, 4.0].contains(&filling(&path)));
        assert_eq!(listing(&folder).split(' ').count(), 2, "{}", listing(&folder));
    }
}

#[test]
fn data_that_another_model_uses_is_spared() {
    let (folder, path) = saved();
    let backup = folder.path().join("backup.onnx");
    fs::copy(&path, &backup).unwrap();
    for value in [2, 3] {
        save(&filled_with(value), &path, ExternalData::Always);
    }
    assert_eq!(listing(&folder), "backup.onnx m.onnx m.onnx.2.data m.onnx.data");
    assert_eq!((filling(&backup), filling(&path)), (1.0, 3.0));
}

#[test]
fn data_that_the_source_uses_is_spared() {
    let (folder, path) = saved();
    let source = folder.path().join("source.pb");
    fs::copy(&path, &source).unwrap();
    save(&Model::load(&source).unwrap(), &path, ExternalData::Never);
    assert_eq!(filling(&source), 1.0);
}

#[test]
fn data_that_a_source_in_text_uses_is_spared() {
    let (folder, path) = saved();
    let model = pointing_to(&folder, &[r#""location": "m.onnx.data""#.to_owned()]).unwrap();
    save(&model, &path, ExternalData::Never);
    assert_eq!(filling(&folder.path().join("t.onnxtxt")), 1.0);
}

#[test]
fn a_data_file_that_nothing_uses_is_replaced() {
    let (folder, path) = saved();
    fs::remove_file(&path).unwrap();
    save(&filled_with(2), &path, ExternalData::Always);
    assert_eq!((listing(&folder).as_str(), filling(&path)), ("m.onnx m.onnx.data", 2.0));
}

#[test]
fn more_data_files_are_read_than_stay_open() {
    let folder = TempDir::new().unwrap();
    let content = |index: u8| [index; 4 * COUNT];
    (0..120).for_each(|index| fs::write(folder.path().join(index.to_string()), content(index)).unwrap());
    let entries = Vec::from_iter((0..120).map(|index| format!(r#""location": "{index}""#)));
    save(&pointing_to(&folder, &entries).unwrap(), &folder.path().join("m.onnx"), ExternalData::Keep);
    let data = fs::read(folder.path().join("m.onnx.data")).unwrap();
    let pieces = data.chunks((4 * COUNT).next_multiple_of(4096));
    assert!(pieces.map(|piece| &piece[..4 * COUNT]).eq((0..120).map(content)));
}

#[test]
fn external_ranges_are_checked() {
    let (folder, _) = saved();
    fs::write(folder.path().join("pointer"), "version https://git-lfs.github.com/spec/v1\n").unwrap();
    for (entry, words) in [
        (r#""location": "m.onnx.data", "offset": "1""#, "truncated: it has 80000 bytes"),
        (r#""location": "m.onnx.data", "offset": "18446744073709551615""#, "truncated"),
        (r#""location": "m.onnx.data", "offset": "-1""#, "not a number of bytes"),
        (r#""location": "m.onnx.data", "length": "4""#, "need 80000 bytes"),
        (r#""location": "a/../../m.onnx.data""#, "stays inside"),
        (r#""location": "/m.onnx.data""#, "relative path"),
        (r#""location": ".""#, "not a regular file"),
        (r#""location": "gone""#, "cannot read its data file \"gone\""),
        (r#""location": "pointer""#, "Git LFS"),
        (r#""offset": "0""#, "names no file"),
    ] {
        let message = pointing_to(&folder, &[entry.to_owned()]).unwrap_err();
        assert!(message.contains(words) && message.contains("tensor \"w0\""), "{message}");
    }
}

#[test]
fn a_model_past_2_gib_cannot_be_one_file() {
    let folder = TempDir::new().unwrap();
    fs::File::create(folder.path().join("holes")).unwrap().set_len(1 << 31).unwrap();
    let source = folder.path().join("t.onnxtxt");
    fs::write(&source, with_header(r#"g () => (w) <uint8[2147483648] w = ["location": "holes"]> {}"#))
        .unwrap();
    let (model, mut options) = (Model::load(&source).unwrap(), SaveOptions::default());
    options.external_data = ExternalData::Never;
    let message = model.save(folder.path().join("m.onnx"), &options).unwrap_err().to_string();
    assert!(message.contains("m.onnx") && message.contains("2 GiB"), "{message}");
    assert!(model.to_bytes().is_err());
    assert_eq!(listing(&folder), "holes t.onnxtxt");
}

#[test]
fn files_of_other_kinds_are_named() {
    for (content, words) in [
        (&b""[..], "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"\xef\xbb\xbf\n<!DOCTYPE html><html>", "web page"),
        (b"PK\x03\x04\0\0", "PyTorch"),
        (b"\x80\x02\x8a\x0a", "pickle"),
        (b"\x08\x01\0\0\0\0\0\0{\"w\":", "safetensors"),
        (b"\x1f\x8b\x08\0", "gzip"),
        (b"\x1c\0\0\0TFL3", "TFLite"),
        (b"\x14\0\0\0ORTM", "ORT format"),
        (b"<ir_version: 10>", ".onnxtxt"),
    ] {
        let message = Model::from_bytes(content).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};

    use super::*;

    #[test]
    fn permissions_are_kept() {
        let (folder, path) = saved();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
        save(&filled_with(2), &path, ExternalData::Always);
        let mode = |name| fs::metadata(folder.path().join(name)).unwrap().permissions().mode() & 0o777;
        assert_eq!([mode("m.onnx"), mode("m.onnx.1.data")], [0o640; 2]);
    }

    #[test]
    fn links_are_replaced_and_what_they_lead_to_stays() {
        let ((_store, stored), folder) = (saved(), TempDir::new().unwrap());
        let path = folder.path().join("m.onnx");
        symlink(&stored, &path).unwrap();
        symlink(stored.with_added_extension("data"), path.with_added_extension("data")).unwrap();
        save(&filled_with(2), &path, ExternalData::Always);
        assert_eq!((filling(&stored), filling(&path)), (1.0, 2.0));
        assert_eq!(listing(&folder), "m.onnx m.onnx.1.data");
    }

    #[test]
    fn a_pipe_gets_the_whole_model() {
        let (folder, path) = saved();
        let pipe = folder.path().join("pipe");
        assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        std::thread::scope(|scope| {
            scope.spawn(|| save(&Model::load(&path).unwrap(), &pipe, ExternalData::Keep));
            assert_eq!(filling(&pipe), 1.0);
        });
        assert!(fs::metadata(&pipe).unwrap().file_type().is_fifo());
    }
}

#[test]
fn weights_that_are_cut_short_before_or_after_they_are_narrowed_are_an_error() {
    let elements = vec!["1"; 64 * 2100].join(",");
    let text = format!("g (float[1,64] x) => (y) <float[64,2100] w = {{{elements}}}> {{ y = MatMul(x, w) }}");
    let source = Model::parse(&with_header(&text)).unwrap();
    for weights in [WeightType::Float16, WeightType::Int8, WeightType::Int4] {
        let folder = TempDir::new().unwrap();
        let path = |name: &str| folder.path().join(name);
        save(&source, &path("in.onnx"), ExternalData::Always);
        let mut options = RewriteOptions::default();
        options.weights = Some(weights);
        let loaded = Model::load(path("in.onnx")).unwrap();
        let (narrowed, _) = loaded.clone().rewrite(&options).unwrap();
        fs::File::options().write(true).open(path("in.onnx.data")).unwrap().set_len(300_000).unwrap();

        for error in [loaded.rewrite(&options).map(drop), narrowed.to_bytes().map(drop)] {
            let error = error.unwrap_err().to_string();
            assert!(error.ends_with("the input shrank while it was being read"), "{error}");
        }
    }
}

#[test]
fn weights_that_are_cut_short_before_their_recipe_runs_are_an_error() {
    let folder = TempDir::new().unwrap();
    let path = |name: &str| folder.path().join(name);
    let elements = vec!["1"; COUNT].join(",");
    let text = format!("g () => (y) <float[{COUNT}] w = {{{elements}}}> {{ y = Neg(w) }}");
    save(&Model::parse(&with_header(&text)).unwrap(), &path("in.onnx"), ExternalData::Always);
    let (model, _) = Model::load(path("in.onnx")).unwrap().rewrite(&Default::default()).unwrap();
    fs::File::options().write(true).open(path("in.onnx.data")).unwrap().set_len(100).unwrap();

    let saved = |name| model.save(path(name), &SaveOptions::default()).unwrap_err();
    for error in [saved("out.onnx"), saved("out.onnxtxt"), model.to_bytes().unwrap_err()] {
        assert!(error.to_string().ends_with("the input shrank while it was being read"), "{error}");
    }
    assert_eq!(model.main().outputs().next().unwrap().constant().unwrap().values::<f32>(), None);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}

//! Writes a model's large weights to the disk while its passes run.
//!
//! A rewrite puts those weights first, and most change none of them. So the start of the result can be
//! guessed from the original. Saving keeps as much of the guess as proves right, and the bytes are the same either way.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, JoinHandle};

use super::lower::lower_leading_weights;
use super::text::is_text_path;
use super::wire::{Chunk, Writer};
use super::{ExternalData, SaveOptions};
use crate::files::{Meter, Replacement};
use crate::ir::Model;

/// Less is written sooner than a thread is of use.
const LEAST_BYTES: u64 = 1 << 20;

pub(crate) struct HeadStart {
    guess: Arc<Writer>,
    /// How many chunks of the guess are worth writing.
    wanted: Arc<AtomicUsize>,
    /// Gives the draft, and the number of chunks in it.
    writer: Option<JoinHandle<io::Result<(Replacement, usize)>>>,
}

impl HeadStart {
    /// `None` where it would not help. An error is left for saving to meet and report.
    pub fn begin(model: &Model, path: &Path, options: &SaveOptions) -> Option<Self> {
        let is_inline = match options.external_data {
            ExternalData::Keep => !model.header.had_external_data,
            choice => choice == ExternalData::Never,
        };
        if !is_inline || is_text_path(path) {
            return None;
        }
        let guess = Arc::new(Some(lower_leading_weights(model)).filter(|it| it.len() >= LEAST_BYTES)?);
        // A draft with a name would be left behind by a kill during the passes.
        let file = Replacement::unnamed(path)?;
        let wanted = Arc::new(AtomicUsize::new(usize::MAX));
        let shared = (guess.clone(), wanted.clone());
        let writer = thread::Builder::new().spawn(move || write_while_wanted(file, &shared.0, &shared.1));
        Some(HeadStart { guess, wanted, writer: Some(writer.ok()?) })
    }

    /// The draft with the first chunks of `result` in it, and their number.
    pub(super) fn finish(mut self, result: &Writer) -> Option<(Replacement, usize)> {
        let Some((Chunk::Bytes(guessed_head), Chunk::Bytes(head))) =
            self.guess.chunks().zip(result.chunks()).next()
        else {
            return None;
        };
        // The head holds the graph's length, so it is never guessed right. It only has to fit its place.
        if guessed_head.len() != head.len() {
            return None;
        }
        let pairs = self.guess.chunks().zip(result.chunks());
        let usable = 1 + pairs.skip(1).take_while(|(guessed, real)| guessed.is(real)).count();
        self.wanted.store(usable, Relaxed);
        let (mut file, written) = self.writer.take()?.join().ok()?.ok()?;
        let kept = written.min(usable);
        file.restart(head, result.chunks().take(kept).map(|chunk| chunk.len() as u64).sum()).ok()?;
        Some((file, kept))
    }
}

impl Drop for HeadStart {
    fn drop(&mut self) {
        self.wanted.store(0, Relaxed);
        drop(self.writer.take().map(JoinHandle::join));
    }
}

fn write_while_wanted(
    mut file: Replacement,
    guess: &Writer,
    wanted: &AtomicUsize,
) -> io::Result<(Replacement, usize)> {
    file.reserve(guess.len());
    let mut written = 0;
    for chunk in guess.chunks() {
        if written >= wanted.load(Relaxed) {
            break;
        }
        chunk.write_to(&mut file, &Meter::default())?;
        written += 1;
    }
    Ok((file, written))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::HeadStart;
    use crate::files::FolderLock;
    use crate::onnx::lower::{Weights, lower};
    use crate::{Model, RewriteOptions, SaveOptions};

    /// Three weights of 1 MiB, and a small one that goes.
    fn model(nodes: &str) -> Model {
        let weight = |name, value| format!("float[512,512] {name} = {{{}}}", vec![value; 1 << 18].join(","));
        let weights =
            [weight("a", "1"), "float dead = {0}".into(), weight("b", "2"), weight("c", "3")].join(",");
        let signature = "main (float[1,512] x) => (float[1,512] y)";
        Model::parse(&format!(
            "<ir_version: 10, opset_import: [\"\": 20]> {signature} <{weights}> {{ {nodes} }}"
        ))
        .unwrap()
    }

    #[test]
    fn the_guess_is_kept_up_to_the_first_weight_that_changed() {
        let cases = [
            ("p = MatMul(x, a) q = Relu(p) r = MatMul(q, b) s = Relu(r) y = MatMul(s, c)", 3),
            ("p = MatMul(x, a) q = Relu(p) y = MatMul(q, b)", 2),
            ("p = MatMul(x, a) q = Relu(p) y = MatMul(q, c)", 1),
            ("p = MatMul(x, b) q = Relu(p) y = MatMul(q, c)", 0),
            ("y = Relu(x)", 0),
        ];
        let (folder, options) = (tempfile::tempdir().unwrap(), SaveOptions::default());
        let path = folder.path().join("out.onnx");
        for (nodes, kept_weights) in cases {
            let original = model(nodes);
            let begin = || HeadStart::begin(&original, &path, &options).unwrap();
            let (counted, saved) = (begin(), begin());
            let (result, _) = original.clone().rewrite(&RewriteOptions::default()).unwrap();

            // A weight is two chunks: its fields, and its contents.
            let kept = counted.finish(&lower(&result, Weights::Inline).model).map_or(0, |(_, kept)| kept / 2);
            assert_eq!(kept, kept_weights, "{nodes}");
            result.save_under(&FolderLock::new(folder.path()), &path, &options, Some(saved)).unwrap();
            assert!(std::fs::read(&path).unwrap() == result.to_bytes().unwrap(), "{nodes}");
            assert_eq!(folder.path().read_dir().unwrap().count(), 1);
        }
    }
}

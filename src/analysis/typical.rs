//! Sizes that a model's open dimensions usually have, going by their names and places.

use rustc_hash::FxHashMap;

use crate::ir::{Model, Op, Symbol, Text, Value};

pub(crate) const COLOURS: u64 = 3;

/// A size for each role that a dimension can have.
#[derive(Clone, Copy)]
pub(crate) struct Typical {
    pub batch: u64,
    /// Tokens, samples, or the side of an image.
    pub length: u64,
    /// The tokens in a decoder's cache.
    pub past: u64,
}

impl Typical {
    /// One image of common size, or one first prompt.
    pub const FIRST_RUN: Typical = Typical { batch: 1, length: 512, past: 0 };

    /// `is_leading` is for the first of several axes, which is the batch unless its name says otherwise.
    pub fn size(self, name: Option<&Text>, is_leading: bool) -> u64 {
        let words = name.map(|name| name.to_string_lossy().to_lowercase()).unwrap_or_default();
        // Exporters name a sum of two dimensions `past + 1`.
        let term = |term: &str| term.trim().parse().unwrap_or_else(|_| self.by_role(term, is_leading));
        if words.contains('+') {
            words.split('+').map(term).fold(0, u64::saturating_add)
        } else {
            term(&words)
        }
    }

    fn by_role(self, words: &str, is_leading: bool) -> u64 {
        let has = |parts: &[&str]| parts.iter().any(|part| words.contains(part));
        match words {
            _ if has(&["batch"]) => self.batch,
            _ if has(&["channel"]) => COLOURS,
            _ if has(&["total"]) => self.past + self.length,
            _ if has(&["past"]) => self.past,
            _ if is_leading && !has(&["seq", "len", "time", "token"]) => self.batch,
            _ => self.length,
        }
    }

    /// The size of each open dimension of the inputs.
    pub fn of_inputs(self, model: &Model) -> FxHashMap<Symbol, i64> {
        let mut sizes = FxHashMap::default();
        for shape in model.main().inputs().filter_map(Value::shape) {
            for (axis, symbol) in
                shape.iter().enumerate().filter_map(|(axis, dim)| Some((axis, dim.symbol()?)))
            {
                let size = || self.size(symbol.name(), axis == 0 && shape.len() > 1);
                sizes.entry(symbol.clone()).or_insert_with(|| size().min(i32::MAX as u64) as i64);
            }
        }
        sizes
    }
}

/// Whether exporters give this name to a batch.
pub(crate) fn is_batch_name(name: &Text) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    name.contains("batch") || matches!(&*name, "n" | "b")
}

/// Whether a `Conv` reads the value, which then has its batch first and its channels second.
pub(crate) fn is_convolved(value: Value) -> bool {
    value.readers().any(|node| node.op() == Op::Conv && node.input(0) == Some(value))
}

//! The tokens of the text syntax, and the comments that hold annotations.

use std::str::FromStr;

use bytes::Bytes;

use crate::error::{Error, Location, Result};
use crate::onnx::annotations::{NODE_KEYS, PREFIX};
use crate::onnx::text::{is_float_word, leading_word};
use crate::onnx::wire::proto::StringStringEntryProto;

/// Bounds the parser's recursion. Lifting has the tighter limits.
const MOST_DEPTH: usize = 100;

pub(super) struct Parser<'a> {
    text: &'a [u8],
    /// Always at the start of a token, or at the end.
    pub at: usize,
    depth: usize,
    /// Where each annotation comment starts that no node has claimed yet.
    pub comments: Vec<usize>,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
        let mut parser = Parser { text, at: 0, depth: 0, comments: Vec::new() };
        parser.advance(0);
        parser
    }

    pub fn rest(&self) -> &'a [u8] {
        &self.text[self.at..]
    }

    /// Passes a token of this length, and the space and comments after it.
    fn advance(&mut self, length: usize) {
        self.at += length;
        let mut is_trailing = length > 0;
        loop {
            match self.rest() {
                [b'#', comment @ ..] => {
                    if is_trailing && annotation_key(comment).is_some() {
                        self.comments.push(self.at + 1);
                    }
                    self.at += line(self.rest()).len();
                }
                [space @ (b' ' | b'\t'..=b'\r'), ..] => {
                    is_trailing &= *space != b'\n';
                    self.at += 1;
                }
                _ => return,
            }
        }
    }

    pub fn fault_at(&self, at: usize, cause: impl Into<String>) -> Error {
        let lines = self.text[..at].split(|&byte| byte == b'\n');
        let column =
            1 + String::from_utf8_lossy(lines.clone().next_back().unwrap_or_default()).chars().count();
        Error::invalid(Location::item(format_args!("line {}, column {column}", lines.count())), cause)
    }

    pub fn expected(&self, what: &str) -> Error {
        let shown = line(&self.rest()[..self.rest().len().min(20)]).trim_ascii_end();
        let found = if shown.is_empty() {
            "the end".to_owned()
        } else {
            format!("`{}`", String::from_utf8_lossy(shown))
        };
        self.fault_at(self.at, format!("expected {what}, and found {found}"))
    }

    pub fn sees(&self, symbol: &str) -> bool {
        self.rest().starts_with(symbol.as_bytes())
    }

    pub fn eat(&mut self, symbol: &str) -> bool {
        self.sees(symbol) && {
            self.advance(symbol.len());
            true
        }
    }

    pub fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("`{symbol}`"))) }
    }

    /// Items between brackets, with commas between them.
    pub fn list<T>(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.expect(open)?;
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// As [`Parser::list`], where the brackets may be left out too.
    pub fn optional_list<T>(
        &mut self,
        open: &str,
        close: &str,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        if self.sees(open) { self.list(open, close, item) } else { Ok(Vec::new()) }
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MOST_DEPTH {
            return Err(self.fault_at(self.at, "graphs or types are nested too deeply"));
        }
        self.depth += 1;
        parse(self).inspect(|_| self.depth -= 1)
    }

    pub fn next_word(&self) -> &'a [u8] {
        leading_word(self.rest())
    }

    pub fn word(&mut self, what: &str) -> Result<&'a [u8]> {
        let word = self.next_word();
        if word.is_empty() {
            return Err(self.expected(what));
        }
        self.advance(word.len());
        Ok(word)
    }

    pub fn sees_name(&self) -> bool {
        self.sees("\"") || !self.next_word().is_empty()
    }

    /// An identifier, or any text in quotes.
    pub fn name(&mut self) -> Result<Bytes> {
        if self.sees("\"") { self.string() } else { self.word("a name").map(Bytes::copy_from_slice) }
    }

    pub fn string(&mut self) -> Result<Bytes> {
        if !self.sees("\"") {
            return Err(self.expected("a string in quotes"));
        }
        let (mut bytes, mut content) = (self.rest().iter().skip(1), Vec::new());
        loop {
            match bytes.next() {
                Some(b'"') => break,
                Some(b'\\') => content.extend(bytes.next()),
                Some(&byte) => content.push(byte),
                None => return Err(self.fault_at(self.at, "this string has no closing quote")),
            }
        }
        self.advance(self.rest().len() - bytes.len());
        Ok(content.into())
    }

    /// The number that comes next, which is empty if none does.
    pub fn next_number(&self) -> &'a [u8] {
        let rest = self.rest();
        let sign = usize::from(self.sees("-"));
        let word = leading_word(&rest[sign..]);
        if !word.is_empty() {
            return if is_float_word(word) { &rest[..sign + word.len()] } else { &[] };
        }
        let continues = |at: &usize| match rest[*at] {
            b'0'..=b'9' | b'.' | b'e' | b'E' => true,
            b'+' | b'-' => *at > 0 && rest[at - 1].eq_ignore_ascii_case(&b'e'),
            _ => false,
        };
        &rest[..sign + (sign..rest.len()).take_while(continues).count()]
    }

    pub fn number<T: FromStr>(&mut self, what: &str) -> Result<T> {
        let digits = self.next_number();
        let number = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
        let number = number.ok_or_else(|| self.expected(what))?;
        self.advance(digits.len());
        Ok(number)
    }

    /// The metadata that the unclaimed comments from number `first` on spell.
    pub fn annotations(&mut self, first: usize) -> Result<Vec<StringStringEntryProto>> {
        let mut entries = Vec::new();
        for start in self.comments.split_off(first) {
            let mut rest = line(&self.text[start..]);
            let end = start + rest.len();
            while !rest.trim_ascii().is_empty() {
                let (key, after_key) = annotation_key(rest).ok_or_else(|| {
                    self.fault_at(
                        end - rest.trim_ascii_start().len(),
                        format!("expected an annotation: one of {}", NODE_KEYS.join(", ")),
                    )
                })?;
                let (value, after_value) = after_key.split_at(value_length(after_key));
                let (key, value) =
                    (format!("{PREFIX}{key}").into(), Bytes::copy_from_slice(value.trim_ascii()));
                entries.push(StringStringEntryProto { key: Some(key), value: Some(value) });
                rest = after_value.get(1..).unwrap_or_default();
            }
        }
        Ok(entries)
    }
}

fn line(text: &[u8]) -> &[u8] {
    text.split(|&byte| byte == b'\n').next().unwrap_or_default()
}

/// The key that the text starts with, and what follows its colon.
fn annotation_key(text: &[u8]) -> Option<(&'static str, &[u8])> {
    let text = &text[text.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count()..];
    NODE_KEYS.iter().find_map(|&key| Some((key, text.strip_prefix(key.as_bytes())?.strip_prefix(b":")?)))
}

/// Up to the first comma outside brackets and quotes.
fn value_length(text: &[u8]) -> usize {
    let (mut in_list, mut in_string, mut is_escaped) = (false, false, false);
    let ends = |&byte: &u8| {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => in_string = !in_string,
            b'[' | b']' if !in_string => in_list = byte == b'[',
            b',' => return !in_list && !in_string,
            _ => {}
        }
        false
    };
    text.iter().position(ends).unwrap_or(text.len())
}

//! Reads a placement: a JSON object from node-name globs to device numbers.

use std::fmt;
use std::path::Path;

use indexmap::IndexMap;
use serde::de::{self, Deserializer, MapAccess, Visitor};

use crate::error::{Error, Location, Result};
use crate::files;
use crate::options::RewriteOptions;

const EXAMPLE: &str = r#"{"/encoder/*": 0, "*": 1}"#;

impl RewriteOptions {
    /// Sets [`placement`](Self::placement) from a JSON file such as `{"/encoder/*": 0, "*": 1}`, in the
    /// file's order. The file is UTF-8, or UTF-16 with a byte order mark.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, is no such object, or gives one pattern two devices.
    pub fn read_placement(&mut self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        self.placement =
            parse(&files::read_text(path)?).map_err(|cause| Error::invalid(Location::file(path), cause))?;
        Ok(())
    }
}

fn parse(text: &str) -> Result<Vec<(String, u32)>, String> {
    let mut json = serde_json::Deserializer::from_str(text);
    let entries = json.deserialize_map(Entries).and_then(|entries| json.end().map(|()| entries));
    match entries {
        Ok(entries) if entries.is_empty() => Err(format!("the placement is empty; write it like {EXAMPLE}")),
        Ok(entries) => Ok(entries.into_iter().collect()),
        Err(error) => Err(format!("{error}; a placement looks like {EXAMPLE}")),
    }
}

struct Entries;

impl<'de> Visitor<'de> for Entries {
    type Value = IndexMap<String, u32>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object from node-name patterns to device numbers")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries = IndexMap::new();
        while let Some((pattern, value)) = map.next_entry::<String, serde_json::Value>()? {
            let Some(device) = device_number(&value) else {
                let cause =
                    format!("the device of {pattern:?} must be a whole number from 0, and is {value}");
                return Err(de::Error::custom(cause));
            };
            let first = *entries.entry(pattern.clone()).or_insert(device);
            if first != device {
                return Err(de::Error::custom(format!(
                    "{pattern:?} is given device {first}, and then {device}"
                )));
            }
        }
        Ok(entries)
    }
}

/// Tools that keep all numbers as floats write `1.0`.
fn device_number(value: &serde_json::Value) -> Option<u32> {
    let number = value.as_f64()?;
    Some(number as u32).filter(|&device| f64::from(device) == number)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "{\r\n \"z/é*\": 2,\r\n \"a\": 1.0,\r\n \"z/é*\": 2,\r\n \"*\": 0\r\n}\r\n";

    #[test]
    fn entries_keep_the_order_of_the_file_in_each_encoding() {
        let marked = format!("\u{feff}{TEXT}");
        let little: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [TEXT.as_bytes(), marked.as_bytes(), &little, &big] {
            let (file, mut options) = (tempfile::NamedTempFile::new().unwrap(), RewriteOptions::default());
            std::fs::write(&file, bytes).unwrap();
            options.read_placement(&file).unwrap();
            assert_eq!(options.placement, [("z/é*".into(), 2), ("a".into(), 1), ("*".into(), 0)]);
        }
    }

    #[test]
    fn a_fault_is_named() {
        let cases = [
            ("{\"a\": 0,\n\"a\": 1}", "\"a\" is given device 0, and then 1 at line 2"),
            (r#"{"a": -1}"#, "the device of \"a\" must be a whole number from 0, and is -1"),
            (r#"{"a": 1.5}"#, "and is 1.5"),
            (r#"{"a": "cuda:0"}"#, "and is \"cuda:0\""),
            ("[0, 1]", "expected an object from node-name patterns"),
            (r#"{"a": 0,}"#, "trailing comma at line 1"),
            (r#"{"a": 0} {"b": 1}"#, "trailing characters"),
            ("{}", "is empty"),
        ];
        for (text, expected) in cases {
            let message = parse(text).unwrap_err();
            assert!(message.contains(expected), "{message}");
        }
    }
}

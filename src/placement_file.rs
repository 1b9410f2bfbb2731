//! Reads a placement: a JSON object from node-name globs to device numbers.

use std::fmt;
use std::path::Path;

use indexmap::IndexMap;
use serde::de::{self, Deserializer, MapAccess, Visitor};

use crate::error::{Error, Location, Result};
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
        let bytes = std::fs::read(path).map_err(|error| Error::io(path, "read", error))?;
        self.placement = parse(&bytes).map_err(|cause| Error::invalid(Location::file(path), cause))?;
        Ok(())
    }
}

fn parse(bytes: &[u8]) -> Result<Vec<(String, u32)>, String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed || text.contains('\0') {
        return Err("a placement is JSON text, and this is not UTF-8; save it as UTF-8".to_owned());
    }
    let mut json = serde_json::Deserializer::from_str(&text);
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
            assert_eq!(parse(bytes).unwrap(), [("z/é*".into(), 2), ("a".into(), 1), ("*".into(), 0)]);
        }
    }

    #[test]
    fn a_fault_is_named() {
        let cases: [(&[u8], &str); 9] = [
            (b"{\"a\": 0,\n\"a\": 1}", "\"a\" is given device 0, and then 1 at line 2"),
            (br#"{"a": -1}"#, "the device of \"a\" must be a whole number from 0, and is -1"),
            (br#"{"a": 1.5}"#, "and is 1.5"),
            (br#"{"a": "cuda:0"}"#, "and is \"cuda:0\""),
            (b"[0, 1]", "expected an object from node-name patterns"),
            (br#"{"a": 0,}"#, "trailing comma at line 1"),
            (br#"{"a": 0} {"b": 1}"#, "trailing characters"),
            (b"{}", "is empty"),
            (b"{\"\xe9\": 0}", "save it as UTF-8"),
        ];
        for (bytes, expected) in cases {
            let message = parse(bytes).unwrap_err();
            assert!(message.contains(expected), "{message}");
        }
    }
}

//! How annotations and assumptions are spelt in metadata, and in PopART's attributes.

use std::fmt::Display;
use std::str::FromStr;

use bytes::Bytes;
use serde::Deserialize;

use crate::ir::{
    Annotations, Assumptions, Attribute, Attributes, Dim, Node, OrderEdge, Relations, Text, Why,
};

/// Every key starts with this.
pub(super) const PREFIX: &str = "onnxprep.";

/// The keys of a node, without the prefix.
pub(super) const NODE_KEYS: &[&str] =
    &["device", "stage", "context", "priority", "after", "after_derived", "exclude"];

type Metadata = Vec<(Text, Text)>;

/// A node's constraints, by the names of the nodes that run first.
#[derive(Default)]
pub(super) struct Constraints {
    pub after: Vec<Text>,
    pub derived: Vec<Text>,
}

/// Takes a node's annotations out of its metadata and attributes. Where both speak, the metadata wins.
pub(super) fn take_from_node(
    metadata: &mut Metadata,
    attributes: &mut Attributes,
) -> Result<(Annotations, Constraints), String> {
    let (mut annotations, mut constraints) = (Annotations::default(), Constraints::default());
    if attributes.iter().any(|attribute| attribute.name.as_bytes().starts_with(b"__")) {
        take_popart(attributes, &mut annotations)?;
    }
    take_entries(metadata, |key, value| {
        match key {
            b"device" => annotations.device = Some(number(value, "a device number, 0 or more")?),
            b"stage" => annotations.stage = Some(number(value, "a whole number")?),
            b"context" => annotations.context = Some(number(value, "a whole number")?),
            b"priority" => annotations.priority = Some(priority(value)?),
            b"exclude" => {
                names(value)?.iter().for_each(|pass| annotations.exclude.push(pass.to_string_lossy().into()))
            }
            b"after" => constraints.after.extend(names(value)?),
            b"after_derived" => constraints.derived.extend(names(value)?),
            _ => return Ok(false),
        }
        Ok(true)
    })?;
    annotations.exclude =
        annotations.exclude.into_iter().collect::<indexmap::IndexSet<_>>().into_iter().collect();
    Ok((annotations, constraints))
}

/// Takes the assumptions out of a model's metadata.
pub(super) fn take_from_model(metadata: &mut Metadata) -> Result<Assumptions, String> {
    let mut assumptions = Assumptions::default();
    take_entries(metadata, |key, value| {
        match key {
            b"donate_inputs" => assumptions.donate_inputs = number(value, "true or false")?,
            b"max_dims" => {
                let bounds: std::collections::BTreeMap<JsonText, i64> =
                    serde_json::from_slice(value).map_err(|_| BOUNDS)?;
                let checked =
                    bounds.into_iter().map(|(name, bound)| Some((name.0, u64::try_from(bound).ok()?)));
                assumptions.max_dims = checked.collect::<Option<_>>().ok_or(BOUNDS)?;
            }
            b"dims" => assumptions.relations = relations(value).ok_or(RELATIONS)?,
            _ => return Ok(false),
        }
        Ok(true)
    })?;
    Ok(assumptions)
}

const BOUNDS: &str = r#"a JSON object from names to sizes, such as {"batch": 8}"#;

const RELATIONS: &str = r#"a JSON object from names to sums of others, such as {"total": "past+sequence"}"#;

fn relations(value: &[u8]) -> Option<Relations> {
    let equations: std::collections::BTreeMap<String, String> = serde_json::from_slice(value).ok()?;
    let mut relations = Relations::default();
    for (name, text) in equations {
        relations.equate(&name.as_str().into(), &Dim::parse(&text)?).ok()?;
    }
    Some(relations)
}

/// Removes the entries that `take` knows. Its error says what the value should have been.
fn take_entries(
    metadata: &mut Metadata,
    mut take: impl FnMut(&[u8], &[u8]) -> Result<bool, &'static str>,
) -> Result<(), String> {
    for (key, value) in std::mem::take(metadata) {
        let own = key.as_bytes().strip_prefix(PREFIX.as_bytes());
        let taken = own.map_or(Ok(false), |own| take(own, value.as_bytes()));
        if !taken.map_err(|wanted| format!("{key} is \"{value:.200}\", and must be {wanted}"))? {
            metadata.push((key, value));
        }
    }
    Ok(())
}

fn number<T: FromStr>(value: &[u8], wanted: &'static str) -> Result<T, &'static str> {
    str::from_utf8(value.trim_ascii()).ok().and_then(|text| text.parse().ok()).ok_or(wanted)
}

fn priority(value: &[u8]) -> Result<f64, &'static str> {
    number(value, "").ok().filter(|priority: &f64| priority.is_finite()).ok_or("a finite number")
}

fn names(value: &[u8]) -> Result<Vec<Text>, &'static str> {
    let names: Vec<JsonText> =
        serde_json::from_slice(value).map_err(|_| r#"a JSON list of names, such as ["a", "b"]"#)?;
    Ok(names.into_iter().map(|name| name.0).collect())
}

fn take_popart(attributes: &mut Attributes, annotations: &mut Annotations) -> Result<(), String> {
    let whole = |value: &Attribute| if let Attribute::Int(value) = value { Some(*value) } else { None };
    let device = |value: &Attribute| u32::try_from(whole(value)?).ok();
    annotations.device = take_attribute(attributes, "__ipu_number", "a device number, 0 or more", device)?;
    annotations.stage = take_attribute(attributes, "__pipeline_stage", "an int", whole)?;
    annotations.context = take_attribute(attributes, "__execution_context", "an int", whole)?;
    annotations.priority =
        take_attribute(attributes, "__schedule_priority", "a finite number", |value| match value {
            // By way of its digits, so that 0.1 stays 0.1.
            Attribute::Float(value) => priority(value.to_string().as_bytes()).ok(),
            other => whole(other).map(|value| value as f64),
        })?;
    let patterns =
        take_attribute(attributes, "__exclude_patterns", "a list of strings", |value| match value {
            Attribute::Strings(patterns) => Some(patterns.clone()),
            Attribute::String(pattern) => Some(vec![pattern.clone()]),
            _ => None,
        })?;
    annotations.exclude.extend(patterns.iter().flatten().map(|pattern| match &*pattern.to_string_lossy() {
        "PadSum" => "pad-sum".to_owned(),
        "InPlace" => "inplace".to_owned(),
        other => other.to_owned(),
    }));
    let forbids_inplace = match attributes.get("__inplace_op_priorities") {
        Some(Attribute::Floats(priorities)) => priorities.iter().any(|&priority| priority <= 0.0),
        Some(Attribute::Ints(priorities)) => priorities.iter().any(|&priority| priority <= 0),
        _ => false,
    };
    annotations.exclude.extend(forbids_inplace.then(|| "inplace".to_owned()));
    Ok(())
}

fn take_attribute<T>(
    attributes: &mut Attributes,
    name: &str,
    wanted: &str,
    read: impl Fn(&Attribute) -> Option<T>,
) -> Result<Option<T>, String> {
    let Some(attribute) = attributes.get(name).filter(|attribute| attribute.rare().is_none()) else {
        return Ok(None);
    };
    let value = read(attribute).ok_or_else(|| format!("the attribute {name} must be {wanted}"))?;
    attributes.remove(name);
    Ok(Some(value))
}

pub(super) fn is_annotated(node: Node) -> bool {
    !node.after().is_empty() || !node.annotations().is_empty()
}

/// Gives each of the node's annotations to `entry`, with a key that lacks the prefix.
pub(super) fn spell_node(node: Node, mut entry: impl FnMut(&str, &[u8])) {
    let annotations = node.annotations();
    let mut number = |key, value: Option<&dyn Display>| {
        value.iter().for_each(|value| entry(key, value.to_string().as_bytes()))
    };
    number("device", annotations.device.as_ref().map(|value| value as _));
    number("stage", annotations.stage.as_ref().map(|value| value as _));
    number("context", annotations.context.as_ref().map(|value| value as _));
    number("priority", annotations.priority.as_ref().map(|value| value as _));

    let mut list = |key, items: Vec<Vec<u8>>| {
        if !items.is_empty() {
            entry(key, &json_list(b"[", &items, b"]"));
        }
    };
    let first = |edge: &OrderEdge| node.model().node(edge.node);
    let mut edges = node.after().to_vec();
    edges.sort_by_key(|edge| first(edge).position());
    let name = |edge: &OrderEdge| json_string(first(edge).name().as_bytes());
    list("after", edges.iter().map(name).collect());
    list("after_derived", edges.iter().filter(|edge| edge.why == Why::Derived).map(name).collect());
    list("exclude", annotations.exclude.iter().map(|pass| json_string(pass.as_bytes())).collect());
}

/// As [`spell_node`], for a model's assumptions.
pub(super) fn spell_model(assumptions: &Assumptions, mut entry: impl FnMut(&str, &[u8])) {
    if assumptions.donate_inputs {
        entry("donate_inputs", b"true");
    }
    if !assumptions.max_dims.is_empty() {
        let bound =
            |(name, size): (&Text, &u64)| [json_string(name.as_bytes()), format!(": {size}").into()].concat();
        entry(
            "max_dims",
            &json_list(b"{", &assumptions.max_dims.iter().map(bound).collect::<Vec<_>>(), b"}"),
        );
    }
    if !assumptions.relations.is_empty() {
        let equation = |(name, value): (&Text, &Dim)| {
            [json_string(name.as_bytes()), json_string(value.to_string().as_bytes())].join(&b": "[..])
        };
        entry(
            "dims",
            &json_list(b"{", &assumptions.relations.iter().map(equation).collect::<Vec<_>>(), b"}"),
        );
    }
}

fn json_list(open: &[u8], items: &[Vec<u8>], close: &[u8]) -> Vec<u8> {
    [open, &items.join(&b", "[..]), close].concat()
}

/// Bytes that are not UTF-8 pass through, so that the string still matches the name that it spells.
fn json_string(text: &[u8]) -> Vec<u8> {
    let mut json = vec![b'"'];
    for &byte in text {
        match byte {
            b'"' | b'\\' => json.extend([b'\\', byte]),
            ..b' ' => json.extend(format!("\\u{byte:04x}").bytes()),
            _ => json.push(byte),
        }
    }
    json.push(b'"');
    json
}

/// A JSON string that need not be UTF-8.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct JsonText(Text);

impl<'de> Deserialize<'de> for JsonText {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl serde::de::Visitor<'_> for Visitor {
            type Value = JsonText;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("a string")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<JsonText, E> {
                Ok(JsonText(Text::from_shared(Bytes::copy_from_slice(bytes))))
            }
        }
        deserializer.deserialize_bytes(Visitor)
    }
}

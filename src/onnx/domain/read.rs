//! Reads a node of the domain as a standard operator and a promise.

use super::{DOMAIN, INPLACE, OVERWRITES, VIEW};
use crate::ir::{Alias, Attribute, Attributes, Op};
use crate::onnx::wire::proto::NodeProto;

/// The node's operator and alias. The attribute `overwrites` is taken out of `attributes`.
///
/// This checks the form of a promise. Whether it is safe is the alias checker's to say.
pub(in crate::onnx) fn read_operator(
    node: &NodeProto,
    attributes: &mut Attributes,
    opset: i64,
) -> Result<(Op, Option<Alias>), String> {
    let name = String::from_utf8_lossy(node.op_type());
    let (stem, count) = match name.rsplit_once('_').map(|(stem, count)| (stem, count.parse::<usize>())) {
        Some((stem, Ok(count))) => (stem, Some(count)),
        _ => (&*name, None),
    };
    if attributes
        .iter()
        .any(|attribute| attribute.value.rare().is_some() || !attribute.value.graphs().is_empty())
    {
        return Err(format!("an operator of the {DOMAIN} domain takes only plain attributes"));
    }
    if stem == Op::DeviceCopy.name() {
        return check_copy(node, attributes, count).map(|()| (Op::DeviceCopy, None));
    }
    let standard = |suffix| Op::resolve(stem.strip_suffix(suffix)?.as_bytes(), opset);
    let (op, alias) = match (standard(INPLACE), standard(VIEW)) {
        (Some(op), _) => (op, Alias::Overwrites(take_target(node, attributes)?)),
        (_, Some(Op::Split)) => (Op::Split, Alias::SplitView),
        (_, Some(Op::Concat)) => (Op::Concat, Alias::ConcatView),
        (_, Some(op)) => (op, Alias::View),
        _ => return Err(format!("the {DOMAIN} domain has no such operator in a graph of opset {opset}")),
    };
    match alias {
        Alias::SplitView => check_count(&node.output, count, "outputs")?,
        Alias::ConcatView => check_count(&node.input, count, "inputs")?,
        Alias::View | Alias::Overwrites(_) => {}
    }
    if [&node.input, &node.output].iter().any(|names| names.first().is_none_or(|name| name.is_empty())) {
        return Err("it needs a first input and a first output".to_owned());
    }
    Ok((op, Some(alias)))
}

fn take_target(node: &NodeProto, attributes: &mut Attributes) -> Result<u32, String> {
    let Some(Attribute::Int(slot)) = attributes.remove(OVERWRITES) else {
        return Err(format!(
            "it needs the int attribute {OVERWRITES}: the number of the input that it writes over"
        ));
    };
    let is_present = |slot: &u32| node.input.get(*slot as usize).is_some_and(|name| !name.is_empty());
    u32::try_from(slot)
        .ok()
        .filter(is_present)
        .ok_or_else(|| format!("{OVERWRITES} is {slot}, and it has no such input"))
}

fn check_count(names: &[bytes::Bytes], count: Option<usize>, side: &str) -> Result<(), String> {
    let present = names.iter().filter(|name| !name.is_empty()).count();
    if count == Some(present) && present == names.len() && present > 0 {
        return Ok(());
    }
    Err(format!("its name must end in _N for its N {side}, none of them omitted, and it has {present}"))
}

fn check_copy(node: &NodeProto, attributes: &Attributes, count: Option<usize>) -> Result<(), String> {
    check_count(&node.input, count, "inputs")?;
    check_count(&node.output, count, "outputs")?;
    let are_devices = |devices: &[i64]| {
        Some(devices.len()) == count && devices.iter().all(|&device| u32::try_from(device).is_ok())
    };
    match ["source_devices", "destination_devices"]
        .into_iter()
        .find(|name| !attributes.ints(name).is_some_and(are_devices))
    {
        Some(name) => Err(format!("its attribute {name} must list one device number for each input")),
        None => Ok(()),
    }
}

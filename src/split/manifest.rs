//! The manifest: the JSON file that lists a folder's stages.

use std::path::{Component, Path};

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use crate::edit::Part;
use crate::error::{Error, Location, Result};
use crate::files;
use crate::ir::{Model, Node, Value};

pub(super) const FILE: &str = "manifest.json";
const FORMAT: u32 = 1;

/// The stages that [`Model::split`] wrote.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    /// The version of the format: 1.
    pub format: u32,
    /// The inputs of the whole model that have no default.
    #[serde(default)]
    pub inputs: Vec<String>,
    /// The outputs of the whole model.
    #[serde(default)]
    pub outputs: Vec<String>,
    /// The stages, in the order in which they run.
    pub stages: Vec<Stage>,
}

/// One stage of a [`Manifest`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stage {
    /// The name of its ONNX file, in the manifest's folder.
    pub file: String,
    /// The name of the file with its weights, if they are too large for the ONNX file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<String>,
    /// The device that runs it.
    pub device: u32,
    /// The values that it needs: inputs of the model, and outputs of earlier stages.
    pub inputs: Vec<String>,
    /// The inputs of the model that it has a default for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub optional_inputs: Vec<String>,
    /// The values that it gives: outputs of the model, and inputs of later stages.
    pub outputs: Vec<String>,
}

impl Manifest {
    /// Reads `manifest.json` in a folder of stages.
    ///
    /// # Errors
    ///
    /// If the file cannot be read, is no manifest of stages, or has a newer format.
    pub fn read(folder: impl AsRef<Path>) -> Result<Manifest> {
        let path = folder.as_ref().join(FILE);
        let text = files::read_text(&path)?;
        Self::parse(&text).map_err(|cause| Error::invalid(Location::file(&path), cause))
    }

    fn parse(text: &str) -> Result<Manifest, String> {
        let foreign = |error| format!("this is no manifest of stages ({error}); use another folder");
        let json: serde_json::Value = serde_json::from_str(text).map_err(foreign)?;
        if let Some(format) = json["format"].as_u64().filter(|&format| format != u64::from(FORMAT)) {
            return Err(format!(
                "it has format {format}, and this onnxprep knows {FORMAT}; use another folder"
            ));
        }
        let manifest = Manifest::deserialize(json).map_err(foreign)?;
        let outside = manifest.files().find(|name| !is_plain_name(name)).cloned();
        outside.map_or(Ok(manifest), |name| {
            Err(format!("the stage file {name:?} is not in its folder; use another folder"))
        })
    }

    /// Without the names of the files.
    pub(super) fn of(model: &Model, parts: &[(u32, Part)]) -> Result<Manifest> {
        let optional: IndexSet<_> =
            model.main().inputs().filter(|input| input.is_initializer()).map(Value::id).collect();
        let stage = |(device, part): &(u32, Part)| {
            let outputs = part.outputs.iter().map(|(output, _)| *output);
            let read = part.nodes.iter().copied().flat_map(Node::reads).chain(outputs.clone());
            let defaults: IndexSet<_> = read.map(Value::id).filter(|id| optional.contains(id)).collect();
            Ok(Stage {
                file: String::new(),
                data: None,
                device: *device,
                inputs: names(part.inputs.iter().map(|(input, _)| *input))?,
                optional_inputs: names(defaults.into_iter().map(|id| model.value(id)))?,
                outputs: names(outputs)?,
            })
        };
        Ok(Manifest {
            format: FORMAT,
            inputs: names(model.main().inputs().filter(|input| !input.is_initializer()))?,
            outputs: names(model.main().outputs())?,
            stages: parts.iter().map(stage).collect::<Result<_>>()?,
        })
    }

    /// The manifest as its file has it.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("a manifest has only strings as keys") + "\n"
    }

    pub(super) fn files(&self) -> impl Iterator<Item = &String> {
        self.stages.iter().flat_map(|stage| [&stage.file].into_iter().chain(&stage.data))
    }
}

/// Whether the name is of a file directly in the folder.
pub(super) fn is_plain_name(name: &str) -> bool {
    matches!(Path::new(name).components().collect::<Vec<_>>()[..], [Component::Normal(only)] if only == name)
        && name != FILE
}

fn names<'m>(values: impl Iterator<Item = Value<'m>>) -> Result<Vec<String>> {
    let name = |value: Value| {
        String::from_utf8(value.name().as_bytes().to_vec()).map_err(|_| {
            Error::unmet(value.location(), "a manifest cannot hold a name that is not UTF-8; rename it")
        })
    };
    values.map(name).collect()
}

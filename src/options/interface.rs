//! The options that change what a model's caller gives and gets.

use std::str::FromStr;

use super::input_shape::{Size, is_dim_name};
use crate::error::{Error, Location};
use crate::ir::ElementType;

/// Changes to the inputs and outputs. Each takes the names that the model has before the rewrite.
///
/// ```
/// use onnxprep::{Batch, ElementType, Layout, Model, RewriteOptions};
///
/// let mut options = RewriteOptions::default();
/// options.interface.batch = Some(Batch::Fixed(8));
/// options.interface.input_types.push(("image".into(), ElementType::Uint8));
/// options.interface.input_layouts.push(("image".into(), Layout::Nhwc));
/// options.interface.normalize.push(("image".into(), "0/255".parse()?));
/// let (model, _) = Model::load("models/classifier.onnxtxt")?.rewrite(&options)?;
/// assert_eq!(model.inspect().inputs[0].ty, "uint8[8,32,32,3]");
/// # Ok::<(), onnxprep::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct InterfaceOptions {
    /// Makes a model for one item take several, along each input's first axis of size 1.
    pub batch: Option<Batch>,
    /// Old and new names of inputs, outputs and dimensions. All change at once.
    pub renames: Vec<(String, String)>,
    /// The types in which the caller gives inputs.
    pub input_types: Vec<(String, ElementType)>,
    /// The types in which the caller gets outputs.
    pub output_types: Vec<(String, ElementType)>,
    /// The layouts in which the caller gives images. The model has the other.
    pub input_layouts: Vec<(String, Layout)>,
    /// The layouts in which the caller gets images. The model has the other.
    pub output_layouts: Vec<(String, Layout)>,
    /// Inputs that the caller gives as BGR where the model takes RGB, or the reverse.
    pub reverse_channels: Vec<String>,
    /// Inputs that the model is to normalize itself.
    pub normalize: Vec<(String, Normalization)>,
    /// Outputs that are to be a part of themselves, in NumPy's syntax: `logits[:, -1:]`.
    pub slices: Vec<String>,
}

impl InterfaceOptions {
    /// Whether nodes are added at an input or an output.
    pub(crate) fn converts(&self) -> bool {
        let types = self.input_types.len() + self.output_types.len();
        let layouts = self.input_layouts.len() + self.output_layouts.len();
        types + layouts + self.reverse_channels.len() + self.normalize.len() > 0
    }
}

/// How many items a model takes. It parses from a name or a number. `-1` and `dynamic` stand for the name `batch`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Batch {
    /// Any number from 1 up, as a dimension of this name.
    Named(String),
    /// Exactly this many.
    Fixed(u32),
}

impl FromStr for Batch {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match (text.trim(), text.trim().parse()) {
            (_, Ok(count @ 1..)) => Ok(Batch::Fixed(count)),
            (word, _) if Size::parse(word) == Some(Size::Open) => Ok(Batch::Named("batch".to_owned())),
            (name, _) if is_dim_name(name) => Ok(Batch::Named(name.to_owned())),
            _ => Err(wrong(text, "batch", "a name such as batch, or a number of items")),
        }
    }
}

/// The order of an image's four axes. It parses from `nchw` or `nhwc`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// Batch, channels, height, width.
    Nchw,
    /// Batch, height, width, channels.
    Nhwc,
}

impl FromStr for Layout {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.trim().to_ascii_lowercase().as_str() {
            "nchw" => Ok(Layout::Nchw),
            "nhwc" => Ok(Layout::Nhwc),
            _ => Err(wrong(text, "layout", "nchw or nhwc")),
        }
    }
}

/// `(x - mean) / deviation`. It parses from `127.5/127.5` or `0.485,0.456,0.406/0.229,0.224,0.225`.
#[derive(Clone, Debug, PartialEq)]
pub struct Normalization {
    pub(crate) mean: Vec<f64>,
    pub(crate) deviation: Vec<f64>,
}

impl Normalization {
    /// Each list has one number, or one for each channel, in the model's order of channels.
    ///
    /// # Errors
    ///
    /// If a number is not finite, a deviation is 0, or the lists have different counts of channels.
    pub fn new(mean: Vec<f64>, deviation: Vec<f64>) -> Result<Self, Error> {
        let (means, deviations) = (mean.len(), deviation.len());
        let cause = if means == 0 || deviations == 0 || means > 1 && deviations > 1 && means != deviations {
            format!("there are {means} means and {deviations} deviations; give one, or one for each channel")
        } else if !mean.iter().chain(&deviation).all(|number| number.is_finite()) {
            "a mean or a deviation is not finite".to_owned()
        } else if deviation.contains(&0.0) {
            "a deviation is 0; write 1 to divide by nothing".to_owned()
        } else {
            return Ok(Normalization { mean, deviation });
        };
        Err(Error::invalid(Location::NOWHERE, cause))
    }

    /// How many channels it is for, unless it suits any number.
    pub(crate) fn channels(&self) -> Option<u64> {
        let count = self.mean.len().max(self.deviation.len());
        (count > 1).then_some(count as u64)
    }
}

impl FromStr for Normalization {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let numbers = |list: &str| -> Option<Vec<f64>> {
            let items = list.split([',', ' ', '[', ']', '(', ')']).filter(|item| !item.is_empty());
            items.map(|item| item.parse().ok()).collect()
        };
        match text.split_once('/').map(|(mean, deviation)| (numbers(mean), numbers(deviation))) {
            Some((Some(mean), Some(deviation))) => Normalization::new(mean, deviation),
            _ => Err(wrong(text, "normalization", "MEAN/DEVIATION, like 0/255 or 124,116,104/58,57,57")),
        }
    }
}

/// Reads NumPy's names of booleans, integers and floats, and `bfloat16`.
impl FromStr for ElementType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let name = text.trim().to_ascii_lowercase();
        let own_name = match name.as_str() {
            "float" => {
                let cause = "\"float\" has 64 bits in NumPy and 32 in ONNX; write float32 or float64";
                return Err(Error::invalid(Location::NOWHERE, cause));
            }
            "float32" | "fp32" | "single" => "float",
            "float64" | "fp64" => "double",
            "fp16" | "half" => "float16",
            "bf16" => "bfloat16",
            other => other,
        };
        match ElementType::ALL.iter().find(|element| element.name() == own_name) {
            Some(&element) if element.is_ordinary() => Ok(element),
            _ => Err(wrong(
                text,
                "type that a caller can give or get",
                "float16, bfloat16, float32, float64, int8 to int64, uint8 to uint64, or bool",
            )),
        }
    }
}

fn wrong(text: &str, kind: &str, remedy: &str) -> Error {
    Error::invalid(Location::NOWHERE, format!("{text:?} is no {kind}; write {remedy}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_read_as_users_type_them() {
        assert_eq!(" 4".parse::<Batch>().unwrap(), Batch::Fixed(4));
        assert_eq!("batch_size".parse::<Batch>().unwrap(), Batch::Named("batch_size".into()));
        assert_eq!("-1".parse::<Batch>().unwrap(), Batch::Named("batch".into()));
        assert_eq!("NHWC ".parse::<Layout>().unwrap(), Layout::Nhwc);
        assert_eq!("Float32".parse::<ElementType>().unwrap(), ElementType::Float);
        let expected = Normalization::new(vec![1.0, -2.0], vec![0.5]).unwrap();
        for text in ["1,-2/0.5", "[1, -2] / [.5]", "(1 -2)/5e-1"] {
            assert_eq!(text.parse::<Normalization>().unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn wrong_values_are_refused() {
        for text in ["0", "-2", "", "2.5"] {
            assert!(text.parse::<Batch>().is_err(), "{text}");
        }
        for text in ["float", "string", "int4"] {
            assert!(text.parse::<ElementType>().is_err(), "{text}");
        }
        for text in ["1", "1/0", "nan/1", "1,2/1,2,3", "/1", "1/2/3"] {
            assert!(text.parse::<Normalization>().is_err(), "{text}");
        }
    }
}

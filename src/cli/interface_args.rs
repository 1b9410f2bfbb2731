//! The options of `rewrite` that change what the caller gives and gets.

use std::str::FromStr;

use crate::options::OutputSlice;
use crate::{Batch, ElementType, InterfaceOptions, Layout, Normalization};

/// What one use of an option gives. Under its own name, clap does not take it for a list of values.
type Settings<T> = Vec<(String, T)>;

#[derive(clap::Args)]
#[command(next_help_heading = "Editing the interface (by the names that IN has)")]
pub struct InterfaceArgs {
    /// Make a model for one item take several: each input's first axis of size 1 gets this name or size
    #[arg(long, value_name = "NAME|N", allow_negative_numbers = true)]
    batch: Option<Batch>,
    /// Rename an input, an output or a dimension. Repeatable, and all happen at once
    #[arg(long, value_name = "OLD=NEW", value_parser = named::<String>)]
    rename: Vec<Settings<String>>,
    /// The type that the caller gives, by NumPy's name. Repeatable
    #[arg(long, value_name = "NAME=TYPE", value_parser = named::<ElementType>)]
    input_type: Vec<Settings<ElementType>>,
    /// The type that the caller gets. Repeatable
    #[arg(long, value_name = "NAME=TYPE", value_parser = named::<ElementType>)]
    output_type: Vec<Settings<ElementType>>,
    /// The layout that the caller gives, where the model has the other. Repeatable
    #[arg(long, value_name = "NAME=nhwc|nchw", value_parser = named::<Layout>)]
    input_layout: Vec<Settings<Layout>>,
    /// The layout that the caller gets, where the model has the other. Repeatable
    #[arg(long, value_name = "NAME=nhwc|nchw", value_parser = named::<Layout>)]
    output_layout: Vec<Settings<Layout>>,
    /// The caller gives BGR where the model takes RGB, or the reverse. Repeatable
    #[arg(long, value_name = "NAME")]
    reverse_channels: Vec<String>,
    /// Compute (x - MEAN) / DEVIATION in the model. Each is one number, or one for each channel in the
    /// model's order. Repeatable
    #[arg(long, value_name = "NAME=MEAN/DEVIATION", value_parser = named::<Normalization>)]
    normalize: Vec<Settings<Normalization>>,
    /// Make an output this part of itself, in NumPy's syntax. Work that only the rest needed goes. Repeatable
    #[arg(long, value_name = "'NAME[:,-1:]'", value_parser = slice)]
    slice: Vec<String>,
}

impl InterfaceArgs {
    pub fn options(&self) -> InterfaceOptions {
        InterfaceOptions {
            batch: self.batch.clone(),
            renames: self.rename.concat(),
            input_types: self.input_type.concat(),
            output_types: self.output_type.concat(),
            input_layouts: self.input_layout.concat(),
            output_layouts: self.output_layout.concat(),
            reverse_channels: self.reverse_channels.clone(),
            normalize: self.normalize.concat(),
            slices: self.slice.clone(),
        }
    }
}

fn slice(text: &str) -> Result<String, String> {
    text.parse::<OutputSlice>().map(|_| text.to_owned())
}

/// Reads `NAME=VALUE`, or several with commas between. A name may hold an equals sign or a comma itself.
fn named<T: FromStr<Err: ToString>>(text: &str) -> Result<Settings<T>, String> {
    let is_list = text.split(',').all(|item| item.contains('='));
    let items = if is_list { text.split(',').collect() } else { vec![text] };
    let setting = |item: &str| {
        let (name, value) =
            item.rsplit_once('=').ok_or("write a name and an equals sign before the value")?;
        let value = value.trim().parse().map_err(|error: T::Err| error.to_string())?;
        Ok((name.trim().to_owned(), value))
    };
    items.into_iter().map(setting).collect()
}

//! The options that fix or bound dimensions, which several commands share.

use std::path::Path;

use crate::{Error, Model, ShapeOptions};

#[derive(clap::Args)]
#[command(next_help_heading = "Shapes")]
pub struct ShapeArgs {
    /// Fix a symbolic dimension. Repeatable
    #[arg(long, value_name = "NAME=N", value_parser = named_size)]
    dim: Vec<(String, u64)>,
    /// Fix the shape of an input. Repeatable
    #[arg(long, aliases = ["input-shapes", "overwrite-input-shape"], value_name = "NAME:1,3,224,224", value_parser = named_shape)]
    input_shape: Vec<(String, Vec<u64>)>,
    /// Bound a symbolic dimension: the model stays dynamic, and memory is planned for the bound. Repeatable
    #[arg(long, value_name = "NAME=N", value_parser = named_size)]
    max_dim: Vec<(String, u64)>,
}

impl ShapeArgs {
    pub fn options(&self) -> ShapeOptions {
        ShapeOptions {
            dims: self.dim.clone(),
            input_shapes: self.input_shape.clone(),
            max_dims: self.max_dim.clone(),
        }
    }

    /// Loads a model and gives it these shapes.
    pub fn load(&self, path: &Path) -> Result<Model, Error> {
        let mut model = Model::load(path)?;
        model.set_shapes(&self.options()).map_err(|error| error.in_file(path))?;
        Ok(model)
    }
}

fn size(text: &str) -> Result<u64, String> {
    text.trim().parse().map_err(|_| format!("{text:?} is no size: write a whole number, 0 or more"))
}

fn named_size(text: &str) -> Result<(String, u64), String> {
    let (name, number) = text.rsplit_once('=').ok_or("write it like batch=1")?;
    Ok((name.to_owned(), size(number)?))
}

/// The name may hold colons. A scalar has nothing after the last one.
fn named_shape(text: &str) -> Result<(String, Vec<u64>), String> {
    let (name, sizes) = text.rsplit_once(':').ok_or("write it like input:1,3,224,224")?;
    let sizes = sizes.trim().trim_start_matches(['[', '(']).trim_end_matches([']', ')']);
    Ok((name.to_owned(), sizes.split_terminator([',', 'x']).map(size).collect::<Result<_, _>>()?))
}

//! The options that fix or bound dimensions, which several commands share.

use std::path::Path;

use crate::options::InputShape;
use crate::{Error, Model, ShapeOptions};

/// What one use of an option gives. Under its own name, clap does not take it for a list of values.
type Several<T> = Vec<T>;

#[derive(clap::Args)]
#[command(next_help_heading = "Shapes")]
pub struct ShapeArgs {
    /// Fix a symbolic dimension. Repeatable
    #[arg(long, value_name = "NAME=N", value_parser = named_sizes)]
    dim: Vec<Several<(String, u64)>>,
    /// Fix the shape of an input. A size of -1 stays open, and a model's only input needs no name. Repeatable
    #[arg(long, aliases = ["input-shapes", "overwrite-input-shape"], value_name = "NAME:1,3,224,224", value_parser = InputShape::parse_all, allow_hyphen_values = true)]
    input_shape: Vec<Several<InputShape>>,
    /// Bound a symbolic dimension: the model stays dynamic, and memory is planned for the bound. Repeatable
    #[arg(long, value_name = "NAME=N", value_parser = named_sizes)]
    max_dim: Vec<Several<(String, u64)>>,
}

impl ShapeArgs {
    pub fn options(&self) -> ShapeOptions {
        ShapeOptions {
            dims: self.dim.concat(),
            input_shapes: Vec::new(),
            max_dims: self.max_dim.concat(),
            written_shapes: self.input_shape.concat(),
        }
    }

    /// Loads a model and gives it these shapes.
    pub fn load(&self, path: &Path) -> Result<Model, Error> {
        let mut model = Model::load(path)?;
        model.set_shapes(&self.options()).map_err(|error| error.in_file(path))?;
        Ok(model)
    }
}

/// Reads `batch=1` or `batch=1, length=16`. A name may hold commas and spaces, as `Max(1, n)` does.
fn named_sizes(text: &str) -> Result<Several<(String, u64)>, String> {
    const SEPARATORS: [char; 3] = [',', ';', ' '];
    let (mut sizes, mut rest) = (Vec::new(), text);
    loop {
        let (name, after) = rest.split_once('=').or(rest.rsplit_once(':')).ok_or("write it like batch=1")?;
        let after = after.trim_start();
        let (number, later) = after.split_once(SEPARATORS).unwrap_or((after, ""));
        let size =
            number.parse().map_err(|_| format!("{number:?} is no size: write a whole number, 0 or more"))?;
        sizes.push((name.trim().to_owned(), size));
        rest = later.trim_start_matches(SEPARATORS);
        if rest.is_empty() {
            return Ok(sizes);
        }
    }
}

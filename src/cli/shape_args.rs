//! The options that fix or bound dimensions, which several commands share.

use std::path::Path;

use crate::options::InputShape;
use crate::{Dim, Error, Model, ShapeOptions};

/// What one use of an option gives. Under its own name, clap does not take it for a list of values.
type Several<T> = Vec<T>;

pub(super) const OPERATORS: [char; 3] = ['+', '-', '*'];

#[derive(clap::Args)]
#[command(next_help_heading = "Shapes")]
pub struct ShapeArgs {
    /// Fix a symbolic dimension, or relate it to others, as in total=past+sequence. Repeatable
    #[arg(long, value_name = "NAME=N", value_parser = equations)]
    dim: Vec<Several<(String, Size)>>,
    /// Fix the shape of an input. A size of -1 is open, and a model's only input needs no name. `rewrite` also
    /// changes or frees a fixed size, as in x:1,3,height,width. Repeatable
    #[arg(long, aliases = ["input-shapes", "overwrite-input-shape"], value_name = "NAME:1,3,224,224", value_parser = InputShape::parse_all, allow_hyphen_values = true)]
    input_shape: Vec<Several<InputShape>>,
    /// Bound a symbolic dimension: the model stays dynamic, and memory is planned for the bound. Repeatable
    #[arg(long, value_name = "NAME=N", value_parser = named_sizes)]
    max_dim: Vec<Several<(String, u64)>>,
}

impl ShapeArgs {
    pub fn options(&self) -> ShapeOptions {
        let mut options = ShapeOptions {
            max_dims: self.max_dim.concat(),
            written_shapes: self.input_shape.concat(),
            ..ShapeOptions::default()
        };
        for (name, size) in self.dim.concat() {
            match size {
                Size::Number(size) => options.dims.push((name, size)),
                Size::Expression(text) => options.relations.push((name, text)),
            }
        }
        options
    }

    /// Loads a model and gives it these shapes.
    pub fn load(&self, path: &Path) -> Result<Model, Error> {
        let mut model = Model::load(path)?;
        model.set_shapes(&self.options()).map_err(|error| error.in_file(path))?;
        Ok(model)
    }
}

#[derive(Clone)]
enum Size {
    Number(u64),
    Expression(String),
}

fn named_sizes(text: &str) -> Result<Several<(String, u64)>, String> {
    let number = |(name, size)| match size {
        Size::Number(size) => Ok((name, size)),
        Size::Expression(text) => Err(no_size(&text)),
    };
    equations(text)?.into_iter().map(number).collect()
}

fn no_size(text: &str) -> String {
    format!("{text:?} is no size: write a whole number, 0 or more")
}

/// Reads `batch=1` or `batch=1, total=past + 1`. A name may hold commas and spaces, as `Max(1, n)` does.
fn equations(text: &str) -> Result<Several<(String, Size)>, String> {
    const SEPARATORS: [char; 3] = [',', ';', ' '];
    let (mut sizes, mut rest) = (Vec::new(), text);
    loop {
        let (name, after) = rest.split_once('=').or(rest.rsplit_once(':')).ok_or("write it like batch=1")?;
        let after = after.trim_start();
        let is_end = |&(at, mark): &(usize, &str)| {
            let is_beside_operator = after[..at].trim_end().ends_with(OPERATORS)
                || after[at..].trim_start().starts_with(OPERATORS);
            mark != " " || !is_beside_operator
        };
        let end = after.match_indices(SEPARATORS).find(is_end).map_or(after.len(), |(at, _)| at);
        let (value, later) = after.split_at(end);
        let size = match value.parse() {
            Ok(number) => Size::Number(number),
            Err(_) if Dim::parse(value).is_some_and(|size| size.known().is_none()) => {
                Size::Expression(value.into())
            }
            Err(_) => return Err(format!("{}, or a sum like past+sequence or 8*rows", no_size(value))),
        };
        sizes.push((name.trim().to_owned(), size));
        rest = later.trim_start_matches(SEPARATORS);
        if rest.is_empty() {
            return Ok(sizes);
        }
    }
}

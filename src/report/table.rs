//! Aligned columns of text.

use std::fmt;

/// The first column is aligned left, and the others right.
pub(super) struct Table(pub Vec<Vec<String>>);

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width =
            |column: usize| self.0.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max();
        let widths: Vec<usize> = (0..).map_while(width).collect();
        for row in &self.0 {
            let cell = |(column, text): (usize, &String)| match column {
                0 => format!("{text:<0$}", widths[0]),
                _ => format!("  {text:>0$}", widths[column]),
            };
            writeln!(f, "{}", row.iter().enumerate().map(cell).collect::<String>().trim_end())?;
        }
        Ok(())
    }
}

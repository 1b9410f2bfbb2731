//! Reads the shape of an input in the spellings of this field's tools.

use std::fmt;

use crate::ir::is_placeholder;

const QUOTES: [char; 2] = ['\'', '"'];

/// The sizes that a user gives an input.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct InputShape {
    /// `None` for the model's only input.
    pub input: Option<String>,
    pub sizes: Vec<Size>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Size {
    Fixed(u64),
    Named(String),
    Open,
}

impl Size {
    pub(super) fn parse(word: &str) -> Option<Size> {
        match word.trim_matches(QUOTES) {
            word if matches!(word, "-1" | "?") || is_placeholder(&word.into()) => Some(Size::Open),
            name if is_dim_name(name) => Some(Size::Named(name.to_owned())),
            number => number.parse().ok().map(Size::Fixed),
        }
    }

    pub fn number(&self) -> Option<u64> {
        if let Size::Fixed(size) = *self { Some(size) } else { None }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Size::Fixed(size) => size.fmt(f),
            Size::Named(name) => name.fmt(f),
            Size::Open => "-1".fmt(f),
        }
    }
}

/// Whether a new dimension may have this name.
pub(super) fn is_dim_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && name.chars().all(|letter| letter.is_alphanumeric() || matches!(letter, '_' | '.'))
        && !is_placeholder(&name.into())
}

impl InputShape {
    /// Reads one shape, or several with names. A name may hold any character, so the text is read from its
    /// end: the sizes, then a name that reaches back to the shape before it.
    pub fn parse_all(text: &str) -> Result<Vec<InputShape>, String> {
        let mut rest = text.trim().trim_start_matches('{').trim_end_matches('}');
        let Some((mut head, mut sizes)) = split_off_sizes(rest) else {
            if rest.is_empty() || is_dim_name(rest) {
                return Err("the shape is empty; write it like input:1,3,224,224".to_owned());
            }
            return Ok(vec![InputShape { input: None, sizes: parse_sizes(rest)? }]);
        };
        let mut shapes = Vec::new();
        loop {
            let boundary = end_of_earlier_shape(head);
            let name = head[boundary.map_or(0, |at| at + 1)..].trim().trim_matches(QUOTES);
            let input = (!name.is_empty()).then(|| name.to_owned());
            shapes.push(InputShape { input, sizes: parse_sizes(sizes)? });
            rest = &head[..boundary.unwrap_or(0)];
            let Some(earlier) = split_off_sizes(rest) else { break };
            (head, sizes) = earlier;
        }
        shapes.reverse();
        Ok(shapes)
    }
}

/// As it would be typed.
impl fmt::Display for InputShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}]", self.sizes.iter().map(Size::to_string).collect::<Vec<_>>().join(", "))
    }
}

/// What stands before the last sizes, and those. They follow a colon or an equals sign, or a name directly if
/// they are in brackets.
fn split_off_sizes(text: &str) -> Option<(&str, &str)> {
    let mark = text.rfind([':', '=']);
    let after_mark = mark.map_or(0, |at| at + 1);
    match text.rfind('[') {
        Some(bracket) if bracket > after_mark && !text[after_mark..bracket].trim().is_empty() => {
            Some(text.split_at(bracket))
        }
        _ => Some((&text[..mark?], &text[after_mark..])),
    }
}

/// The last separator that has a whole shape before it.
fn end_of_earlier_shape(head: &str) -> Option<usize> {
    let ends_a_shape = |&(at, separator): &(usize, &str)| {
        let Some((_, text)) = split_off_sizes(&head[..at]) else { return false };
        let Some(last) = parse_sizes(text).ok().and_then(|mut sizes| sizes.pop()) else { return false };
        // In `x:2 a,b:3` the space ends the shape, and the comma is part of the next name.
        let last_item = text.rsplit(',').next().unwrap_or_default().trim();
        !(separator == "," && matches!(last, Size::Named(_)) && last_item.contains(' '))
    };
    head.rmatch_indices([',', ';', ' ']).find(ends_a_shape).map(|(at, _)| at)
}

fn parse_sizes(text: &str) -> Result<Vec<Size>, String> {
    let list =
        text.trim().trim_end_matches([',', ';']).trim_start_matches(['[', '(']).trim_end_matches([']', ')']);
    let split_at = |separators: &[char]| -> Option<Vec<Size>> {
        let items: Vec<&str> = list.trim().split_terminator(separators).collect();
        if items.iter().any(|item| item.trim().is_empty()) {
            return None;
        }
        items.into_iter().flat_map(str::split_whitespace).map(Size::parse).collect()
    };
    // An `x` may be part of a name, so it separates only numbers.
    let has_no_names = |sizes: &Vec<Size>| !sizes.iter().any(|size| matches!(size, Size::Named(_)));
    let sizes = split_at(&[',', 'x', 'X', '×', '*']).filter(has_no_names).or_else(|| split_at(&[',']));
    sizes.ok_or_else(|| {
        format!(
            "{:?} is no shape: write each size as a whole number, a name, or -1 to leave it open, with commas \
             between",
            text.trim()
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> String {
        let shapes = InputShape::parse_all(text).unwrap();
        let shown = shapes.iter().map(|shape| format!("{}{shape}", shape.input.as_deref().unwrap_or("_")));
        shown.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn each_spelling_gives_its_shape() {
        let cases: [(&str, &[&str]); 9] = [
            (
                "x[1, 3]",
                &[
                    "x:1,3",
                    "x=1,3",
                    "x:1x3",
                    "x:1X3",
                    "x:[1, 3]",
                    "x = (1, 3)",
                    "x[1,3]",
                    "'x':1x3",
                    " x: 1 3",
                ],
            ),
            ("_[1, 3]", &["1,3", "1x3", "[1, 3]", "(1, 3,)", ":1,3", "1*3"]),
            ("x[-1, 3]", &["x:-1,3", "x:-1x3", "x:?,3", "x:(None, 3)"]),
            ("input:0[1, 3]", &["input:0:1,3", "input:0=1,3", "input:0[1,3]"]),
            (
                "a[1, 3] b:0[4]",
                &["a:1x3,b:0:4", "a:1,3 b:0:4", "a=1,3; b:0=4", "a[1,3],b:0[4]", "{'a': [1, 3], 'b:0': [4]}"],
            ),
            ("my input[2] a,b[3]", &["my input:2 a,b:3"]),
            ("x[1, max_len]", &["x:1,max_len", "x:[1, 'max_len']", "x=1 max_len"]),
            ("a[N, 3] b[3, N]", &["a:N,3,b:3,N", "a:N,3 b:3,N"]),
            ("x[]", &["x:", "x:[]", "x=()"]),
        ];
        for (expected, spellings) in cases {
            spellings.iter().for_each(|text| assert_eq!(read(text), expected, "{text}"));
        }
    }

    #[test]
    fn what_is_no_shape_is_refused() {
        for text in ["", "x", "x:1,,3", "x:-2", "x:1.5", "x:1x3xHxW", "x:99999999999999999999"] {
            assert!(InputShape::parse_all(text).unwrap_err().contains("write"), "{text}");
        }
    }
}

//! Reads a part of an output in NumPy's syntax, such as `logits[:, -1:]`.

use std::str::FromStr;

const QUOTES: [char; 2] = ['\'', '"'];
const EXAMPLE: &str = "write it like 'logits[:,-1:]'";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct OutputSlice {
    /// `None` for the model's only output.
    pub output: Option<String>,
    pub indices: Vec<Index>,
}

/// What stands between two commas.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Index {
    Range {
        start: Option<i64>,
        end: Option<i64>,
        step: i64,
    },
    /// One position, whose axis goes.
    At(i64),
    List(Vec<i64>),
    NewAxis,
    /// As many whole axes as are left.
    Ellipsis,
}

impl Index {
    pub const WHOLE: Index = Index::Range { start: None, end: None, step: 1 };
}

impl FromStr for OutputSlice {
    type Err = String;

    /// A name may hold brackets too, so the text is read from its end.
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().trim_matches(QUOTES).trim();
        let mut rest =
            text.strip_suffix(']').ok_or(format!("{text:?} does not end in brackets; {EXAMPLE}"))?;
        let mut indices = Vec::new();
        loop {
            let list = rest.trim_end().strip_suffix(']').and_then(|list| list.rfind('['));
            let start = rest[..list.unwrap_or(rest.len())].rfind([',', '[']);
            let start = start.ok_or(format!("{text:?} lacks a [; {EXAMPLE}"))?;
            let (item, is_first) = (rest[start + 1..].trim(), rest[start..].starts_with('['));
            // Python allows a comma at the end.
            if !(item.is_empty() && indices.is_empty() && !is_first) {
                indices.push(index(item).map_err(|cause| format!("{item:?} {cause}; {EXAMPLE}"))?);
            }
            rest = &rest[..start];
            if is_first {
                break;
            }
        }
        indices.reverse();
        require_plain(&indices)?;
        let name = rest.trim().trim_matches(QUOTES);
        Ok(OutputSlice { output: (!name.is_empty()).then(|| name.to_owned()), indices })
    }
}

fn index(item: &str) -> Result<Index, &'static str> {
    const NO_INDEX: &str = "is no index";
    let number = |word: &str| word.replace(' ', "").replace('−', "-").parse::<i64>().map_err(|_| NO_INDEX);
    let is_none = |word: &str| word.trim().eq_ignore_ascii_case("none");
    let limit =
        |word: &str| if word.trim().is_empty() || is_none(word) { Ok(None) } else { number(word).map(Some) };
    if let Some(list) = item.strip_prefix('[').and_then(|list| list.strip_suffix(']')) {
        let positions = list.trim().trim_end_matches(',').split(',');
        return Ok(Index::List(positions.map(number).collect::<Result<_, _>>()?));
    }
    Ok(match *item.split(':').collect::<Vec<_>>() {
        ["..." | "…"] => Index::Ellipsis,
        [word] if is_none(word) || word.ends_with("newaxis") => Index::NewAxis,
        [position] => Index::At(number(position)?),
        [start, end] => Index::Range { start: limit(start)?, end: limit(end)?, step: 1 },
        [_, _, step] if limit(step)? == Some(0) => return Err("has a step of 0"),
        [start, end, step] => {
            Index::Range { start: limit(start)?, end: limit(end)?, step: limit(step)?.unwrap_or(1) }
        }
        _ => return Err(NO_INDEX),
    })
}

/// Refuses the forms in which NumPy does more than treat each axis by itself.
fn require_plain(indices: &[Index]) -> Result<(), String> {
    let count = |test: fn(&Index) -> bool| indices.iter().filter(|index| test(index)).count();
    let picks = |index: &Index| matches!(index, Index::At(_) | Index::List(_));
    let runs = indices.chunk_by(|a, b| picks(a) == picks(b)).filter(|run| picks(&run[0])).count();
    let cause = match count(|index| matches!(index, Index::List(_))) {
        _ if count(|index| *index == Index::Ellipsis) > 1 => "only one ... can stand in a slice",
        2.. => "NumPy would pair the lists up; give a --slice for each list",
        1 if runs > 1 => "NumPy would move the list's axis to the front; give the list a --slice of its own",
        _ => return Ok(()),
    };
    Err(cause.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_slice_are_equal() {
        let last = Index::Range { start: Some(-1), end: None, step: 1 };
        let wanted = OutputSlice { output: Some("out[0]:1".into()), indices: vec![Index::WHOLE, last] };
        for text in ["out[0]:1[:,-1:]", " 'out[0]:1 [ : , -1: , ]' ", "out[0]:1[::,−1:None:1]"] {
            assert_eq!(text.parse(), Ok(wanted.clone()), "{text}");
        }
    }

    #[test]
    fn a_fault_is_named() {
        let faults = [
            ("y", "does not end in brackets"),
            ("y:,0]", "lacks a ["),
            ("y[]", "\"\" is no index"),
            ("y[1.5]", "\"1.5\" is no index"),
            ("y[::0]", "a step of 0"),
            ("y[...,0,...]", "only one"),
            ("y[[0],[1]]", "pair the lists"),
            ("y[0,:,[1,2]]", "to the front"),
        ];
        for (text, cause) in faults {
            let fault = text.parse::<OutputSlice>().unwrap_err();
            assert!(fault.contains(cause), "{text}: {fault}");
        }
    }
}

//! How sizes and counts are written in messages and reports.

pub(crate) fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().iec().to_string()
}

/// A large number in short, such as `1.81 G`.
pub(crate) fn count(number: u64) -> String {
    let units = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    match units.into_iter().find(|&(unit, _)| number as f64 >= unit) {
        Some((unit, letter)) => format!("{:.2} {letter}", number as f64 / unit),
        None => number.to_string(),
    }
}

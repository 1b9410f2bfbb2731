//! The rows that a rule names are checked against the taps of each window, one by one.

use super::{Tiling, tiling};
use crate::ir::{Bounds, Model};

fn rule(node: &str, weight: &str, length: i64) -> Result<Tiling, &'static str> {
    let header = r#"<ir_version: 10, opset_import: ["": 18]>"#;
    let graph = format!("g (float[1,1,{length}] x, float[{weight}] w) => (float[?,?,?] y) {{ y = {node} }}");
    let model = Model::parse(&format!("{header} {graph}")).unwrap();
    tiling(model.main().nodes().next().unwrap(), 2, &Bounds::new())
}

/// Every way to cut the output in two gives pieces that read some rows, and among them all that `is_tap` names.
fn assert_covers(rule: &Tiling, is_tap: impl Fn(i64, i64) -> bool) {
    for border in (1..rule.rows).map(|row| rule.next_border(row)) {
        for piece in [0..border, border..rule.rows].into_iter().filter(|piece| !piece.is_empty()) {
            let read = rule.needs(&piece);
            assert!(!read.is_empty() && read.end <= rule.input_rows, "{rule:?} {piece:?}");
            let mut tapped =
                (0..rule.input_rows).filter(|&input| piece.clone().any(|row| is_tap(row, input)));
            assert!(tapped.all(|input| read.contains(&input)), "{rule:?} {piece:?}");
        }
    }
}

#[test]
fn pieces_of_windows_read_every_tap() {
    for case in 0..3 * 3 * 2 * 4 {
        let (kernel, stride, dilation, pad) = (1 + case % 3, 1 + case / 3 % 3, 1 + case / 9 % 2, case / 18);
        let call = format!("<strides=[{stride}], dilations=[{dilation}], pads=[{pad},2]>(x, w)");
        let touches = |from: i64, to: i64| (0..kernel).any(|tap| from * stride - pad + tap * dilation == to);
        let weight = format!("1,1,{kernel}");
        assert_covers(&rule(&format!("Conv{call}"), &weight, 11).unwrap(), touches);
        let transposed = rule(&format!("ConvTranspose{call}"), &weight, 11).unwrap();
        assert_covers(&transposed, |row, input| touches(input, row));
    }
}

#[test]
fn a_halo_is_no_wider_than_the_window() {
    let conv = rule("Conv<strides=[2], pads=[1,1]>(x, w)", "1,1,3", 20).unwrap();
    assert_eq!([0..3, 3..7, 7..10].map(|rows| conv.needs(&rows)), [0..6, 5..14, 13..20]);
}

#[test]
fn an_output_of_nothing_but_padding_is_refused() {
    let refusal = rule("Conv<strides=[9], pads=[2,0]>(x, w)", "1,1,1", 4).unwrap_err();
    assert_eq!(refusal, "it gives nothing but padding");
}

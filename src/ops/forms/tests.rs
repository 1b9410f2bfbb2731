//! A form that is spelled in any opset reads back as itself.

use std::fmt::Debug;

use super::*;
use crate::ir::{ElementType, Facts, Type};

/// The opsets that cannot spell the form, for an input of `float[2,1,4,6]`.
fn opsets_without<F: Form + PartialEq + Debug>(form: &F) -> Vec<i64> {
    let data = Facts::from(Type::fixed(ElementType::Float, &[2, 1, 4, 6]));
    let lacks = |&opset: &i64| {
        let Ok(spelling) = form.spell(opset) else { return true };
        let constants: Vec<_> =
            spelling.constants.iter().map(|(slot, it)| (*slot, Facts::from(it.clone()))).collect();
        let mut inputs = smallvec::smallvec![None; 5];
        inputs[0] = Some(&data);
        constants.iter().for_each(|(slot, facts)| inputs[*slot] = Some(facts));
        let Spelling { op, attributes, output_count, .. } = &spelling;
        let call = Call { op: *op, foreign: None, opset, attributes, inputs, output_count: *output_count };
        assert_eq!(F::read(&call).as_ref(), Some(form), "opset {opset}");
        false
    };
    (7..=29).filter(lacks).collect()
}

#[test]
fn each_form_reads_back_in_every_opset_that_can_spell_it() {
    let none = Vec::<i64>::new();
    let slice = |step| Slice { axes: vec![SliceAxis { axis: 3, start: 1.into(), end: 5.into(), step }] };
    assert_eq!(opsets_without(&slice(1)), none);
    assert_eq!(opsets_without(&slice(2)), [7, 8, 9]);
    assert_eq!(opsets_without(&Split { axis: 2, sizes: vec![1.into(), 3.into()] }), none);
    assert_eq!(opsets_without(&Squeeze { axes: vec![1] }), none);
    assert_eq!(opsets_without(&Unsqueeze { axes: vec![0, 5] }), none);
    assert_eq!(opsets_without(&Clip { element: ElementType::Float, low: 0.0, high: 6.0 }), none);
    for op in [Op::ReduceSum, Op::ReduceMean] {
        assert_eq!(opsets_without(&Reduce { op, axes: vec![0, 3], keeps_axes: false }), none);
    }
    for fill in [Fill::Zero, Fill::Constant(Tensor::scalar(2.5f32)), Fill::Input("edge".into())] {
        assert_eq!(
            opsets_without(&Pad { fill, ..Pad::with_zeros(&[(0, 0), (0, 0), (1, 2), (-1, 0)]) }),
            none
        );
    }
    let softmax = |axes| Softmax { op: Op::Softmax, axes, rank: 4 };
    assert_eq!(opsets_without(&softmax(3..4)), none);
    assert_eq!(opsets_without(&softmax(2..3)), Vec::from_iter(7..13));
    assert_eq!(opsets_without(&softmax(2..4)), Vec::from_iter(13..=29));
    let resize = |axes: Vec<usize>| Resize {
        op: Op::Resize,
        rank: 4,
        extent: Extent::Sizes(vec![8.into(); axes.len()]),
        axes,
        is_upsample: false,
        settings: Attributes::default(),
    };
    assert_eq!(opsets_without(&resize(vec![0, 1, 2, 3])), Vec::from_iter(7..11));
    assert_eq!(opsets_without(&resize(vec![2, 3])), Vec::from_iter(7..18));
}

#[test]
fn an_attribute_of_another_opset_is_not_read() {
    let text = "g (float[2,3] x) => (float[?,?] y) { y = ReduceSum<axes = [0]>(x) }";
    let axes =
        |opset| Some(Reduce::of(crate::ops::tests::model_of(opset, text).main().nodes().next()?)?.axes);
    assert_eq!((axes(11), axes(13)), (Some(vec![0]), None));
}

//! The `shapes` pass: states what inference found, and drops what the file stated without proof.

mod naming;

use naming::Naming;

use super::band_order;
use super::context::Context;
use super::pass::{PassInfo, Phase};
use crate::analysis::guardedness::Hidden;
use crate::edit::Editor;
use crate::error::Result;
use crate::ir::{DeclaredKind, DeclaredSize, DeclaredType, Op, Type, Value};
use crate::ops::Target;

pub(super) const PASS: PassInfo = PassInfo {
    steps: &[(Phase::Annotate, run)],
    ..PassInfo::new("shapes", "Writes inferred types and shapes into the file, and drops stale ones")
};

fn run(editor: &mut Editor, cx: &mut Context) -> Result<()> {
    if cx.is_trial {
        return Ok(());
    }
    open_negative_sizes(editor);
    let model = editor.model();
    let naming = Naming::of(model.main(), cx.options.standard);
    let hidden = Hidden::of(model);
    let target = Target::of(model.main());
    let may_state = |value: Value| {
        let is_hidden = value.producer().is_some_and(|node| hidden.contains(node.id()));
        !is_hidden && (*value.ty() == Type::Unknown || target.can_declare(value.ty()))
    };
    // A function's types differ from call to call, so its body states none.
    for graph in model.main().with_subgraphs().into_iter().map(|graph| graph.id()).collect::<Vec<_>>() {
        let unsized_values = band_order::best_left_unsized(editor.model().graph(graph));
        for id in editor.model().graph(graph).values().map(Value::id).collect::<Vec<_>>() {
            let value = editor.model().value(id);
            if !may_state(value) {
                continue;
            }
            if let Some(ty) = restated(value, naming, !unsized_values.contains(&id)) {
                editor.set_declared_type(id, ty);
            }
        }
    }
    if let Some((id, ty)) = naming.separated_term(editor.model().main()) {
        editor.set_declared_type(id, Some(ty));
    }
    Ok(())
}

/// ONNX's checker computes with an input's -1 as a size, and would now reach nodes that it could not before.
fn open_negative_sizes(editor: &mut Editor) {
    let main = editor.model().main();
    let stated = |value: Value| Some((value.id(), value.declared()?.ty.clone()?));
    let interface: Vec<_> = main.inputs().chain(main.outputs()).filter_map(stated).collect();
    for (id, mut ty) in interface {
        for dim in ty.dims_mut().into_iter().flatten() {
            if matches!(dim.size, DeclaredSize::Number(..0)) {
                dim.size = DeclaredSize::Open;
            }
        }
        editor.set_declared_type(id, Some(ty));
    }
}

/// The type to state, or `None` to leave the value's declaration alone.
fn restated(value: Value, naming: Naming, states_sizes: bool) -> Option<Option<DeclaredType>> {
    let stated = value.declared().and_then(|declared| declared.ty.as_ref());
    let is_stale = stated.is_some_and(|stated| Type::from_declared(stated).contradicts(value.ty()));
    let Some(producer) = value.producer() else {
        let is_stale_weight = is_stale && value.constant().is_some() && !value.is_output();
        return is_stale_weight.then_some(None);
    };
    let inferred = value.ty().clone().keeping(|dim| states_sizes && naming.states(value, dim)).to_declared();
    let is_opaque = producer.op() == Op::Other && producer.callee().is_none();
    match stated {
        Some(stated) if value.is_output() && value.graph().is_main() => {
            Some(Some(with_open_dims_filled(stated, inferred?)))
        }
        Some(stated) if is_opaque && !is_stale => Some(Some(with_open_dims_filled(stated, inferred?))),
        Some(_)
            if inferred.is_none()
                && (value.is_output() || !matches!(stated?.kind, DeclaredKind::Tensor { .. })) =>
        {
            None
        }
        _ if producer.annotations().excludes("shapes") => None,
        _ => Some(inferred.map(|inferred| with_denotations(inferred, stated))),
    }
}

/// The interface keeps its names and numbers. Only a dimension that is open gains one.
fn with_open_dims_filled(stated: &DeclaredType, mut inferred: DeclaredType) -> DeclaredType {
    let mut filled = stated.clone();
    if let Some((dims, found)) =
        filled.dims_mut().zip(inferred.dims_mut()).filter(|(a, b)| a.len() == b.len())
    {
        for (dim, found) in dims.iter_mut().zip(found).filter(|(_, found)| found.size != DeclaredSize::Open) {
            if matches!(dim.size, DeclaredSize::Open | DeclaredSize::Number(..0)) {
                dim.size = found.size.clone();
            }
        }
    }
    filled
}

fn with_denotations(mut inferred: DeclaredType, stated: Option<&DeclaredType>) -> DeclaredType {
    let Some(mut stated) = stated.cloned() else { return inferred };
    if let Some((dims, old)) = inferred.dims_mut().zip(stated.dims_mut()).filter(|(a, b)| a.len() == b.len())
    {
        dims.iter_mut().zip(old).for_each(|(dim, old)| dim.denotation = old.denotation.clone());
    }
    DeclaredType { denotation: stated.denotation, ..inferred }
}

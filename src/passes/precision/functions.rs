//! Judges a model that has functions.
//!
//! A body has no types or ranges but those of its calls. So a copy of the model is judged with all calls inlined,
//! and a node of a body may be narrow only if each of its copies may.

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;

use crate::analysis::precision::{Judgement, Reading, Reason, Verdict};
use crate::error::Result;
use crate::ir::{ElementType, Model, Op};
use crate::passes::context::Sampler;

pub(super) struct Findings {
    pub judgement: Judgement,
    /// If not, calls are opaque and bodies stay as they are.
    pub covers_functions: bool,
}

pub(super) fn judge(model: &Model, element: ElementType, sampler: Option<Sampler>) -> Result<Findings> {
    let of = |model: &Model| -> Result<Judgement> {
        let peaks = sampler.map(|measure| measure(model)).transpose()?.unwrap_or_default();
        Ok(Judgement::of(model, element, &peaks))
    };
    let inlined = (!model.functions().is_empty()).then(|| {
        let mut flat = model.clone();
        flat.inline_functions_traced().ok().map(|copies| (flat, copies))
    });
    let Some((flat, copies)) = inlined.flatten() else {
        return Ok(Findings { judgement: of(model)?, covers_functions: false });
    };
    let mut judgement = of(&flat)?;

    // The copy has the model's identifiers, and those of the bodies are free in it.
    let mut seen = EntitySet::new();
    for &(original, copy) in &copies.values {
        let fits_so_far = seen.insert(original) || judgement.fits[original];
        judgement.fits[original] = fits_so_far && copy.is_some_and(|copy| judgement.fits[copy]);
    }
    for &(original, copy) in &copies.nodes {
        let Some(verdict) = judgement.nodes[copy].clone() else { continue };
        match &mut judgement.nodes[original] {
            Some(merged) => merge(merged, &verdict),
            none => *none = Some(verdict),
        }
    }
    for node in model.all_nodes().filter(|node| node.attributes().refer_to_caller()) {
        let names_a_type = [Op::Cast, Op::ConstantOfShape, Op::EyeLike, Op::DequantizeLinear];
        if let Some(verdict) = &mut judgement.nodes[node.id()]
            && names_a_type.iter().any(|op| node.op_type() == op.name())
        {
            verdict.reason.get_or_insert(Reason::Caller);
        }
    }
    let originals: FxHashMap<_, _> = copies.nodes.iter().map(|&(original, copy)| (copy, original)).collect();
    for node in judgement.ties.iter_mut().flatten() {
        *node = originals.get(node).copied().unwrap_or(*node);
    }
    Ok(Findings { judgement, covers_functions: true })
}

fn merge(merged: &mut Verdict, other: &Verdict) {
    let mut agree = merged.slots.outputs == other.slots.outputs;
    for (own, &theirs) in merged.slots.inputs.iter_mut().zip(&other.slots.inputs) {
        *own = match (*own, theirs) {
            (Reading::Limited(a), Reading::Limited(b)) => Reading::Limited(a.min(b)),
            (Reading::Narrow, limited @ Reading::Limited(_))
            | (limited @ Reading::Limited(_), Reading::Narrow) => limited,
            (own, _) => {
                agree &= own == theirs;
                own
            }
        };
    }
    merged.reason = merged.reason.or(other.reason).or((!agree).then_some(Reason::Caller));
    merged.is_worthwhile |= other.is_worthwhile;
}

//! The one way to change a model: build a [`Patch`], and hand it to an [`Editor`].

mod retype;

pub(crate) use retype::infer_types;

//! The one way to change a model: build a [`Patch`], and hand it to an [`Editor`].
//!
//! A patch goes through `resolve` (names and slots), `order` (cycles) and `typecheck`. That of a built-in
//! pass also goes through `guards` (what must not change) and `writable` (what the target has). None of these
//! touches the model. Only then comes `commit`, which cannot fail.

mod aliases;
mod branch;
mod bulk;
mod commit;
mod devices;
mod editor;
mod emit;
mod extract;
mod guards;
mod inline;
mod interface;
mod loops;
mod narrow;
mod opset;
mod order;
mod part;
mod patch;
mod prune;
mod resolve;
mod retype;
mod shadowing;
mod specialize;
mod typecheck;
mod writable;

pub(crate) use devices::copy_spec;
pub use editor::{Applied, Editor};
pub(crate) use emit::Cut;
pub(crate) use loops::{OpenLoop, Trips};
pub(crate) use narrow::Narrowing;
pub(crate) use part::Part;
pub use patch::{NodeRef, Patch, Wire};
pub(crate) use retype::infer_types;

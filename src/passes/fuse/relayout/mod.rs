//! Moves `Transpose`s and reshapes until they cancel.
//!
//! Many operators can work in any layout. Starting at a `Transpose` or a reshape, a region of such operators
//! grows node by node. Laying it out otherwise takes a move at each of its edges, which cancels or merges with
//! one that is there, or is new:
//!
//! ```text
//! Conv -> T -> Add -> Relu -> T' -> Conv            Conv -> Add -> Relu -> Conv
//!               ^       `---> Softmax         =>             ^       `---> T -> Softmax
//!             bias                                       T'(bias), at once
//! ```
//!
//! Of the regions that are met on the way, the one that saves the most moves is rewritten, if any saves one.

mod layout;
mod operators;
mod region;

use crate::edit::Patch;
use crate::ir::Contents;
use crate::passes::rules::moves::RESHAPING;
use crate::passes::rules::{Action, Rule, Site};
use layout::Layout;
use region::Region;

pub(super) const RULES: &[Rule] = &[Rule {
    name: "relayout",
    summary: "`Transpose`s and reshapes move across elementwise operators, `Pad`, `Concat`, `Split`, `Slice`, \
              reductions and `Resize` until they cancel",
    action: Action::Exact(RESHAPING, relayout),
}];

fn relayout(site: &Site) -> Option<Patch> {
    let (input, output) = (site.node.input(0)?, site.node.output(0)?);
    // Runtimes recognise computed shapes by their `Unsqueeze`s.
    if output.facts().contents != Contents::Unknown {
        return None;
    }
    let after = || Region::best(site.node, output, Layout::undoing(site.node)?);
    let before = || Region::best(site.node, input, Layout::made_by(site.node)?);
    after().or_else(before)?.rewrite()
}

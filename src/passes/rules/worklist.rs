//! Applies rules to every node, sweep after sweep, until nothing changes.

use rustc_hash::FxHashMap;

use super::{Action, Edited, Rule, Site, formulas};
use crate::edit::{Applied, Editor, Patch};
use crate::ir::{GraphId, Node, NodeId, Op};
use crate::options::RewriteOptions;
use crate::passes::band_order;
use crate::passes::context::{Context, Log};

/// A sweep finishes all that flows forwards, so real models need three or four.
const MOST_SWEEPS: usize = 64;
/// Stops rules that undo each other. Real models need one or two, and the model is right after each.
const MOST_REWRITES_PER_NODE: usize = 16;

type PassRule = (&'static str, &'static Rule);

/// Applies the rules, each with the name of its pass, until nothing changes.
pub(crate) fn run(editor: &mut Editor, rules: &[PassRule], cx: &mut Context) {
    let Context { options, log, .. } = cx;
    let fuel = MOST_REWRITES_PER_NODE * (editor.model().all_nodes().count() + 100);
    let mut worklist = Worklist { rules, options, by_op: FxHashMap::default(), fuel, editor, log };
    for _ in 0..MOST_SWEEPS {
        let (made_before, first_remark) = (worklist.log.made_count(), worklist.log.remarks.len());
        worklist.editor.forget_steps();
        for root in worklist.editor.model().roots().map(|graph| graph.id()).collect::<Vec<_>>() {
            worklist.sweep(root);
        }
        if worklist.log.made_count() == made_before {
            break;
        }
        // A refusal that still holds comes again in the next sweep.
        let latest = worklist.log.remarks.split_off(first_remark);
        worklist.log.remarks.extend(latest.into_iter().filter(|remark| remark.refusal.is_none()));
    }
    if worklist.fuel == 0 {
        log.notes.push("Simplifying stopped early, because some rules kept undoing each other.".into());
    }
}

/// Applies a rule's patch, unless it takes apart what runtimes or a tiled model need. An error is the reason.
pub(crate) fn apply(editor: &mut Editor, patch: Patch) -> Result<Applied, String> {
    if let Some(last) = formulas::broken_by(&patch, editor.model()) {
        return Err(format!("{last} ends a formula that runtimes fuse"));
    }
    if patch.replaced().iter().any(|&node| band_order::protects(editor.model().node(node))) {
        return Err("it would take the order out of the bands of a tiled model".to_owned());
    }
    editor.apply(patch).map_err(|error| error.to_string())
}

struct Worklist<'a, 'm> {
    rules: &'a [PassRule],
    options: &'a RewriteOptions,
    by_op: FxHashMap<Op, Vec<PassRule>>,
    /// How many more rewrites at nodes may be made.
    fuel: usize,
    editor: &'a mut Editor<'m>,
    log: &'a mut Log,
}

impl Worklist<'_, '_> {
    /// Visits the nodes in order, inferring each again if its inputs changed, so that a shape that one
    /// rewrite reveals is known at the next node.
    fn sweep(&mut self, graph: GraphId) {
        for start in self.editor.model().graph(graph).node_ids() {
            let mut pending = vec![start];
            while let Some(node) = pending.pop() {
                if self.editor.model().has_node(node) {
                    pending.extend(self.visit(node).into_iter().rev());
                }
            }
        }
        for &(pass, rule) in self.rules {
            if let Action::Graph(action) = rule.action {
                self.enter(pass);
                action(self.editor, graph, self.log);
            }
        }
    }

    /// Returns the nodes that a rewrite made.
    fn visit(&mut self, id: NodeId) -> Vec<NodeId> {
        self.editor.refresh(id);
        if band_order::protects(self.editor.model().node(id)) {
            return Vec::new();
        }
        let op = self.editor.model().node(id).op();
        let applies = |(_, rule): &&PassRule| match rule.action {
            Action::Exact(ops, _) | Action::Rounds(ops, _) | Action::Edit(ops, _) => {
                ops.is_empty() || ops.contains(&op)
            }
            Action::Graph(_) => false,
        };
        let count = self
            .by_op
            .entry(op)
            .or_insert_with(|| self.rules.iter().filter(applies).copied().collect())
            .len();
        for index in 0..count {
            if self.fuel > 0
                && let Some(made) = self.attempt(self.by_op[&op][index], id)
            {
                self.fuel -= 1;
                return made;
            }
        }
        for body in self.editor.model().node(id).attributes().graphs().collect::<Vec<_>>() {
            self.sweep(body);
        }
        self.editor.refresh(id);
        Vec::new()
    }

    fn attempt(&mut self, (pass, rule): PassRule, id: NodeId) -> Option<Vec<NodeId>> {
        let node = self.editor.model().node(id);
        let explains = self.log.explains();
        let label = |node: Node| if explains { node.to_string() } else { String::new() };
        let (at, outcome) = match rule.action {
            Action::Exact(_, propose) | Action::Rounds(_, propose) => {
                let site = Site::new(node, self.options, explains);
                let proposal = propose(&site).map(Ok).or_else(|| site.into_refusal().map(Err))?;
                let at = label(node);
                self.enter(pass);
                (at, proposal.and_then(|patch| self.apply(patch, rule)))
            }
            Action::Edit(_, edit) => {
                let at = label(node);
                self.enter(pass);
                self.editor.require_editable(self.editor.model().node(id)).ok()?;
                (at, edit(self.editor, id)?)
            }
            Action::Graph(_) => return None,
        };
        match &outcome {
            Ok(_) => self.log.made(rule.name, at),
            Err(reason) => self.log.refused(rule.name, at, reason),
        }
        outcome.ok()
    }

    fn apply(&mut self, mut patch: Patch, rule: &Rule) -> Edited {
        if matches!(rule.action, Action::Rounds(..)) {
            patch.change_rounding();
        }
        apply(self.editor, patch).map(|applied| applied.order)
    }

    fn enter(&mut self, pass: &'static str) {
        self.log.pass = pass;
        self.editor.enter_pass(pass);
    }
}

//! The report as one self-contained HTML page.
//!
//! All that comes from the model travels as JSON, and the script sets it only as text.

use serde_json::{Value as Json, json};

use super::{Summary, device_summaries};
use crate::analysis::placement;
use crate::ir::Model;
use crate::plan;

impl Model {
    /// The model as a web page: memory over the steps, the arenas as maps, what is live at the peak,
    /// devices and operators. With the summary of the rewrite that made the model, the page also shows
    /// what it was before, and each rewrite made or refused.
    pub fn to_html(&self, title: &str, summary: Option<&Summary>) -> String {
        let inspection = match summary {
            Some(summary) => self.inspect_with(summary.after.clone()),
            None => self.inspect(),
        };
        let maps = plan::arena_maps(self, summary.and_then(|summary| summary.layout.as_ref()));
        let arena_bytes = maps.iter().map(|map| (map.arena.device, map.arena.bytes)).collect();
        let devices =
            if placement::is_placed(self) { device_summaries(self, &arena_bytes) } else { Vec::new() };
        let data = json!({
            "title": title,
            "model": inspection,
            "summary": summary,
            "devices": devices,
            "curves": {
                "before": summary.map(|summary| &summary.before.peak.by_step),
                "after": inspection.figures.peak.by_step,
            },
            "steps": self.main().nodes().map(|node| node.label()).collect::<Vec<_>>(),
            "arenas": maps.iter().map(arena).collect::<Vec<_>>(),
        });
        // No text in the data can then end the script element or open a comment.
        let data = data.to_string().replace('<', "\\u003c");
        let (style, charts, tables) =
            (include_str!("style.css"), include_str!("charts.js"), include_str!("page.js"));
        format!(include_str!("page.html"), style = style, data = data, charts = charts, tables = tables)
    }
}

fn arena(map: &plan::ArenaMap) -> Json {
    let tenants = map.tenants.iter().map(|tenant| {
        let (name, ty) = (tenant.value.name().to_string(), tenant.value.ty().to_string());
        json!([
            name,
            ty,
            tenant.steps.start(),
            tenant.steps.end(),
            tenant.offset,
            tenant.bytes,
            tenant.allocation
        ])
    });
    json!({ "device": map.arena.device, "bytes": map.arena.bytes, "values": tenants.collect::<Vec<_>>() })
}

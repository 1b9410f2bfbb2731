//! Random models that are valid by construction, in ONNX's text syntax.
//!
//! All computed values are float matrices. The inputs are `x` and `z`, with `N` or a fixed number of
//! rows, the condition `c` and the trip count `trips`. Any `N` from 1 up is valid.

use std::fmt::{self, Write};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

/// What a model may hold besides arithmetic and views.
#[derive(Clone, Copy, Debug, Default)]
pub struct Features {
    pub symbolic: bool,
    pub control_flow: bool,
    /// Constraints, priorities and exclusions.
    pub annotations: bool,
    pub devices: bool,
}

/// The text of a model. It prints as itself when a test fails.
#[derive(Clone)]
pub struct Generated(pub String);

impl fmt::Debug for Generated {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\n{}", self.0)
    }
}

/// The same cases on every run.
pub fn config(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 64,
        ..Config::default()
    }
}

/// Models with any mix of features.
pub fn models() -> impl Strategy<Value = Generated> {
    let features = any::<[bool; 4]>().prop_map(|[symbolic, control_flow, annotations, devices]| Features {
        symbolic,
        control_flow,
        annotations,
        devices,
    });
    features.prop_flat_map(models_with)
}

/// A failing model shrinks to fewer nodes.
pub fn models_with(features: Features) -> impl Strategy<Value = Generated> {
    (1..40usize, any::<u64>().no_shrink())
        .prop_map(move |(steps, seed)| Generated(model(seed, steps, features)))
}

/// Each step adds a node or a few to the main graph.
pub fn model(seed: u64, steps: usize, features: Features) -> String {
    let shape = Shape {
        batches: usize::from(features.symbolic),
        rows: if features.symbolic { 0 } else { 4 },
        columns: 4,
    };
    let visible = ["x", "z"].map(|name| (name.to_owned(), shape)).into();
    let mut writer = Writer { state: seed, features, visible, ..Writer::default() };
    writer.write_steps(steps);
    let count = writer.visible.len();
    let mut outputs: Vec<usize> = (0..writer.below(3)).map(|_| 2 + writer.below(count - 2)).collect();
    outputs.extend((2..count).filter(|&index| !writer.read.contains(&writer.visible[index].0)).rev().take(3));
    outputs.sort_unstable();
    outputs.dedup();
    let outputs: Vec<String> = outputs.into_iter().map(|index| declared(&writer.visible[index])).collect();
    format!(
        "<ir_version: 10, opset_import: [\"\": 18]>\n\
         main ({shape} x, {shape} z, bool c, int64 trips) => ({}) <{}> {{\n{}}}\n",
        outputs.join(", "),
        writer.weights.join(", "),
        writer.text
    )
}

/// A matrix of `batches * N + rows` rows.
#[derive(Clone, Copy, PartialEq)]
struct Shape {
    batches: usize,
    rows: usize,
    columns: usize,
}

impl Shape {
    fn fixed(rows: usize, columns: usize) -> Shape {
        Shape { batches: 0, rows, columns }
    }

    fn least_rows(self) -> usize {
        self.batches + self.rows
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.batches, self.rows) {
            (0, rows) => write!(f, "float[{rows},{}]", self.columns),
            (1, 0) => write!(f, "float[N,{}]", self.columns),
            _ => write!(f, "float[?,{}]", self.columns),
        }
    }
}

type Matrix = (String, Shape);

fn declared((name, shape): &Matrix) -> String {
    format!("{shape} {name}")
}

#[derive(Default)]
struct Writer {
    state: u64,
    features: Features,
    text: String,
    weights: Vec<String>,
    visible: Vec<Matrix>,
    read: Vec<String>,
    /// The named nodes of the graph that is being written.
    nodes: Vec<String>,
    names: usize,
    depth: usize,
}

impl Writer {
    fn below(&mut self, limit: usize) -> usize {
        self.state =
            self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (((self.state >> 32) * limit as u64) >> 32) as usize
    }

    fn one_of<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.below(choices.len())]
    }

    fn fresh(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    /// Mostly a recent value, so that chains form.
    fn pick(&mut self, suits: impl Fn(Shape) -> bool) -> Option<Matrix> {
        let suitable: Vec<Matrix> = self.visible.iter().filter(|(_, shape)| suits(*shape)).cloned().collect();
        let reach = [1, 3, usize::MAX][self.below(3)].min(suitable.len());
        let picked = suitable.into_iter().nth_back(self.below(reach))?;
        self.read.push(picked.0.clone());
        Some(picked)
    }

    fn integers(&mut self, values: &[i64]) -> String {
        let (name, items) = (self.fresh("i"), values.iter().map(i64::to_string).collect::<Vec<_>>());
        self.weights.push(format!("int64[{}] {name} = {{{}}}", values.len(), items.join(",")));
        name
    }

    fn weight(&mut self, rows: usize, columns: usize) -> String {
        let items: Vec<String> =
            (0..rows * columns).map(|_| format!("{:.2}", self.below(9) as f32 / 8.0 - 0.5)).collect();
        let name = self.fresh("w");
        self.weights.push(format!("float[{rows},{columns}] {name} = {{{}}}", items.join(",")));
        name
    }

    /// Writes a node whose results other nodes may then read.
    fn node(&mut self, call: &str, shapes: &[Shape]) -> String {
        let results: Vec<Matrix> = shapes.iter().map(|&shape| (self.fresh("v"), shape)).collect();
        let names = results.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ");
        self.line(&names, call);
        self.visible.extend(results);
        names
    }

    fn helper(&mut self, call: &str) -> String {
        let name = self.fresh("t");
        self.line(&name, call);
        name
    }

    fn line(&mut self, results: &str, call: &str) {
        let mut notes = Vec::new();
        if self.features.devices && self.below(3) == 0 {
            notes.push(format!("device: {}", self.below(3)));
        }
        match self.below(24) {
            _ if !self.features.annotations => {}
            0..3 if !self.nodes.is_empty() => {
                let first = self.below(self.nodes.len());
                notes.push(format!("after: [\"{}\"]", self.nodes[first]));
            }
            3 => notes.push(format!("priority: {}", self.one_of(&["-1", "1", "2.5"]))),
            4 => notes.push(format!("exclude: [\"{}\"]", self.one_of(&["inplace", "schedule"]))),
            _ => {}
        }
        let name = self.fresh("n");
        let comment = if notes.is_empty() { String::new() } else { format!("  # {}", notes.join(", ")) };
        writeln!(self.text, "{}[{name}] {results} = {call}{comment}", "  ".repeat(self.depth + 1)).unwrap();
        self.nodes.push(name);
    }

    fn write_steps(&mut self, steps: usize) {
        for _ in 0..steps {
            let source = self.pick(|_| true).unwrap();
            let is_written = match self.below(20) {
                0..4 => None,
                4..8 => self.write_elementwise(&source),
                8..10 => self.write_product(&source),
                10..12 => self.write_reshape(&source),
                12..15 => self.write_selection(&source),
                15..18 => self.write_concat(&source),
                _ if !self.features.control_flow || self.depth >= 2 => None,
                18 => Some(self.write_if(&source)),
                _ => Some(self.write_loop(&source)),
            };
            if is_written.is_none() {
                let operator = self.one_of(&["Relu", "Neg", "Tanh", "Sin", "Abs", "Sigmoid", "Softmax"]);
                self.node(&format!("{operator}({})", source.0), &[source.1]);
            }
        }
    }

    fn write_elementwise(&mut self, (name, shape): &Matrix) -> Option<String> {
        let row = Shape::fixed(1, shape.columns);
        let other = match self.below(6) {
            0 => self.weight(1, shape.columns),
            _ => self.pick(|other| [*shape, row, Shape { columns: 1, ..*shape }].contains(&other))?.0,
        };
        let operator = self.one_of(&["Add", "Sub", "Mul", "Max", "Sum"]);
        let operands =
            if self.below(2) == 0 { format!("{name}, {other}") } else { format!("{other}, {name}") };
        Some(self.node(&format!("{operator}({operands})"), &[*shape]))
    }

    fn write_product(&mut self, (name, shape): &Matrix) -> Option<String> {
        let columns = [2, 4, 4, 8][self.below(4)];
        let (call, result) = match self.below(4) {
            0 => (format!("ReduceMean({name}, {})", self.integers(&[0])), Shape::fixed(1, shape.columns)),
            1 => (format!("ReduceMax({name}, {})", self.integers(&[1])), Shape { columns: 1, ..*shape }),
            _ => (
                format!("MatMul({name}, {})", self.weight(shape.columns, columns)),
                Shape { columns, ..*shape },
            ),
        };
        Some(self.node(&call, &[result]))
    }

    fn write_reshape(&mut self, (name, shape): &Matrix) -> Option<String> {
        let Shape { batches, rows, columns } = *shape;
        let (call, result) = match self.below(6) {
            0 => (format!("Identity({name})"), *shape),
            1 => (format!("Reshape({name}, {})", self.helper(&format!("Shape({name})"))), *shape),
            2 => {
                let axes = self.integers(&[0]);
                (format!("Squeeze({}, {axes})", self.helper(&format!("Unsqueeze({name}, {axes})"))), *shape)
            }
            3 => (format!("Flatten({})", self.weight(2, columns)), Shape::fixed(2, columns)),
            4 if batches == 0 => (format!("Transpose({name})"), Shape::fixed(columns, rows)),
            _ if columns % 2 == 1 => return None,
            _ => {
                let halved = Shape { batches: batches * 2, rows: rows * 2, columns: columns / 2 };
                (format!("Reshape({name}, {})", self.integers(&[-1, halved.columns as i64])), halved)
            }
        };
        Some(self.node(&call, &[result]))
    }

    fn write_selection(&mut self, (name, shape): &Matrix) -> Option<String> {
        let Shape { batches, rows, columns } = *shape;
        let start = self.below(shape.least_rows());
        let length = 1 + self.below(shape.least_rows() - start);
        let mut slice = |start: i64, end: i64, axis: i64| {
            let [start, end, axis] = [start, end, axis].map(|operand| self.integers(&[operand]));
            format!("Slice({name}, {start}, {end}, {axis})")
        };
        let (call, results) = match (start + length + rows) % 6 {
            0 | 1 if batches % 2 == 0 && rows % 2 == 0 => {
                let half = Shape { batches: batches / 2, rows: rows / 2, columns };
                (format!("Split<num_outputs = 2>({name})"), vec![half, half])
            }
            2 => (slice(-(length as i64), i64::MAX, 0), vec![Shape::fixed(length, columns)]),
            3 if columns > 1 => (slice(1, i64::MAX, 1), vec![Shape { columns: columns - 1, ..*shape }]),
            4 => (
                format!("Gather({name}, {})", self.integers(&[start as i64])),
                vec![Shape::fixed(1, columns)],
            ),
            _ => (slice(start as i64, (start + length) as i64, 0), vec![Shape::fixed(length, columns)]),
        };
        Some(self.node(&call, &results))
    }

    fn write_concat(&mut self, (name, shape): &Matrix) -> Option<String> {
        let (axis, mut result, mut operands) = (usize::from(self.below(6) == 0), *shape, name.clone());
        for _ in 0..1 + self.below(2) {
            let (other, part) = self.pick(|other| match axis {
                0 => other.columns == shape.columns,
                _ => (other.batches, other.rows) == (shape.batches, shape.rows),
            })?;
            result = match axis {
                0 => {
                    Shape { batches: result.batches + part.batches, rows: result.rows + part.rows, ..result }
                }
                _ => Shape { columns: result.columns + part.columns, ..result },
            };
            write!(operands, ", {other}").unwrap();
        }
        let is_small = result.least_rows() * result.columns <= 128;
        is_small.then(|| self.node(&format!("Concat<axis = {axis}>({operands})"), &[result]))
    }

    fn write_if(&mut self, (_, shape): &Matrix) -> String {
        let shapes = vec![*shape; 1 + self.below(2)];
        let [yes, no] = [(); 2].map(|()| {
            let (text, results) = self.body(None, &shapes);
            format!("{} () => ({results}) {{\n{text}  }}", self.fresh("branch"))
        });
        self.node(&format!("If(c) <then_branch = {yes}, else_branch = {no}>"), &shapes)
    }

    fn write_loop(&mut self, (name, shape): &Matrix) -> String {
        let [count, on, more, carried, body] =
            ["count", "on", "more", "v", "body"].map(|stem| self.fresh(stem));
        let (text, result) = self.body(Some((carried.clone(), *shape)), &[*shape]);
        let header =
            format!("{body} (int64 {count}, bool {on}, {shape} {carried}) => (bool {more}, {result})");
        let call = format!(
            "Loop(trips, \"\", {name}) <body = {header} {{\n    {more} = Identity({on})\n{text}  }}>"
        );
        self.node(&call, &[*shape])
    }

    /// The nodes of a subgraph, and the list of its results.
    fn body(&mut self, input: Option<Matrix>, shapes: &[Shape]) -> (String, String) {
        let outer = (std::mem::take(&mut self.text), std::mem::take(&mut self.nodes), self.visible.len());
        self.visible.extend(input);
        self.depth += 1;
        let steps = self.below(7);
        self.write_steps(steps);
        let result = |&shape: &Shape| {
            let (source, _) = self.pick(|other| other == shape).unwrap();
            let operator = self.one_of(&["Identity", "Tanh"]);
            declared(&(self.node(&format!("{operator}({source})"), &[shape]), shape))
        };
        let results = shapes.iter().map(result).collect::<Vec<_>>().join(", ");
        self.depth -= 1;
        self.visible.truncate(outer.2);
        self.nodes = outer.1;
        (std::mem::replace(&mut self.text, outer.0), results)
    }
}

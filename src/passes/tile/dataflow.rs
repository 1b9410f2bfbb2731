//! How values flow through a region: its nodes as stages, and the values that they pass on by rows as streams.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::prepare::Statistic;
use super::profile::Step;
use super::quantized::dequantizer;
use super::region::{Axes, Member, Region};
use crate::ir::{Node, Op, Value, ValueId};
use crate::ops::tiling::{Part, tiled_outputs};

pub(super) struct Dataflow<'p, 'm> {
    /// In the order in which they run.
    pub stages: Vec<Stage<'p, 'm>>,
    pub streams: Vec<Stream<'m>>,
    pub sums: Vec<Sum<'p>>,
}

/// A statistic that a loop sums, and the stream that it is of.
#[derive(Clone, Copy)]
pub(super) struct Sum<'p> {
    pub stream: usize,
    pub statistic: &'p Statistic,
}

pub(super) struct Stage<'p, 'm> {
    pub step: &'p Step<'m>,
    pub axes: Axes,
    pub phase: usize,
    /// For each input slot that is cut, its stream.
    pub inputs: SmallVec<[Option<usize>; 4]>,
    pub outputs: SmallVec<[usize; 1]>,
}

pub(super) struct Stream<'m> {
    pub value: Value<'m>,
    /// For each of the region's axes, the value's own. A source that is broadcast may lack one.
    pub axes: SmallVec<[Option<usize>; 2]>,
    pub bytes: u64,
    /// The stage that computes it. `None` for a source, which exists whole before the stages that read it.
    pub producer: Option<usize>,
    /// Whether it must exist whole afterwards.
    pub is_exit: bool,
    pub is_summed: bool,
}

type StreamKey = (ValueId, SmallVec<[Option<usize>; 2]>);

impl<'p, 'm> Dataflow<'p, 'm> {
    /// `None` if a value has no size.
    pub fn of(region: &Region<'p, 'm>) -> Option<Self> {
        let mut flow = Dataflow { stages: Vec::new(), streams: Vec::new(), sums: Vec::new() };
        let mut numbers: FxHashMap<StreamKey, usize> = FxHashMap::default();
        for Member { step, axes } in region.members() {
            let node = region.profile.steps[step].node;
            let mut inputs = SmallVec::new();
            for (slot, input) in node.inputs().enumerate() {
                let cuts = region.cuts(step, &axes, slot);
                inputs.push(match input {
                    Some(input) if cuts.iter().any(Option::is_some) => {
                        Some(flow.stream(region, &mut numbers, (input.id(), cuts), None)?)
                    }
                    _ => None,
                });
            }
            let key = |output: Value| (output.id(), axes.iter().copied().map(Some).collect());
            // Each reader dequantizes its own piece, so the stream stays the quantized one.
            if let (Op::DequantizeLinear, [Some(quantized), rest @ ..]) = (node.op(), &inputs[..])
                && rest.iter().all(Option::is_none)
                && !region.is_exit(node.output(0)?)
            {
                numbers.insert(key(node.output(0)?), *quantized);
                continue;
            }
            let producer = Some(flow.stages.len());
            let outputs =
                tiled_outputs(node).map(|output| flow.stream(region, &mut numbers, key(output?), producer));
            let outputs = outputs.collect::<Option<_>>()?;
            flow.stages.push(Stage {
                step: &region.profile.steps[step],
                axes,
                phase: region.phase(step),
                inputs,
                outputs,
            });
        }
        let has_results = flow.results().next().is_some();
        has_results.then_some(flow)
    }

    fn stream(
        &mut self,
        region: &Region<'p, 'm>,
        numbers: &mut FxHashMap<StreamKey, usize>,
        key: StreamKey,
        producer: Option<usize>,
    ) -> Option<usize> {
        if let Some(&number) = numbers.get(&key) {
            return Some(number);
        }
        let value = region.profile.graph.model().value(key.0);
        let is_exit = producer.is_some() && region.is_exit(value);
        let sum = |statistic| Sum { stream: self.streams.len(), statistic };
        let sums: Vec<Sum> = producer.iter().flat_map(|_| region.statistics_of(value)).map(sum).collect();
        self.sums.extend(&sums);
        self.streams.push(Stream {
            value,
            axes: key.1.clone(),
            bytes: region.profile.bytes(value)?,
            producer,
            is_exit,
            is_summed: !sums.is_empty(),
        });
        numbers.insert(key, self.streams.len() - 1);
        Some(self.streams.len() - 1)
    }

    /// The numbers of the streams that must exist whole afterwards.
    pub fn exits(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.streams.len()).filter(|&stream| self.streams[stream].is_exit)
    }

    /// The same with those that are summed: the streams of which every row must be computed.
    pub fn results(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.streams.len()).filter(|&it| self.streams[it].is_exit || self.streams[it].is_summed)
    }

    /// The numbers of the streams that exist whole before.
    pub fn sources(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.streams.len()).filter(|&stream| self.streams[stream].producer.is_none())
    }

    /// The `DequantizeLinear` that a stage applies to its piece of the stream in this slot.
    pub fn dequantizer(&self, stage: &Stage<'p, 'm>, slot: usize) -> Option<Node<'m>> {
        let (input, stream) = (stage.step.node.input(slot)?, stage.inputs[slot]?);
        if input == self.streams[stream].value { None } else { dequantizer(input) }
    }

    /// The scratch memory of a stage's kernel, if it gives this many bytes of its first output.
    pub fn scratch(&self, stage: &Stage, piece_bytes: f64) -> f64 {
        stage.step.accesses.scratch as f64 * piece_bytes / self.streams[stage.outputs[0]].bytes.max(1) as f64
    }

    /// How many times as large as the piece in this slot its dequantized copy is. 0 if there is none.
    pub fn widening(&self, stage: &Stage<'p, 'm>, slot: usize) -> u64 {
        let width = |value: Option<Value>| Some(value?.element()?.width()? as u64);
        let ratio = |node: Node| Some(width(node.output(0))? / width(node.input(0))?);
        self.dequantizer(stage, slot).and_then(ratio).unwrap_or(0)
    }
}

impl Stage<'_, '_> {
    /// Whether a loop has this in the node's place, for one of its axes.
    pub fn has_part(&self, part: Part) -> bool {
        self.axes.iter().any(|&axis| self.step.sliding(axis).is_some_and(|sliding| sliding.part == part))
    }

    /// The streams that it reads.
    pub fn streams_read(&self) -> impl Iterator<Item = usize> {
        self.inputs.iter().flatten().copied()
    }
}

//! Lists what an unrolled region does, action by action. The estimate and the patch both follow this one list.
//!
//! A piece is split as soon as it exists, at every row where some reader starts or stops. A reader joins
//! the fragments that it needs. So halo rows are handed on and not computed again, and a runtime cannot
//! put off the copy that lets it free the rest.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::bands::{Band, bands};
use super::{axis, tiling};
use crate::ops::tiling::Rows;
use crate::passes::tile::dataflow::{Dataflow, Stream};
use crate::passes::tile::estimate::{Accesses, BackwardWalk, Buffer, BufferInfo, Reuse};
use crate::passes::tile::region::Region;

type Pieces = SmallVec<[usize; 3]>;

#[derive(Default)]
pub(super) struct Program {
    pub pieces: Vec<Piece>,
    pub actions: Vec<Action>,
    /// The most pieces that any node is computed in.
    pub most_pieces: usize,
    /// Whether a band reads what an earlier one computed.
    pub hands_rows_on: bool,
}

/// Some rows of a stream.
pub(super) struct Piece {
    pub stream: usize,
    pub rows: Rows,
}

pub(super) enum Action {
    /// Cuts a piece out of a source.
    Slice(usize),
    /// Runs a stage for some rows. An input slot without a piece reads what the whole node reads.
    Compute {
        stage: usize,
        inputs: SmallVec<[Option<usize>; 4]>,
        outputs: Pieces,
    },
    Split {
        piece: usize,
        fragments: Pieces,
    },
    Join {
        fragments: Pieces,
        piece: usize,
    },
    /// Hands a piece from an earlier phase to this band, once the band before has ended.
    Resume {
        waiting: usize,
        piece: usize,
    },
    /// Ends a band. All of its work leads to these pieces.
    EndBand(Pieces),
    /// Makes an exit whole.
    JoinExit {
        stream: usize,
        fragments: Pieces,
    },
    /// Runs the step of this number, which lies between two phases.
    RunWhole(usize),
}

impl Program {
    pub fn write(region: &Region, flow: &Dataflow, pieces: i64) -> Program {
        let last_phase = flow.stages.iter().map(|stage| stage.phase).max().unwrap_or(0);
        let phases: Vec<Vec<Band>> = (0..=last_phase).map(|phase| bands(flow, phase, pieces)).collect();
        let busy_bands =
            |stage: usize| phases.iter().flatten().filter(|band| !band[stage].is_empty()).count();
        let most_pieces = (0..flow.stages.len()).map(busy_bands).max().unwrap_or(0);
        let mut writer = Writer {
            flow,
            borders: borders(flow, phases.iter().flatten()),
            fragments: vec![Vec::new(); flow.streams.len()],
            at_hand: FxHashMap::default(),
            program: Program { most_pieces, ..Program::default() },
        };
        // The phase after which each exit is joined.
        let due = |exit: usize| match flow.streams[exit].producer {
            Some(stage) if region.is_read_between(flow.streams[exit].value) => flow.stages[stage].phase,
            _ => last_phase,
        };
        let exits: Vec<(usize, usize)> = flow.exits().map(|exit| (exit, due(exit))).collect();
        for (phase, bands) in phases.iter().enumerate() {
            let whole = region.between().filter(|&step| region.phase(step) == phase);
            writer.program.actions.extend(whole.map(Action::RunWhole));
            bands.iter().for_each(|band| writer.band(band));
            for &(stream, _) in exits.iter().filter(|exit| exit.1 == phase) {
                let fragments = Pieces::from_slice(&writer.fragments[stream]);
                writer.program.actions.push(Action::JoinExit { stream, fragments });
            }
        }
        writer.program
    }

    /// The most bytes that are live during the region's span.
    pub fn peak(&self, region: &Region, flow: &Dataflow) -> u64 {
        let profile = region.profile;
        let row_bytes = row_bytes(region, flow);
        let bytes = |piece: usize| {
            let Piece { stream, rows } = &self.pieces[piece];
            row_bytes[*stream].saturating_mul((rows.end - rows.start) as u64)
        };
        let info = |buffer| match buffer {
            Buffer::Value(_) => profile.info(buffer, region.span.end),
            Buffer::Piece(piece) => {
                BufferInfo { bytes: bytes(piece), is_live_out: false, may_be_overwritten: true }
            }
        };
        let unsplit = |step: usize| profile.steps[step].accesses.clone();
        let own = self.actions.iter().map(|action| self.accesses(action, region, flow, bytes));
        let steps = region.before().map(unsplit).chain(own).chain(region.after().map(unsplit));
        let mut walk = BackwardWalk::ending_with(profile.between[region.span.end]);
        steps.rev().map(|accesses| walk.step(&accesses, info)).max().unwrap_or(0)
    }

    /// The arithmetic that is done more than once.
    pub fn extra_arithmetic(&self, flow: &Dataflow) -> u64 {
        let mut rows_read = vec![0; flow.stages.len()];
        for action in &self.actions {
            if let Action::Compute { stage, inputs, .. } = action
                && let Some(&Some(piece)) = inputs.first()
            {
                rows_read[*stage] += self.pieces[piece].rows.end - self.pieces[piece].rows.start;
            }
        }
        let repeating = flow.stages.iter().zip(rows_read).filter(|(stage, _)| tiling(stage).repeats_work());
        let extras = repeating.map(|(stage, read)| {
            let rows = tiling(stage).input_rows;
            (stage.step.arithmetic / rows as u64).saturating_mul((read - rows).max(0) as u64)
        });
        extras.fold(0, u64::saturating_add)
    }

    fn accesses(
        &self,
        action: &Action,
        region: &Region,
        flow: &Dataflow,
        bytes: impl Fn(usize) -> u64,
    ) -> Accesses {
        let whole = |stream: usize| smallvec![Buffer::Value(flow.streams[stream].value.id())];
        let buffers = |pieces: &[usize]| pieces.iter().map(|&piece| Buffer::Piece(piece)).collect::<Vec<_>>();
        let view_over = |stream: usize| {
            let stream = &flow.streams[stream];
            if region.profile.has_views_along(stream.value, axis(stream)) { Reuse::View } else { Reuse::None }
        };
        let mut accesses = Accesses::default();
        match action {
            &Action::Slice(piece) => {
                accesses.reads = whole(self.pieces[piece].stream);
                accesses.writes.push(Buffer::Piece(piece));
            }
            Action::Compute { stage, inputs, outputs } => {
                let stage = &flow.stages[*stage];
                accesses.reuse = stage.step.accesses.reuse;
                accesses.scratch = flow.scratch(stage, bytes(outputs[0]) as f64) as u64;
                accesses.writes.extend(outputs.iter().map(|&piece| Buffer::Piece(piece)));
                for (slot, (input, piece)) in stage.step.node.inputs().zip(inputs).enumerate() {
                    accesses
                        .reads
                        .extend(piece.map(Buffer::Piece).or(input.map(|it| Buffer::Value(it.id()))));
                    accesses.scratch += piece.map_or(0, |piece| bytes(piece) * flow.widening(stage, slot));
                }
            }
            Action::Split { piece, fragments } => {
                accesses.reads.push(Buffer::Piece(*piece));
                accesses.writes = buffers(fragments).into();
                accesses.reuse = view_over(self.pieces[*piece].stream);
            }
            Action::Join { fragments, piece } => {
                accesses.reads = buffers(fragments).into();
                accesses.writes.push(Buffer::Piece(*piece));
            }
            Action::Resume { waiting, piece } => {
                accesses.reads.push(Buffer::Piece(*waiting));
                accesses.writes.push(Buffer::Piece(*piece));
            }
            Action::EndBand(_) => {}
            Action::JoinExit { stream, fragments } => {
                accesses.reads = buffers(fragments).into();
                accesses.writes.extend(whole(*stream));
                accesses.reuse = if self.hands_rows_on { Reuse::None } else { view_over(*stream) };
            }
            Action::RunWhole(step) => accesses = region.profile.steps[*step].accesses.clone(),
        }
        accesses
    }
}

/// For each stream, the bytes of one row.
fn row_bytes(region: &Region, flow: &Dataflow) -> Vec<u64> {
    let rows = |stream: &Stream| region.profile.rows(stream.value, axis(stream));
    flow.streams.iter().map(|stream| stream.bytes / rows(stream).unwrap_or(1).max(1) as u64).collect()
}

/// For each stream, the sorted rows at which some reader starts or stops.
fn borders<'b>(flow: &Dataflow, bands: impl Iterator<Item = &'b Band>) -> Vec<Vec<i64>> {
    let mut borders = vec![Vec::new(); flow.streams.len()];
    for (stage, rows) in bands.flat_map(|band| flow.stages.iter().zip(band)) {
        if !rows.is_empty() {
            let read = tiling(stage).needs(rows);
            stage.streams_read().for_each(|stream| borders[stream].extend([read.start, read.end]));
        }
    }
    for rows in &mut borders {
        rows.sort_unstable();
        rows.dedup();
    }
    borders
}

struct Writer<'f, 'p, 'm> {
    flow: &'f Dataflow<'p, 'm>,
    borders: Vec<Vec<i64>>,
    /// For each stream, consecutive pieces that hold its rows so far.
    fragments: Vec<Vec<usize>>,
    /// The pieces that the present band has made, by stream and rows.
    at_hand: FxHashMap<(usize, Rows), usize>,
    program: Program,
}

impl Writer<'_, '_, '_> {
    fn band(&mut self, band: &Band) {
        self.at_hand.clear();
        // For each stage, its piece if nothing else in this band waits for that.
        let mut last_pieces: Vec<Option<usize>> = vec![None; band.len()];
        for (index, rows) in band.iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
            let stage = &self.flow.stages[index];
            let read = tiling(stage).needs(rows);
            let inputs =
                stage.inputs.iter().map(|stream| Some(self.read((*stream)?, &read, stage.phase))).collect();
            for producer in stage.streams_read().filter_map(|stream| self.flow.streams[stream].producer) {
                if band[producer].start < read.end {
                    last_pieces[producer] = None;
                }
            }
            let outputs: Pieces = stage.outputs.iter().map(|&stream| self.piece(stream, rows)).collect();
            last_pieces[index] = outputs.first().copied();
            self.program.actions.push(Action::Compute { stage: index, inputs, outputs: outputs.clone() });
            outputs.into_iter().for_each(|piece| self.split_at_borders(piece));
        }
        self.program.actions.push(Action::EndBand(last_pieces.into_iter().flatten().collect()));
    }

    fn piece(&mut self, stream: usize, rows: &Rows) -> usize {
        self.at_hand.insert((stream, rows.clone()), self.program.pieces.len());
        self.program.pieces.push(Piece { stream, rows: rows.clone() });
        self.program.pieces.len() - 1
    }

    fn split_at_borders(&mut self, piece: usize) {
        let (stream, rows) = (self.program.pieces[piece].stream, self.program.pieces[piece].rows.clone());
        let borders = &self.borders[stream];
        let later = &borders[borders.partition_point(|&row| row <= rows.start)..];
        let inner = later.iter().copied().take_while(|&row| row < rows.end);
        let cuts: SmallVec<[i64; 4]> = [rows.start].into_iter().chain(inner).chain([rows.end]).collect();
        if cuts.len() == 2 {
            return self.fragments[stream].push(piece);
        }
        let fragments: Pieces = cuts.windows(2).map(|pair| self.piece(stream, &(pair[0]..pair[1]))).collect();
        self.fragments[stream].extend(&fragments);
        self.program.actions.push(Action::Split { piece, fragments });
    }

    /// A piece with these rows, for a stage of this phase.
    fn read(&mut self, stream: usize, rows: &Rows, phase: usize) -> usize {
        if let Some(&piece) = self.at_hand.get(&(stream, rows.clone())) {
            return piece;
        }
        let Some(producer) = self.flow.streams[stream].producer else {
            let piece = self.piece(stream, rows);
            self.program.actions.push(Action::Slice(piece));
            return piece;
        };
        self.program.hands_rows_on = true;
        let all = &self.fragments[stream];
        let place = |row: i64| all.partition_point(|&piece| self.program.pieces[piece].rows.start < row);
        let mut fragments = Pieces::from_slice(&all[place(rows.start)..place(rows.end)]);
        // One fragment that waits is enough to hold back what joins them.
        if self.flow.stages[producer].phase < phase {
            let rows_of = |piece: usize| self.program.pieces[piece].rows.clone();
            if let Some(waiting) = fragments.iter_mut().min_by_key(|piece| rows_of(**piece).count()) {
                let piece = self.piece(stream, &rows_of(*waiting));
                self.program.actions.push(Action::Resume { waiting: *waiting, piece });
                *waiting = piece;
            }
        }
        if let [only] = fragments[..] {
            return only;
        }
        let piece = self.piece(stream, rows);
        self.program.actions.push(Action::Join { fragments, piece });
        piece
    }
}

//! Lists what a split region does, step by step. The estimate and the patch both follow this one script.
//!
//! A piece is split as soon as it exists, at every row where some reader starts or stops. A reader joins
//! the fragments that it needs. So halo rows are handed on and not computed again, and a runtime cannot
//! put off the copy that lets it free the rest.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::bands::{Band, Wiring};
use super::footprint::{Part, Reuse, Room, Traffic, Walk};
use super::region::Region;
use crate::ops::tiling::Rows;

type Pieces = SmallVec<[usize; 3]>;

pub(super) struct Script {
    pub pieces: Vec<Piece>,
    pub actions: Vec<Action>,
    /// The most pieces that any node is computed in.
    pub parts: usize,
    /// Whether a band reads what an earlier one computed.
    pub hands_on: bool,
}

pub(super) struct Piece {
    pub stream: usize,
    pub rows: Rows,
}

pub(super) enum Action {
    /// Cuts a piece out of a source.
    Slice(usize),
    /// Runs a station for some rows. An input slot without a piece reads what the whole node reads.
    Compute {
        station: usize,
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
    /// Ends a band. All of its work leads to these pieces.
    Finish(Pieces),
    /// Makes an exit whole.
    Gather {
        stream: usize,
        fragments: Pieces,
    },
}

impl Script {
    pub fn write(wiring: &Wiring, pieces: i64) -> Script {
        let bands = wiring.bands(pieces);
        let busy = |station: usize| bands.iter().filter(|band| !band[station].is_empty()).count();
        let parts = (0..wiring.stations.len()).map(busy).max().unwrap_or(0);
        let mut writer = Writer {
            wiring,
            borders: borders(wiring, &bands),
            fragments: vec![Vec::new(); wiring.streams.len()],
            at_hand: FxHashMap::default(),
            script: Script { pieces: Vec::new(), actions: Vec::new(), parts, hands_on: false },
        };
        bands.iter().for_each(|band| writer.band(band));
        for (stream, fragments) in writer.fragments.into_iter().enumerate() {
            if wiring.streams[stream].is_exit {
                writer.script.actions.push(Action::Gather { stream, fragments: fragments.into() });
            }
        }
        writer.script
    }

    /// The most bytes that are live during the region's span.
    pub fn peak(&self, region: &Region, wiring: &Wiring) -> u64 {
        let sketch = region.sketch;
        let room = |part| match part {
            Part::Whole(_) => sketch.room(part, region.span.end),
            Part::Piece(piece) => {
                let Piece { stream, rows } = &self.pieces[piece];
                let bytes = wiring.streams[*stream].row_bytes.saturating_mul((rows.end - rows.start) as u64);
                Room { bytes, outlives_walk: false, may_be_overwritten: true }
            }
        };
        let unsplit = |step: usize| sketch.steps[step].traffic.clone();
        let own = self.actions.iter().map(|action| self.traffic(action, region, wiring));
        let steps = region.before().map(unsplit).chain(own).chain(region.after().map(unsplit));
        let mut walk = Walk::ending_with(sketch.between[region.span.end]);
        steps.rev().map(|traffic| walk.step(&traffic, room)).max().unwrap_or(0)
    }

    /// The arithmetic that is done more than once.
    pub fn extra_arithmetic(&self, region: &Region, wiring: &Wiring) -> u64 {
        let mut rows_read = vec![0; wiring.stations.len()];
        for action in &self.actions {
            if let Action::Compute { station, inputs, .. } = action
                && let Some(&Some(piece)) = inputs.first()
            {
                rows_read[*station] += self.pieces[piece].rows.end - self.pieces[piece].rows.start;
            }
        }
        let repeating = wiring.stations.iter().zip(rows_read).filter(|(it, _)| it.tiling.repeats_work());
        let extras = repeating.map(|(station, read)| {
            let (whole, rows) =
                (region.sketch.steps[station.member.step].arithmetic(), station.tiling.input_rows);
            (whole / rows as u64).saturating_mul((read - rows).max(0) as u64)
        });
        extras.fold(0, u64::saturating_add)
    }

    fn traffic(&self, action: &Action, region: &Region, wiring: &Wiring) -> Traffic {
        let stream_of = |piece: usize| &wiring.streams[self.pieces[piece].stream];
        let view_if = |has_views| if has_views { Reuse::View } else { Reuse::None };
        let parts = |pieces: &Pieces| pieces.clone().into_iter().map(Part::Piece);
        let (reads, writes, reuse) = match action {
            &Action::Slice(piece) => (
                smallvec![Part::Whole(stream_of(piece).value.id())],
                smallvec![Part::Piece(piece)],
                Reuse::None,
            ),
            Action::Compute { station, inputs, outputs } => {
                let step = &region.sketch.steps[wiring.stations[*station].member.step];
                let reads = step.node.inputs().zip(inputs);
                let reads = reads
                    .filter_map(|(input, piece)| piece.map(Part::Piece).or(Some(Part::Whole(input?.id()))));
                (reads.collect(), parts(outputs).collect(), step.traffic.reuse)
            }
            Action::Split { piece, fragments } => (
                smallvec![Part::Piece(*piece)],
                parts(fragments).collect(),
                view_if(stream_of(*piece).has_views),
            ),
            Action::Join { fragments, piece } => {
                (parts(fragments).collect(), smallvec![Part::Piece(*piece)], Reuse::None)
            }
            Action::Finish(_) => return Traffic::default(),
            Action::Gather { stream, fragments } => {
                let stream = &wiring.streams[*stream];
                let reuse = view_if(stream.has_views && !self.hands_on);
                (parts(fragments).collect(), smallvec![Part::Whole(stream.value.id())], reuse)
            }
        };
        Traffic { reads, writes, reuse, inner: 0 }
    }
}

/// For each stream, the sorted rows at which some reader starts or stops.
fn borders(wiring: &Wiring, bands: &[Band]) -> Vec<Vec<i64>> {
    let mut borders = vec![Vec::new(); wiring.streams.len()];
    for (station, rows) in bands.iter().flat_map(|band| wiring.stations.iter().zip(band)) {
        let read = station.tiling.needs(rows);
        for &stream in station.inputs.iter().flatten().filter(|_| !rows.is_empty()) {
            borders[stream].extend([read.start, read.end]);
        }
    }
    for rows in &mut borders {
        rows.sort_unstable();
        rows.dedup();
    }
    borders
}

struct Writer<'w, 's, 'm> {
    wiring: &'w Wiring<'s, 'm>,
    borders: Vec<Vec<i64>>,
    /// For each stream, consecutive pieces that hold its rows so far.
    fragments: Vec<Vec<usize>>,
    /// The pieces that the present band has made, by stream and rows.
    at_hand: FxHashMap<(usize, Rows), usize>,
    script: Script,
}

impl Writer<'_, '_, '_> {
    fn band(&mut self, band: &Band) {
        self.at_hand.clear();
        let mut loose_ends: Vec<Option<usize>> = vec![None; band.len()];
        for (index, rows) in band.iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
            let station = &self.wiring.stations[index];
            let read = station.tiling.needs(rows);
            let inputs = station.inputs.iter().map(|stream| Some(self.read((*stream)?, &read))).collect();
            for producer in station.inputs.iter().flatten().filter_map(|&it| self.wiring.streams[it].producer)
            {
                if band[producer].start < read.end {
                    loose_ends[producer] = None;
                }
            }
            let outputs: Pieces = station.outputs.iter().map(|&stream| self.piece(stream, rows)).collect();
            loose_ends[index] = outputs.first().copied();
            self.script.actions.push(Action::Compute { station: index, inputs, outputs: outputs.clone() });
            outputs.into_iter().for_each(|piece| self.fragment(piece));
        }
        self.script.actions.push(Action::Finish(loose_ends.into_iter().flatten().collect()));
    }

    fn piece(&mut self, stream: usize, rows: &Rows) -> usize {
        self.at_hand.insert((stream, rows.clone()), self.script.pieces.len());
        self.script.pieces.push(Piece { stream, rows: rows.clone() });
        self.script.pieces.len() - 1
    }

    fn fragment(&mut self, piece: usize) {
        let (stream, rows) = (self.script.pieces[piece].stream, self.script.pieces[piece].rows.clone());
        let borders = &self.borders[stream];
        let later = &borders[borders.partition_point(|&row| row <= rows.start)..];
        let inner = later.iter().copied().take_while(|&row| row < rows.end);
        let cuts: SmallVec<[i64; 4]> = [rows.start].into_iter().chain(inner).chain([rows.end]).collect();
        if cuts.len() == 2 {
            return self.fragments[stream].push(piece);
        }
        let fragments: Pieces = cuts.windows(2).map(|pair| self.piece(stream, &(pair[0]..pair[1]))).collect();
        self.fragments[stream].extend(&fragments);
        self.script.actions.push(Action::Split { piece, fragments });
    }

    fn read(&mut self, stream: usize, rows: &Rows) -> usize {
        if let Some(&piece) = self.at_hand.get(&(stream, rows.clone())) {
            return piece;
        }
        if self.wiring.streams[stream].producer.is_none() {
            let piece = self.piece(stream, rows);
            self.script.actions.push(Action::Slice(piece));
            return piece;
        }
        self.script.hands_on = true;
        let all = &self.fragments[stream];
        let place = |row: i64| all.partition_point(|&piece| self.script.pieces[piece].rows.start < row);
        let fragments = Pieces::from_slice(&all[place(rows.start)..place(rows.end)]);
        if let [only] = fragments[..] {
            return only;
        }
        let piece = self.piece(stream, rows);
        self.script.actions.push(Action::Join { fragments, piece });
        piece
    }
}

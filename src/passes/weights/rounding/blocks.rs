//! 4 bits in blocks: each run of 32 elements down a column of a matrix has a scale and a zero point.

use std::io;

use bytes::Bytes;

use super::search::{self, BLOCK, LARGEST_CODE};
use super::{at_least, at_most, made, nearest_byte, nearest_integer, storable};
use crate::ir::{Block, Blocks, ElementType, Recipe, Tensor};
use crate::ops::floats::{of_singles, singles};
use crate::parallel;

/// The rows and columns of grids that a worker fits at once. A transposed matrix is read fastest in squares.
const FLAT_TILE: [usize; 2] = [1, 4096];
const SQUARE_TILE: [usize; 2] = [16, 512];

/// A scale and a zero point for each block, as `[blocks, columns]`. They take a thirtieth of the matrix.
pub(super) struct Grids {
    pub scales: Tensor,
    /// A byte for each.
    pub zero_points: Tensor,
    /// The largest magnitude in the matrix, or NaN. If it is not finite, the grids mean nothing.
    pub peak: f32,
}

impl Grids {
    /// Reads the matrix, whose columns are whole blocks, on all cores. `element` is the type of the scales.
    pub fn fitting(matrix: &Tensor, element: ElementType) -> io::Result<Self> {
        let (rows, columns) = (matrix.dims()[0] as usize, matrix.dims()[1] as usize);
        let dims = [(rows / BLOCK) as u64, columns as u64];
        let flat = [(FLAT_TILE[1] / columns).max(FLAT_TILE[0]), FLAT_TILE[1]];
        let tiles = Blocks::of_size(&dims, if matrix.is_transposed() { &SQUARE_TILE } else { &flat });
        let fit = |number| {
            let tile = tiles.get(number);
            let covered = tile.0[0].start * BLOCK..tile.0[0].end * BLOCK;
            let part = matrix.part(&tile.with(0, covered))?;
            let mut fits = search::fit(&singles(&part).ok_or(io::ErrorKind::Unsupported)?, tile.0[1].len());
            fits.scales.iter_mut().for_each(|scale| *scale = storable(*scale, element));
            Ok((tile, fits))
        };
        let count = dims.iter().product::<u64>() as usize;
        let (mut scales, mut zero_points, mut peak_bits) = (vec![0f32; count], vec![0u8; count], 0);
        parallel::in_order(tiles.count(), fit, |(tile, fits)| {
            let target = bytemuck::cast_slice_mut(&mut scales);
            tile.paste(bytemuck::cast_slice(&fits.scales), size_of::<f32>(), &dims, target);
            tile.paste(&fits.zero_points, 1, &dims, &mut zero_points);
            peak_bits = fits.peak.to_bits().max(peak_bits);
            Ok::<(), io::Error>(())
        })?;
        Ok(Grids {
            scales: made(of_singles(element, &dims, scales.into()))?,
            zero_points: made(Tensor::new(&dims, zero_points))?,
            peak: f32::from_bits(peak_bits),
        })
    }

    /// A byte for each element of the matrix.
    pub fn codes(&self, matrix: Tensor) -> Option<Tensor> {
        let sources = vec![matrix.clone(), self.scales.clone(), self.zero_points.clone()];
        Tensor::from_recipe(ElementType::Uint8, matrix.dims(), sources, Codes)
    }
}

/// Its sources are the matrix, the scales and the zero points.
struct Codes;

impl Recipe for Codes {
    fn compute(&self, sources: &[Tensor], block: &Block) -> io::Result<Bytes> {
        let (rows, columns) = (block.0[0].clone(), block.0[1].len());
        let first_grid = rows.start / BLOCK;
        let grids = block.with(0, first_grid..rows.end.div_ceil(BLOCK));
        let (weights, scales) = (sources[0].part(block)?, sources[1].part(&grids)?);
        let (weights, scales) = singles(&weights).zip(singles(&scales)).ok_or(io::ErrorKind::Unsupported)?;
        let zero_points: Vec<f32> = sources[2].read(&grids)?.iter().map(|&point| point.into()).collect();

        let mut codes = Vec::with_capacity(weights.len());
        for (row, weights) in rows.zip(weights.chunks_exact(columns)) {
            let start = (row / BLOCK - first_grid) * columns;
            let grids = scales[start..].iter().zip(&zero_points[start..]);
            codes.extend(weights.iter().zip(grids).map(|(weight, (scale, zero_point))| {
                nearest_byte(at_most(
                    at_least(nearest_integer(weight / scale) + zero_point, 0.0),
                    LARGEST_CODE,
                ))
            }));
        }
        Ok(codes.into())
    }
}

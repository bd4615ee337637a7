//! The tasks that a reduction, concatenation or transposition is cut into. Each runs on the CPU or as CUDA
//! kernels, with the same result bit for bit, NaN payloads aside. Those for packed values are in leaf_task.rs.

use crate::memory::Region;
use crate::model::{Fold, Op, Type};

/// The most operands or pieces in one task, whose addresses must all fit in a kernel's parameters.
pub const MAX_OPERANDS: usize = 64;

#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub region: Region,
    /// It holds real numbers, of the part type, and joins a complex fold. As in MATLAB, it then adds to
    /// the real part alone, or scales both parts. Where it starts the fold, it stands for x + 0i.
    pub real: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Output {
    /// Accumulators as they are, for a later task.
    Carry(Region),
    /// Finished elements: a mean is divided by `source_count`, and half floats are rounded.
    Result { region: Region, source_count: u64 },
}

/// Sets each output element to the left fold of the carry, if any, and then the operands.
#[derive(Clone, Copy, Debug)]
pub struct FoldTask<'a> {
    pub fold: Fold,
    /// May be the output's own region, unless the output holds half floats, which are narrower.
    pub carry: Option<Region>,
    /// At most [`MAX_OPERANDS`]. There may be none if there is a carry.
    pub operands: &'a [Operand],
    pub output: Output,
    pub element_count: usize,
}

impl FoldTask<'_> {
    pub fn output_region(&self) -> Region {
        let (Output::Carry(region) | Output::Result { region, .. }) = self.output;
        region
    }

    /// Each region, and how many of its bytes are touched.
    pub fn footprint(&self) -> impl Iterator<Item = (Region, usize)> {
        let element = self.fold.element;
        let operands =
            self.operands.iter().map(move |it| (it.region, if it.real { element.part() } else { element }));
        let carry = self.carry.map(|carry| (carry, self.fold.accumulator()));
        let all = operands.chain(carry).chain([(self.output_region(), self.output_type())]);
        all.map(|(region, element)| (region, self.element_count.saturating_mul(element.size_bytes())))
    }

    pub fn output_type(&self) -> Type {
        match self.output {
            Output::Carry(_) => self.fold.accumulator(),
            Output::Result { .. } => self.fold.result(),
        }
    }

    pub fn divisor(&self) -> f64 {
        match (self.fold.op, self.output) {
            (Op::Mean, Output::Result { source_count, .. }) => source_count as f64,
            _ => 1.0,
        }
    }

    pub fn is_real(&self, operand: &Operand) -> bool {
        operand.real && self.fold.element.is_complex()
    }
}

/// Consecutive elements of one source. The first in `source` is number `first` of its source, and
/// number `n` goes `(n / width) * pitch + n % width` elements into `target`.
#[derive(Clone, Copy, Debug)]
pub struct Piece {
    pub source: Region,
    /// It holds real numbers, of the part type, which gain an imaginary part of +0.
    pub real: bool,
    pub first: usize,
    pub element_count: usize,
    pub width: usize,
    pub target: Region,
}

/// Copies pieces into rows of a target that lie `pitch` elements apart.
#[derive(Clone, Copy, Debug)]
pub struct ConcatTask<'a> {
    pub element: Type,
    pub pitch: usize,
    /// From 1 to [`MAX_OPERANDS`].
    pub pieces: &'a [Piece],
}

impl ConcatTask<'_> {
    /// Each region, and how many of its bytes are reached.
    pub fn footprint(&self) -> impl Iterator<Item = (Region, usize)> {
        self.pieces.iter().filter(|piece| piece.element_count > 0).flat_map(|piece| {
            let stored = if piece.real { self.element.part() } else { self.element };
            let last = piece.first + piece.element_count - 1;
            let reach =
                (last / piece.width).saturating_mul(self.pitch).saturating_add(last % piece.width + 1);
            [
                (piece.source, piece.element_count.saturating_mul(stored.size_bytes())),
                (piece.target, reach.saturating_mul(self.element.size_bytes())),
            ]
        })
    }

    /// The pieces that aren't empty, each restated to start in its first row. One that lands in a single
    /// stretch of the target becomes one whole row, so that its old width can't narrow the accesses.
    pub fn simplified_pieces(&self) -> Vec<Piece> {
        let skip = |target: Region, count: usize| {
            target.skip(count * self.element.size_bytes()).expect("its footprint was checked")
        };
        let simplify = |piece: &Piece| {
            let (row, first) = (piece.first / piece.width, piece.first % piece.width);
            let target = skip(piece.target, row * self.pitch);
            let piece = Piece { real: piece.real && self.element.is_complex(), first, target, ..*piece };
            match piece.width == self.pitch || first + piece.element_count <= piece.width {
                true => Piece { first: 0, width: piece.element_count, target: skip(target, first), ..piece },
                false => piece,
            }
        };
        self.pieces.iter().filter(|piece| piece.element_count > 0).map(simplify).collect()
    }
}

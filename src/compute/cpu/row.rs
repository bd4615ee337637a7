//! Folds one row of elements at a time, with accumulators that stay in the nearest cache.

use std::ops::Range;
use std::{ptr, slice};

use super::loops::{divide_f32, divide_f64};
use super::row_rules::{Absorption, Addition, narrowing, round_to_integer, widening, working_type};
use crate::compute::leaf_task::Ending;
use crate::model::{FoldRule, Type, integer_limits};

pub const ROW_ELEMENTS: usize = 2048;

/// Where the elements of a row lie.
#[derive(Clone, Copy)]
pub struct Line {
    pub address: usize,
    pub stride: isize,
}

impl Line {
    /// Of a dense array, from element `first` on.
    pub fn dense(address: usize, element: Type, first: usize) -> Self {
        Self { address: address + first * element.size_bytes(), stride: element.size_bytes() as isize }
    }

    /// # Safety
    /// Both have `count` elements, and are apart.
    unsafe fn copy_to(self, target: Line, element: Type, count: usize) {
        let size = element.size_bytes();
        // SAFETY: the caller's promise. A size that is a constant makes the copy inline.
        unsafe {
            match size {
                _ if [self.stride, target.stride] == [size as isize; 2] => {
                    self.copy_each(target, count * size, 1)
                }
                1 => self.copy_each(target, 1, count),
                2 => self.copy_each(target, 2, count),
                4 => self.copy_each(target, 4, count),
                8 => self.copy_each(target, 8, count),
                _ => self.copy_each(target, 16, count),
            }
        }
    }

    #[inline(always)]
    unsafe fn copy_each(self, target: Line, size_bytes: usize, count: usize) {
        for at in 0..count as isize {
            let [from, to] = [self, target].map(|line| line.address.wrapping_add_signed(at * line.stride));
            // SAFETY: the promise of `copy_to`.
            unsafe { ptr::copy_nonoverlapping(from as *const u8, to as *mut u8, size_bytes) }
        }
    }
}

/// Every method needs lines that are valid for the elements that it is given, and IEEE arithmetic.
pub struct Row {
    rule: FoldRule,
    working: Type,
    count: usize,
    has_started: bool,
    _memory: Vec<u128>,
    totals: usize,
    weights: Option<usize>,
    /// Elements of an operand or of the output, side by side.
    gathered: usize,
    /// An operand's, in the working type.
    widened: usize,
}

impl Row {
    /// For rows of up to `most_elements`.
    pub fn new(rule: FoldRule, counts_weights: bool, most_elements: usize) -> Self {
        const CACHE_LINE_BYTES: usize = 64;
        let each_bytes = (most_elements * size_of::<u128>()).next_multiple_of(CACHE_LINE_BYTES);
        let mut memory = vec![0_u128; (4 * each_bytes + CACHE_LINE_BYTES) / size_of::<u128>()];
        let start = (memory.as_mut_ptr() as usize).next_multiple_of(CACHE_LINE_BYTES);
        let [totals, weights, gathered, widened] = [0, 1, 2, 3].map(|at| start + at * each_bytes);
        let (working, weights) = (working_type(rule.accumulator), counts_weights.then_some(weights));
        Self {
            rule,
            working,
            count: 0,
            has_started: false,
            _memory: memory,
            totals,
            weights,
            gathered,
            widened,
        }
    }

    /// Starts a row of `count` elements.
    pub unsafe fn begin(&mut self, count: usize, carry: Option<Line>, carried_weights: Option<Line>) {
        (self.count, self.has_started) = (count, carry.is_some());
        let size_bytes = count * self.working.size_bytes();
        // SAFETY: the caller's promise, and the rest is the row's own memory.
        unsafe {
            if let Some(carry) = carry {
                let values = self.widen(carry, self.rule.accumulator, count);
                ptr::copy_nonoverlapping(values as *const u8, self.totals as *mut u8, size_bytes);
            }
            match (self.weights, carried_weights) {
                (None, _) => {}
                (Some(own), Some(carried)) => {
                    carried.copy_to(Line::dense(own, Type::F64, 0), Type::F64, count)
                }
                (Some(own), None) => {
                    ptr::write_bytes(self.totals as *mut u8, 0, size_bytes);
                    self.numbers::<f64>(own).fill(-1.0);
                }
            }
        }
    }

    /// Folds in an operand that covers `elements` of the row. The line starts at the first of those.
    pub unsafe fn absorb(&mut self, elements: Range<usize>, line: Line, element: Type, weight: f64) {
        // SAFETY: the caller's promise, and the rest is the row's own memory.
        unsafe {
            let absorption = Absorption {
                totals: self.totals + elements.start * self.working.size_bytes(),
                weights: self.weights.map(|weights| weights + elements.start * size_of::<f64>()),
                starts: !self.has_started,
                values: self.widen(line, element, elements.len()),
                is_complex: element.is_complex(),
                weight,
                count: elements.len(),
            };
            absorption.apply(self.rule);
        }
        self.has_started = true;
    }

    /// Adds dense operands that cover the row, of a type for which there is a sum's task.
    pub unsafe fn add(&mut self, operands: &[usize], element: Type, weights: &[f64]) {
        let count = if element.is_complex() { 2 * self.count } else { self.count };
        // SAFETY: the caller's promise, and the rest is the row's own memory.
        unsafe {
            if !std::mem::replace(&mut self.has_started, true) {
                // Adding to -0 changes nothing, not even the sign of a zero.
                match self.working.part() {
                    Type::F32 => slice::from_raw_parts_mut(self.totals as *mut f32, count).fill(-0.0),
                    _ => slice::from_raw_parts_mut(self.totals as *mut f64, count).fill(-0.0),
                }
                self.weights.inspect(|&own| self.numbers::<f64>(own).fill(0.0));
            }
            Addition {
                totals: self.totals,
                running_weights: self.weights,
                operands,
                weights,
                element,
                count,
            }
            .apply(self.rule);
        }
    }

    pub unsafe fn end(&mut self, ending: Ending, output: Line, output_weights: Option<Line>) {
        let (element, count, mut from) = (ending.element(self.rule), self.count, self.totals);
        // SAFETY: the caller's promise, and the rest is the row's own memory.
        unsafe {
            if let (Some(own), Some(output)) = (self.weights, output_weights) {
                Line::dense(own, Type::F64, 0).copy_to(output, Type::F64, count);
            }
            if let Some(divisor) = ending.divisor(self.rule) {
                self.divide(divisor);
            }
            if let (Type::F64, Some(limits)) = (self.working, integer_limits(element)) {
                for bits in self.numbers::<u64>(from) {
                    *bits = round_to_integer(f64::from_bits(*bits), self.rule.saturate, limits);
                }
            }
            if let Some(narrow) = narrowing(element) {
                narrow(from, self.gathered, count);
                from = self.gathered;
            }
            Line::dense(from, element, 0).copy_to(output, element, count);
        }
    }

    /// The address of the line's elements, dense and with the working type's parts.
    unsafe fn widen(&self, line: Line, element: Type, count: usize) -> usize {
        let (part, mut address) = (element.part(), line.address);
        // SAFETY: the caller's promise, and the rest is the row's own memory.
        unsafe {
            if line.stride != element.size_bytes() as isize {
                line.copy_to(Line::dense(self.gathered, element, 0), element, count);
                address = self.gathered;
            }
            widening(part, self.working.part()).map_or(address, |widen| {
                widen(address, self.widened, if element.is_complex() { 2 * count } else { count });
                self.widened
            })
        }
    }

    unsafe fn divide(&self, divisor: f64) {
        let parts = if self.working.is_complex() { 2 } else { 1 };
        // SAFETY: it is all the row's own memory.
        unsafe {
            match (self.working, self.weights) {
                (Type::F32 | Type::ComplexF32, None) => divide_f32(self.totals, divisor, parts * self.count),
                (Type::F64 | Type::ComplexF64, None) => divide_f64(self.totals, divisor, parts * self.count),
                (Type::F32, Some(by)) => self.divide_each(by, |x: f32, by| x / by as f32),
                (Type::F64, Some(by)) => self.divide_each(by, |x: f64, by| x / by),
                (Type::ComplexF32, Some(by)) => {
                    self.divide_each(by, |z: [f32; 2], by| z.map(|x| x / by as f32))
                }
                (Type::ComplexF64, Some(by)) => self.divide_each(by, |z: [f64; 2], by| z.map(|x| x / by)),
                _ => {}
            }
        }
    }

    unsafe fn divide_each<A: Copy>(&self, weights: usize, divide: impl Fn(A, f64) -> A) {
        // SAFETY: the totals are `A`s, and apart from the weights.
        let (totals, weights) = unsafe { (self.numbers::<A>(self.totals), self.numbers::<f64>(weights)) };
        for (total, &mut weight) in totals.iter_mut().zip(weights) {
            *total = divide(*total, if weight < 0.0 { 1.0 } else { weight });
        }
    }

    /// One for each element, at an address of the row's own that nothing else borrows.
    unsafe fn numbers<'a, T>(&self, address: usize) -> &'a mut [T] {
        // SAFETY: the caller's promise, and the memory is initialised.
        unsafe { slice::from_raw_parts_mut(address as *mut T, self.count) }
    }
}

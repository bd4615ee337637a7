//! Vectorised loops that apply a rule for one element to memory.

use std::mem::MaybeUninit;
use std::slice;

use half::f16;
use half::slice::HalfFloatSliceExt;

pub type Convert = unsafe fn(from: usize, to: usize, count: usize);
/// `to` may be `left`.
pub type Combine = unsafe fn(left: usize, operands: &[usize], to: usize, count: usize);
pub type Divide = unsafe fn(parts: usize, divisor: f64, count: usize);

/// Runs `work` as compiled for AVX2, if the CPU has it. The closure must be `#[inline(always)]`.
#[inline(always)]
pub fn vectorised(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2(work: impl FnOnce()) {
            work()
        }
        // SAFETY: the CPU has AVX2.
        return unsafe { with_avx2(work) };
    }
    work()
}

/// # Safety
/// `parts` has `count` aligned `f32`s.
pub unsafe fn divide_f32(parts: usize, divisor: f64, count: usize) {
    // SAFETY: the contract is the caller's.
    let parts = unsafe { slice::from_raw_parts_mut(parts as *mut f32, count) };
    parts.iter_mut().for_each(|part| *part /= divisor as f32);
}

/// # Safety
/// `parts` has `count` aligned `f64`s.
pub unsafe fn divide_f64(parts: usize, divisor: f64, count: usize) {
    // SAFETY: the contract is the caller's.
    let parts = unsafe { slice::from_raw_parts_mut(parts as *mut f64, count) };
    parts.iter_mut().for_each(|part| *part /= divisor);
}

/// # Safety
/// `from` and `to` each have `count` aligned elements, and don't overlap.
pub unsafe fn convert<From: Copy, To>(from: usize, to: usize, count: usize, rule: impl Fn(From) -> To) {
    // SAFETY: the contract is the caller's.
    let (from, to) = unsafe { slices::<From, MaybeUninit<To>>(from, to, count) };
    vectorised(
        #[inline(always)]
        || {
            for (to, from) in to.iter_mut().zip(from) {
                to.write(rule(*from));
            }
        },
    );
}

/// # Safety
/// As for [`convert`].
pub unsafe fn narrow_f16(from: usize, to: usize, count: usize) {
    // SAFETY: the contract is the caller's.
    let (from, to) = unsafe { slices::<f32, f16>(from, to, count) };
    to.convert_from_f32_slice(from);
}

/// # Safety
/// As for [`convert`], while the slices live.
unsafe fn slices<'a, From, To>(from: usize, to: usize, count: usize) -> (&'a [From], &'a mut [To]) {
    // SAFETY: the contract is the caller's.
    unsafe {
        (slice::from_raw_parts(from as *const From, count), slice::from_raw_parts_mut(to as *mut To, count))
    }
}

/// # Safety
/// `left` and `to` have `count` aligned `A`s and each operand as many `B`s. Nothing overlaps `to`, unless
/// `left` is `to`.
pub unsafe fn combine<A: Copy, B: Copy>(
    left: usize,
    operands: &[usize],
    to: usize,
    count: usize,
    rule: impl Fn(A, B) -> A,
) {
    // SAFETY: the contract is the caller's.
    unsafe { combine_each(left, operands, to, count, |_| &rule) }
}

/// # Safety
/// As for [`combine`]. `rule_of` gives the rule for the operand with that index.
pub unsafe fn combine_each<A: Copy, B: Copy, Rule: Fn(A, B) -> A>(
    left: usize,
    operands: &[usize],
    to: usize,
    count: usize,
    rule_of: impl Fn(usize) -> Rule,
) {
    // SAFETY: the contract is the caller's, and each call goes on where the last stopped.
    vectorised(
        #[inline(always)]
        || unsafe {
            // A block is 256 bytes, which is half of the AVX2 registers.
            let done = match size_of::<A>() {
                1 => combine_blocks::<A, B, _, 256>(left, operands, to, 0, count, &rule_of),
                2 => combine_blocks::<A, B, _, 128>(left, operands, to, 0, count, &rule_of),
                4 => combine_blocks::<A, B, _, 64>(left, operands, to, 0, count, &rule_of),
                8 => combine_blocks::<A, B, _, 32>(left, operands, to, 0, count, &rule_of),
                _ => combine_blocks::<A, B, _, 16>(left, operands, to, 0, count, &rule_of),
            };
            combine_blocks::<A, B, _, 1>(left, operands, to, done, count, &rule_of);
        },
    );
}

/// Takes each whole block of `N` elements from `start` on through all the operands. Returns where it stopped.
///
/// # Safety
/// As for [`combine`].
#[inline(always)]
unsafe fn combine_blocks<A: Copy, B: Copy, Rule: Fn(A, B) -> A, const N: usize>(
    left: usize,
    operands: &[usize],
    to: usize,
    mut start: usize,
    count: usize,
    rule_of: &impl Fn(usize) -> Rule,
) -> usize {
    while start + N <= count {
        // SAFETY: the block lies within `count`, and is copied out of `left` before `to` is written.
        unsafe {
            let mut totals = (left as *const A).add(start).cast::<[A; N]>().read();
            for (index, &operand) in operands.iter().enumerate() {
                let rule = rule_of(index);
                let values = &*(operand as *const B).add(start).cast::<[B; N]>();
                for (total, value) in totals.iter_mut().zip(values) {
                    *total = rule(*total, *value);
                }
            }
            (to as *mut A).add(start).cast::<[A; N]>().write(totals);
        }
        start += N;
    }
    start
}

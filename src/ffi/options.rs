//! Reading `gpuferry_options`, as any release's header has it. Each function needs its pointer to be NULL or valid.

use std::mem::{MaybeUninit, offset_of};
use std::slice;
use std::time::Duration;

use super::constants::*;
use super::convert;
use super::tree_handle::gpuferry_tree;
use super::types::{gpuferry_options, gpuferry_slice};
use crate::api::unstable::{bail, error};
use crate::api::{Lifetime, Options, Result, Routes, Slice, Step, Ticket};

pub unsafe fn read_options<'a>(pointer: *const gpuferry_options) -> Result<Options<'a>> {
    const FLAGS: u32 = GPUFERRY_RELEASE
        | GPUFERRY_SATURATE
        | GPUFERRY_OMIT_NAN
        | GPUFERRY_WRITABLE
        | GPUFERRY_NO_REPLACE
        | GPUFERRY_ANY_ORDER
        | GPUFERRY_FLOAT8
        | GPUFERRY_TREES
        | GPUFERRY_RETURN_EARLY
        | GPUFERRY_RANKS_FROM_1;
    if pointer.is_null() {
        return Ok(Options::new().any_order(false).refuse_trees(true));
    }
    // SAFETY: the caller's promise.
    let given = unsafe { read_any_version(pointer) }?;
    if given.flags & !FLAGS != 0 {
        bail!(InvalidArgument, "options.flags has the unknown flag {:#x}", given.flags & !FLAGS);
    }
    let has = |flag: u32| given.flags & flag != 0;
    // SAFETY: the caller's promise covers the struct's pointers.
    let (options, after, wait) = unsafe {
        (
            Options::new().stream(given.stream).return_early(has(GPUFERRY_RETURN_EARLY)),
            convert::text(given.after, "options.after")?,
            given.wait.as_ref(),
        )
    };
    let options = options
        .release(has(GPUFERRY_RELEASE))
        .saturate(has(GPUFERRY_SATURATE))
        .omit_nan(has(GPUFERRY_OMIT_NAN))
        .writable(has(GPUFERRY_WRITABLE))
        .replace(!has(GPUFERRY_NO_REPLACE))
        .count_ranks_from_1(has(GPUFERRY_RANKS_FROM_1))
        .any_order(has(GPUFERRY_ANY_ORDER))
        .refuse_trees(!has(GPUFERRY_TREES))
        .timeout(u64::try_from(given.timeout_ms).map_or(Duration::MAX, Duration::from_millis))
        .routes(Routes::allowed(given.routes)?);
    let options = match given.lifetime {
        GPUFERRY_LIFETIME_AUTO => options,
        GPUFERRY_LIFETIME_PROCESS => options.lifetime(Lifetime::Process),
        GPUFERRY_LIFETIME_SPACE => options.lifetime(Lifetime::Space),
        GPUFERRY_LIFETIME_KEPT => options.lifetime(Lifetime::Kept),
        other => bail!(InvalidArgument, "options.lifetime is {other}, which is no lifetime"),
    };
    let after = after.map(Ticket::parse).transpose().map_err(|cause| cause.within("options.after"))?;
    let options = after.map_or(options, |ticket| options.after(ticket));
    // SAFETY: the caller's promise covers the struct's pointers.
    unsafe { with_fold_options(wait.map_or(options, |wait| options.pause(&wait.0)), &given) }
}

unsafe fn with_fold_options<'a>(mut options: Options<'a>, given: &gpuferry_options) -> Result<Options<'a>> {
    // SAFETY: the caller's promise.
    unsafe {
        if let Some(weights) = list(given.weights, given.weight_count, "options.weights")? {
            options = options.weights(weights);
        }
        if let Some(&id) = given.id.as_ref() {
            options = options.id(id);
        }
        if let Some(operations) = given.operations.cast::<gpuferry_tree>().as_ref() {
            options = options.operations(operations.tree()?);
        }
        match (
            list(given.at, given.at_length, "options.at")?,
            list(given.shape, given.shape_length, "options.shape")?,
        ) {
            (Some(at), shape) => options = options.tiles(at, shape.unwrap_or_default()),
            (None, Some(_)) => {
                bail!(InvalidArgument, "options.shape is that of a tiled result, but options.at is NULL")
            }
            (None, None) => {}
        }
    }
    Ok(if given.r#type == 0 { options } else { options.element(convert::element(given.r#type, "options")?) })
}

/// The branch and the box that the options of one export's read ask for.
#[derive(Default)]
pub struct Selected<'a> {
    path: Vec<Step<'a>>,
    part: Option<Vec<Slice>>,
}

impl Selected<'_> {
    pub unsafe fn read(pointer: *const gpuferry_options) -> Result<Self> {
        let slice = |&gpuferry_slice { first, count, step }: &gpuferry_slice| match (
            u64::try_from(first),
            u64::try_from(count),
        ) {
            (_, Err(_)) => Ok(Slice::All),
            (Ok(first), Ok(count)) => {
                Ok(Slice::Range { first, count, step: if step == 0 { 1 } else { step } })
            }
            (Err(_), _) => bail!(InvalidArgument, "options.part starts at {first}, but indices count from 0"),
        };
        // SAFETY: the caller's promise, which covers the struct's pointers.
        unsafe {
            let Some(given) = (!pointer.is_null()).then(|| read_any_version(pointer)).transpose()? else {
                return Ok(Self::default());
            };
            let step = |&name: &*const _| {
                let name = convert::text(name, "a key of options.path")?;
                name.map(Step::Name).ok_or_else(|| error!(InvalidArgument, "a key of options.path is NULL"))
            };
            let path = list(given.path, given.path_length, "options.path")?.unwrap_or_default();
            let part = list(given.part, given.part_length, "options.part")?;
            Ok(Self {
                path: path.iter().map(step).collect::<Result<_>>()?,
                part: part.map(|part| part.iter().map(slice).collect()).transpose()?,
            })
        }
    }

    pub fn add_to<'a>(&'a self, options: Options<'a>) -> Options<'a> {
        self.part.as_ref().map_or(options, |part| options.part(part)).path(&self.path)
    }
}

/// `None` if both are zero.
unsafe fn list<'a, T>(pointer: *const T, length: usize, what: &str) -> Result<Option<&'a [T]>> {
    /// Tiles have the most: an index for each key and axis.
    const MAX_LENGTH: usize = 1 << 22;
    match (pointer.is_null(), length) {
        (true, 0) => Ok(None),
        (true, _) => bail!(InvalidArgument, "{what} is NULL, but its length is {length}"),
        (false, 0) => bail!(InvalidArgument, "{what} is given, but its length is 0"),
        // SAFETY: the caller's promise.
        (false, ..=MAX_LENGTH) => Ok(Some(unsafe { slice::from_raw_parts(pointer, length) })),
        _ => bail!(Limit, "{what} has a length of {length}, and the limit is {MAX_LENGTH}"),
    }
}

/// For a call that tells its caller a type.
pub unsafe fn read_describing_options<'a>(pointer: *const gpuferry_options) -> Result<Options<'a>> {
    // SAFETY: the caller's promise.
    unsafe { Ok(read_options(pointer)?.refuse_float8(!knows_float8(pointer)?)) }
}

pub unsafe fn knows_float8(pointer: *const gpuferry_options) -> Result<bool> {
    // SAFETY: the caller's promise.
    unsafe { has_flag(pointer, GPUFERRY_FLOAT8 | GPUFERRY_TREES) }
}

/// Whether it has any of these.
pub unsafe fn has_flag(pointer: *const gpuferry_options, flags: u32) -> Result<bool> {
    // SAFETY: the caller's promise.
    Ok(!pointer.is_null() && unsafe { read_any_version(pointer) }?.flags & flags != 0)
}

/// Fields that the caller's struct lacks are zero. Those that this library lacks must be.
unsafe fn read_any_version(pointer: *const gpuferry_options) -> Result<gpuferry_options> {
    const FIRST_BYTES: usize = offset_of!(gpuferry_options, wait);
    const MAX_BYTES: usize = 4096;
    // SAFETY: the caller's promise. Every version of the struct starts with its size.
    let size_bytes = unsafe { pointer.cast::<u32>().read() } as usize;
    if !(FIRST_BYTES..=MAX_BYTES).contains(&size_bytes) {
        bail!(InvalidArgument, "options.struct_size is {size_bytes}. Set it to sizeof(gpuferry_options)");
    }
    // Part of a field is no field.
    let known_bytes = size_bytes.min(size_of::<gpuferry_options>()) / 8 * 8;
    // SAFETY: the struct has the size that it says.
    let (known, unknown) =
        unsafe { slice::from_raw_parts(pointer.cast::<u8>(), size_bytes) }.split_at(known_bytes);
    if unknown.iter().any(|&byte| byte != 0) {
        bail!(
            InvalidArgument,
            "the options set a field that is unknown to gpuferry {}",
            env!("CARGO_PKG_VERSION")
        );
    }
    let mut given = MaybeUninit::<gpuferry_options>::zeroed();
    // SAFETY: `known` is no longer than the struct, whose fields are numbers and pointers that may have any bits.
    unsafe {
        given.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(known.as_ptr(), known.len());
        Ok(given.assume_init())
    }
}

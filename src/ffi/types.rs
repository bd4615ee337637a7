//! The C API's structs. Their layouts can never change, except where one says that it grows.

use std::ffi::{c_char, c_void};

/// `GPUFERRY_OK`, or why a call failed. `gpuferry_last_error` then has the message.
pub type gpuferry_status = i32;

/// A handle on a space: one user's table of exports on one machine.
pub struct gpuferry_space(pub(super) crate::api::Space);

/// A process's hold on shareable memory: allocated, lent, imported or pinned.
pub struct gpuferry_buffer(pub(super) crate::api::Buffer);

/// The place that a waiting call keeps while it is paused.
pub struct gpuferry_wait(pub(super) crate::api::Pause);

/// Text, ending in NUL, that stands for one export forever.
#[repr(C)]
pub struct gpuferry_ticket {
    pub text: [c_char; 128],
}

/// The name of a temporary space, ending in NUL.
#[repr(C)]
pub struct gpuferry_space_name {
    pub text: [c_char; 64],
}

/// Bytes within an array.
#[repr(C)]
pub struct gpuferry_range {
    pub offset_bytes: u64,
    pub size_bytes: u64,
}

/// An array. It owns nothing.
#[repr(C)]
pub struct gpuferry_array {
    /// May be NULL if the array is empty.
    pub data: *mut c_void,
    /// `GPUFERRY_HOST`, or this process's CUDA ordinal, in which case data and size are checked with the driver.
    pub device: i32,
    pub r#type: i32,
    pub order: i32,
    pub ndim: i32,
    pub shape: [i64; 32],
    /// NULL if it is dense in `order`. Else, for each dimension, the elements from one index to the next, which
    /// may be negative or in a source 0. Only export, read, reduce, concat, accumulate, collect, put and take
    /// have them. If they are those of a dense array, that array's order counts instead of `order`.
    pub strides: *const i64,
    /// Must be zero.
    pub reserved: [u64; 3],
}

impl gpuferry_array {
    pub(super) const ZERO: Self = Self {
        data: std::ptr::null_mut(),
        device: 0,
        r#type: 0,
        order: 0,
        ndim: 0,
        shape: [0; 32],
        strides: std::ptr::null(),
        reserved: [0; 3],
    };
}

/// One node of a tree.
#[repr(C)]
pub struct gpuferry_node {
    /// `GPUFERRY_NODE_*`.
    pub kind: i32,
    /// The number of its container, which was added before it. The root has none.
    pub parent: usize,
    /// Its key in a map, or NULL if that is `index`. An item of a list needs neither, and is given its position.
    pub name: *const c_char,
    /// Of the name, which may then hold NUL. 0: it ends at the first.
    pub name_bytes: usize,
    pub index: i64,
    /// What a binding made it from, such as "tuple". It may be NULL, and plays no part in matching.
    pub class_name: *const c_char,
    pub text: *const c_char,
    /// As `name_bytes`.
    pub text_bytes: usize,
    /// It is only given, and never read.
    pub child_count: usize,
    /// That of an array or a number, which may have strides. A list or a sparse array has only ndim and shape.
    pub array: gpuferry_array,
    /// Must be zero.
    pub reserved: [u64; 2],
}

/// The indices that a read takes along one axis.
#[repr(C)]
pub struct gpuferry_slice {
    /// Counted from 0.
    pub first: i64,
    /// Negative: the whole axis.
    pub count: i64,
    /// It may be negative. 0: 1.
    pub step: i64,
}

/// A zero field means its default. The struct grows only at the end.
#[repr(C)]
pub struct gpuferry_options {
    /// `sizeof(gpuferry_options)`. Fields that an older header lacks get their defaults.
    pub struct_size: u32,
    pub flags: u32,
    /// How long to wait for names or readers. 0: not at all. Negative: without end.
    pub timeout_ms: i64,
    /// The `CUstream` that last used the caller's array. NULL: all work in its context.
    pub stream: *mut c_void,
    /// The routes allowed, as bits. 0: any.
    pub routes: u32,
    pub lifetime: i32,
    /// A ticket. Names count only once they point to a newer one.
    pub after: *const c_char,
    /// Lets the call return `GPUFERRY_PENDING` while it waits for another process. See `gpuferry_wait_open`.
    pub wait: *mut gpuferry_wait,
    /// For a sum or a mean: one for each key, or for an addition just one. They are finite and not negative.
    pub weights: *const f64,
    pub weight_count: usize,
    /// For `GPUFERRY_BY_BRANCH`: a `gpuferry_tree` whose leaves are text, such as "sum". Each covers its whole branch.
    pub operations: *const c_void,
    /// For the read or import of one export: only the branch at these keys. Positions are written in digits.
    pub path: *const *const c_char,
    pub path_length: usize,
    /// For the read or import of one array: only this box of it. Further axes are taken whole.
    pub part: *const gpuferry_slice,
    pub part_length: usize,
    /// For a reduction of arrays: each is a tile of a larger result. This has every key's first index along the first
    /// few axes, one key after another. A mean divides by what covers each element, and one that no tile covers is 0.
    pub at: *const u64,
    pub at_length: usize,
    /// The first few extents of that result. The others are just large enough.
    pub shape: *const u64,
    pub shape_length: usize,
    /// For a reduction or a new total: a wider type to fold in and to give. In a tree, arrays that it can't hold keep
    /// their own.
    pub r#type: i64,
    /// For an addition: it is counted once, however often any process makes it. A repeat succeeds and changes nothing.
    /// Collecting the total forgets its ids.
    pub id: *const i64,
}

/// One export, total or queue. It belongs to its listing, and grows only at the end.
#[repr(C)]
pub struct gpuferry_entry {
    pub ticket: *const c_char,
    /// NULL if it has none.
    pub name: *const c_char,
    /// Where the bytes lie: "host", or a GPU's UUID.
    pub place: *const c_char,
    /// The name of the exporter's program.
    pub exporter: *const c_char,
    pub exporter_pid: i64,
    /// For a total, the memory of its partials, and for a queue that of its values.
    pub size_bytes: u64,
    pub age_ms: u64,
    /// As from `gpuferry_describe`. A total that nothing was ever added to is F64, 0x0.
    pub array: gpuferry_array,
    /// Never `GPUFERRY_LIFETIME_AUTO`.
    pub lifetime: i32,
    /// `GPUFERRY_WRITABLE` or 0.
    pub flags: u32,
    /// For a total, its additions so far. Else 0.
    pub count: u64,
    /// For a total, its operation. Else 0.
    pub op: i32,
    /// For a total, how many partials it has. Else 0.
    pub partials: u32,
    /// For a tree, how many leaves it has. Its array's data is NULL. Else 0.
    pub leaves: u64,
    /// For a queue, `GPUFERRY_QUEUE_OPEN` or `GPUFERRY_QUEUE_CLOSED`. Its array is then U8, of its size. Else 0.
    pub queue: i64,
    /// For a queue, how many values it holds, with those that are being taken. Else 0.
    pub depth: u64,
    /// For a queue that has one. Else 0.
    pub capacity: u64,
}

#[repr(C)]
pub struct gpuferry_device_facts {
    /// "GPU-..." or "MIG-...", as nvidia-smi prints it.
    pub uuid: [c_char; 48],
    pub name: [c_char; 256],
    pub memory_bytes: u64,
    pub compute_major: i32,
    pub compute_minor: i32,
    /// `GPUFERRY_DEVICE_*` bits.
    pub features: u64,
    pub reserved: [u64; 4],
}

#[repr(C)]
pub struct gpuferry_pointer_facts {
    /// Of its allocation. NULL for `GPUFERRY_MEMORY_HOST` and `GPUFERRY_MEMORY_UNKNOWN`.
    pub base: *mut c_void,
    /// Of its allocation, or 0 where `base` is NULL.
    pub size_bytes: u64,
    /// `GPUFERRY_MEMORY_*`.
    pub kind: i32,
    /// The ordinal of device or managed memory, else `GPUFERRY_HOST`.
    pub device: i32,
    /// 1 if `gpuferry_lend` takes it, else 0.
    pub can_lend: i32,
    pub reserved: [i32; 9],
}

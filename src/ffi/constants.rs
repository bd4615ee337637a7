//! The C API's numbers. None of them can ever change.

// Those that only C programs name are in the header all the same.
#![allow(dead_code)]

use super::types::gpuferry_status;

pub const GPUFERRY_OK: gpuferry_status = 0;
/// A null pointer, an unknown value, a size that overflows, a garbled ticket, or a range outside its source.
pub const GPUFERRY_INVALID_ARGUMENT: gpuferry_status = 1;
/// The address is not such memory of this process, or not enough of it.
pub const GPUFERRY_BAD_POINTER: gpuferry_status = 2;
/// No such name, and the caller didn't wait; or a ticket from another space or machine.
pub const GPUFERRY_NOT_FOUND: gpuferry_status = 3;
/// A released ticket.
pub const GPUFERRY_GONE: gpuferry_status = 4;
/// The name is taken, and `GPUFERRY_NO_REPLACE` was given.
pub const GPUFERRY_EXISTS: gpuferry_status = 5;
/// The wait ended.
pub const GPUFERRY_TIMEOUT: gpuferry_status = 6;
/// Shapes, types or orders differ, a key is of the wrong kind, or a total has more additions than expected.
pub const GPUFERRY_MISMATCH: gpuferry_status = 7;
pub const GPUFERRY_OUT_OF_MEMORY: gpuferry_status = 8;
/// No driver, or no such device.
pub const GPUFERRY_NO_GPU: gpuferry_status = 9;
/// No allowed route reaches the array.
pub const GPUFERRY_NO_ROUTE: gpuferry_status = 10;
/// Another process died or stalled in the middle of the work: a stager, a lender, an adder or a rank.
pub const GPUFERRY_PEER_LOST: gpuferry_status = 11;
/// The keeper died, the ticket is from an earlier keeper, or the space was temporary and has ended.
pub const GPUFERRY_KEEPER_LOST: gpuferry_status = 12;
/// A device reset destroyed the buffer.
pub const GPUFERRY_DEVICE_RESET: gpuferry_status = 13;
/// The buffer, or CUDA, belongs to this process's parent.
pub const GPUFERRY_FORKED: gpuferry_status = 14;
/// Past a stated limit, such as 32 dimensions, 255 bytes in a name or 100,000 keys in a call.
pub const GPUFERRY_LIMIT: gpuferry_status = 15;
/// Not permitted, such as writing to a read-only export.
pub const GPUFERRY_DENIED: gpuferry_status = 16;
/// The keeper is too old for the call or the type, or the ticket too new for the library.
pub const GPUFERRY_VERSION_MISMATCH: gpuferry_status = 17;
/// A call to the driver failed.
pub const GPUFERRY_CUDA_ERROR: gpuferry_status = 18;
/// A call to the operating system failed.
pub const GPUFERRY_SYSTEM_ERROR: gpuferry_status = 19;
/// A bug in gpuferry.
pub const GPUFERRY_INTERNAL_ERROR: gpuferry_status = 20;
/// NCCL, which clusters need, could not be loaded.
pub const GPUFERRY_NO_NCCL: gpuferry_status = 21;
/// The queue is closed: it takes no more values, or has given its last.
pub const GPUFERRY_CLOSED: gpuferry_status = 22;
/// No failure: a call with `options.wait` is still waiting. Repeat it to resume.
pub const GPUFERRY_PENDING: gpuferry_status = 100;

/// Types. `BOOL` is one byte, and complex types are interleaved and named by their parts.
pub const GPUFERRY_BOOL: i32 = 1;
pub const GPUFERRY_I8: i32 = 2;
pub const GPUFERRY_U8: i32 = 3;
pub const GPUFERRY_I16: i32 = 4;
pub const GPUFERRY_U16: i32 = 5;
pub const GPUFERRY_I32: i32 = 6;
pub const GPUFERRY_U32: i32 = 7;
pub const GPUFERRY_I64: i32 = 8;
pub const GPUFERRY_U64: i32 = 9;
pub const GPUFERRY_F16: i32 = 10;
pub const GPUFERRY_BF16: i32 = 11;
pub const GPUFERRY_F32: i32 = 12;
pub const GPUFERRY_F64: i32 = 13;
pub const GPUFERRY_COMPLEX_F32: i32 = 14;
pub const GPUFERRY_COMPLEX_F64: i32 = 15;
/// The float8 types, named as in DLPack. They travel and concatenate, but can't be reduced.
pub const GPUFERRY_F8_E3M4: i32 = 32;
pub const GPUFERRY_F8_E4M3: i32 = 33;
pub const GPUFERRY_F8_E4M3B11FNUZ: i32 = 34;
pub const GPUFERRY_F8_E4M3FN: i32 = 35;
pub const GPUFERRY_F8_E4M3FNUZ: i32 = 36;
pub const GPUFERRY_F8_E5M2: i32 = 37;
pub const GPUFERRY_F8_E5M2FNUZ: i32 = 38;
pub const GPUFERRY_F8_E8M0FNU: i32 = 39;

/// No type of element: the array stands for a tree, and its data is a `gpuferry_tree`. Its other fields are ignored.
pub const GPUFERRY_TREE: i32 = 64;

/// Kinds of node. Its children have names or integers as keys.
pub const GPUFERRY_NODE_MAP: i32 = 1;
/// Its children have positions. It may have a shape, in which they lie in column-major order.
pub const GPUFERRY_NODE_LIST: i32 = 2;
pub const GPUFERRY_NODE_ARRAY: i32 = 3;
/// An array of one element on the host, which stands for a language's own number. It can be folded with any type.
pub const GPUFERRY_NODE_NUMBER: i32 = 4;
pub const GPUFERRY_NODE_TEXT: i32 = 5;
pub const GPUFERRY_NODE_NOTHING: i32 = 6;
/// It has a shape, and two arrays as children: "indices", I64 with a row for each axis and a column for each entry,
/// counted from 0, and "values". It travels, but can't be combined.
pub const GPUFERRY_NODE_SPARSE: i32 = 7;

/// Orders. The first index varies fastest, as in MATLAB.
pub const GPUFERRY_COLUMN_MAJOR: i32 = 0;
/// The last index varies fastest, as in C.
pub const GPUFERRY_ROW_MAJOR: i32 = 1;

/// Operations.
pub const GPUFERRY_SUM: i32 = 1;
pub const GPUFERRY_PROD: i32 = 2;
pub const GPUFERRY_MIN: i32 = 3;
pub const GPUFERRY_MAX: i32 = 4;
pub const GPUFERRY_MEAN: i32 = 5;
/// These two leave out NaN, and a mean of no terms is NaN. Clusters take neither.
pub const GPUFERRY_NANSUM: i32 = 6;
pub const GPUFERRY_NANMEAN: i32 = 7;
/// Each branch of a tree has its own, from `options.operations`.
pub const GPUFERRY_BY_BRANCH: i32 = 8;

/// Routes, as bits. Read in place on the same GPU.
pub const GPUFERRY_ROUTE_MAPPED: u32 = 1;
/// Read straight from another GPU.
pub const GPUFERRY_ROUTE_PEER: u32 = 2;
/// Pipelined through pinned host memory.
pub const GPUFERRY_ROUTE_STAGED: u32 = 4;
/// The array lies in host memory.
pub const GPUFERRY_ROUTE_HOST: u32 = 8;

/// Lifetimes. `KEPT` with a name, else `SPACE`.
pub const GPUFERRY_LIFETIME_AUTO: i32 = 0;
/// At most as long as the exporter has the space or a buffer open.
pub const GPUFERRY_LIFETIME_PROCESS: i32 = 1;
/// At most 10 minutes after the last process leaves.
pub const GPUFERRY_LIFETIME_SPACE: i32 = 2;
/// Until released.
pub const GPUFERRY_LIFETIME_KEPT: i32 = 3;

/// Flags. Release the tickets that were read, if the call succeeds.
pub const GPUFERRY_RELEASE: u32 = 1;
/// Integers saturate at each step, rather than wrap.
pub const GPUFERRY_SATURATE: u32 = 2;
/// Min and max leave out NaN.
pub const GPUFERRY_OMIT_NAN: u32 = 4;
/// For alloc and import: both sides may write, and order their own access.
pub const GPUFERRY_WRITABLE: u32 = 8;
/// Fail if the name is taken.
pub const GPUFERRY_NO_REPLACE: u32 = 16;
/// For read, reduce, concat, accumulate and collect: arrays may differ in order, and elements keep their indices.
/// That takes up to two arrays of scratch memory, and a transposition for each change of order.
pub const GPUFERRY_ANY_ORDER: u32 = 32;
/// For describe, describe_concat, import and list: the caller knows the float8 types. Without it such an export
/// is MISMATCH, and is listed as U8.
pub const GPUFERRY_FLOAT8: u32 = 64;
/// For the describe and prepare calls, import and list: the caller knows trees, and the float8 types. A tree is then
/// given as a new handle, which the caller closes. Without it a tree is MISMATCH, and is listed as U8.
pub const GPUFERRY_TREES: u32 = 128;
/// For a group's collectives, and fills of their deliveries: the call may return while the copy into a target of plain
/// device memory is still running. Later work on the stream, or with none in the primary context, sees the result. Keep
/// the target until another call on the group has succeeded, or the group is finished or closed.
pub const GPUFERRY_RETURN_EARLY: u32 = 65536;
/// For joining a group: its messages count ranks from 1. Arguments count from 0 in any case.
pub const GPUFERRY_RANKS_FROM_1: u32 = 131072;

/// What a listing says of a queue.
pub const GPUFERRY_QUEUE_OPEN: i64 = 1;
pub const GPUFERRY_QUEUE_CLOSED: i64 = 2;

/// The device of host memory.
pub const GPUFERRY_HOST: i32 = -1;

/// A device's features, as bits. Its memory can be shared in place.
pub const GPUFERRY_DEVICE_VMM: u64 = 1;
/// It admits one process at a time.
pub const GPUFERRY_DEVICE_EXCLUSIVE: u64 = 2;
/// It is a MIG instance.
pub const GPUFERRY_DEVICE_MIG: u64 = 4;

/// Kinds of memory. The address is not valid in this process.
pub const GPUFERRY_MEMORY_UNKNOWN: i32 = 0;
pub const GPUFERRY_MEMORY_HOST: i32 = 1;
pub const GPUFERRY_MEMORY_PINNED: i32 = 2;
pub const GPUFERRY_MEMORY_DEVICE: i32 = 3;
pub const GPUFERRY_MEMORY_MANAGED: i32 = 4;

/* gpuferry moves arrays between processes and GPUs, and combines them on one GPU. MIT licence.
 *
 * - Every call is thread-safe. Its work follows that on the caller's stream, and both are complete on return.
 * - A key is a ticket or a name. All text is UTF-8 and ends in NUL.
 * - Options may be NULL. Unknown flags, a struct_size of 0 and nonzero reserved or unknown fields are refused.
 * - An out_ pointer may be NULL unless it returns a handle. out_ticket always receives a ticket, never a name.
 * - A target may not overlap a source. After a failure its contents are unspecified, and no key was released. */

#ifndef GPUFERRY_H
#define GPUFERRY_H

/* Generated from src/ffi by cbindgen. */

#include <stddef.h>
#include <stdint.h>

// Types. `BOOL` is one byte, and complex types are interleaved and named by their parts.
#define GPUFERRY_BOOL 1
#define GPUFERRY_I8 2
#define GPUFERRY_U8 3
#define GPUFERRY_I16 4
#define GPUFERRY_U16 5
#define GPUFERRY_I32 6
#define GPUFERRY_U32 7
#define GPUFERRY_I64 8
#define GPUFERRY_U64 9
#define GPUFERRY_F16 10
#define GPUFERRY_BF16 11
#define GPUFERRY_F32 12
#define GPUFERRY_F64 13
#define GPUFERRY_COMPLEX_F32 14
#define GPUFERRY_COMPLEX_F64 15

// The float8 types, named as in DLPack. They travel and concatenate, but can't be reduced.
#define GPUFERRY_F8_E3M4 32
#define GPUFERRY_F8_E4M3 33
#define GPUFERRY_F8_E4M3B11FNUZ 34
#define GPUFERRY_F8_E4M3FN 35
#define GPUFERRY_F8_E4M3FNUZ 36
#define GPUFERRY_F8_E5M2 37
#define GPUFERRY_F8_E5M2FNUZ 38
#define GPUFERRY_F8_E8M0FNU 39

// No type of element: the array stands for a tree, and its data is a `gpuferry_tree`. Its other fields are ignored.
#define GPUFERRY_TREE 64

// Kinds of node. Its children have names or integers as keys.
#define GPUFERRY_NODE_MAP 1

// Its children have positions. It may have a shape, in which they lie in column-major order.
#define GPUFERRY_NODE_LIST 2
#define GPUFERRY_NODE_ARRAY 3

// An array of one element on the host, which stands for a language's own number. It can be folded with any type.
#define GPUFERRY_NODE_NUMBER 4
#define GPUFERRY_NODE_TEXT 5
#define GPUFERRY_NODE_NOTHING 6

// It has a shape, and two arrays as children: "indices", I64 with a row for each axis and a column for each entry,
// counted from 0, and "values". It travels, but can't be combined.
#define GPUFERRY_NODE_SPARSE 7

// Orders. The first index varies fastest, as in MATLAB.
#define GPUFERRY_COLUMN_MAJOR 0

// The last index varies fastest, as in C.
#define GPUFERRY_ROW_MAJOR 1

// Operations.
#define GPUFERRY_SUM 1
#define GPUFERRY_PROD 2
#define GPUFERRY_MIN 3
#define GPUFERRY_MAX 4
#define GPUFERRY_MEAN 5

// These two leave out NaN, and a mean of no terms is NaN. Clusters take neither.
#define GPUFERRY_NANSUM 6
#define GPUFERRY_NANMEAN 7

// Each branch of a tree has its own, from `options.operations`.
#define GPUFERRY_BY_BRANCH 8

// Routes, as bits. Read in place on the same GPU.
#define GPUFERRY_ROUTE_MAPPED 1

// Read straight from another GPU.
#define GPUFERRY_ROUTE_PEER 2

// Pipelined through pinned host memory.
#define GPUFERRY_ROUTE_STAGED 4

// The array lies in host memory.
#define GPUFERRY_ROUTE_HOST 8

// Lifetimes. `KEPT` with a name, else `SPACE`.
#define GPUFERRY_LIFETIME_AUTO 0

// At most as long as the exporter has the space or a buffer open.
#define GPUFERRY_LIFETIME_PROCESS 1

// At most 10 minutes after the last process leaves.
#define GPUFERRY_LIFETIME_SPACE 2

// Until released.
#define GPUFERRY_LIFETIME_KEPT 3

// Flags. Release the tickets that were read, if the call succeeds.
#define GPUFERRY_RELEASE 1

// Integers saturate at each step, rather than wrap.
#define GPUFERRY_SATURATE 2

// Min and max leave out NaN.
#define GPUFERRY_OMIT_NAN 4

// For alloc and import: both sides may write, and order their own access.
#define GPUFERRY_WRITABLE 8

// Fail if the name is taken.
#define GPUFERRY_NO_REPLACE 16

// For read, reduce, concat, accumulate and collect: arrays may differ in order, and elements keep their indices.
// That takes up to two arrays of scratch memory, and a transposition for each change of order.
#define GPUFERRY_ANY_ORDER 32

// For describe, describe_concat, import and list: the caller knows the float8 types. Without it such an export
// is MISMATCH, and is listed as U8.
#define GPUFERRY_FLOAT8 64

// For the describe and prepare calls, import and list: the caller knows trees, and the float8 types. A tree is then
// given as a new handle, which the caller closes. Without it a tree is MISMATCH, and is listed as U8.
#define GPUFERRY_TREES 128

// For a group's collectives, and fills of their deliveries: the call may return while the copy into a target of plain
// device memory is still running. Later work on the stream, or with none in the primary context, sees the result. Keep
// the target until another call on the group has succeeded, or the group is finished or closed.
#define GPUFERRY_RETURN_EARLY 65536

// For joining a group: its messages count ranks from 1. Arguments count from 0 in any case.
#define GPUFERRY_RANKS_FROM_1 131072

// What a listing says of a queue.
#define GPUFERRY_QUEUE_OPEN 1
#define GPUFERRY_QUEUE_CLOSED 2

// The device of host memory.
#define GPUFERRY_HOST (-1)

// A device's features, as bits. Its memory can be shared in place.
#define GPUFERRY_DEVICE_VMM 1

// It admits one process at a time.
#define GPUFERRY_DEVICE_EXCLUSIVE 2

// It is a MIG instance.
#define GPUFERRY_DEVICE_MIG 4

// Kinds of memory. The address is not valid in this process.
#define GPUFERRY_MEMORY_UNKNOWN 0
#define GPUFERRY_MEMORY_HOST 1
#define GPUFERRY_MEMORY_PINNED 2
#define GPUFERRY_MEMORY_DEVICE 3
#define GPUFERRY_MEMORY_MANAGED 4

// As a root: every rank gets the result.
#define GPUFERRY_ALL_RANKS (-1)

// As a sender: the oldest message of any rank. A rank that has gone is then an error only once no other is left.
#define GPUFERRY_ANY_RANK (-1)

// In an exchange: nobody, as at an edge.
#define GPUFERRY_NO_RANK (-2)

// For a gather: each rank's value stays a result of its own.
#define GPUFERRY_NO_AXIS (-1)

// A process's hold on shareable memory: allocated, lent, imported or pinned.
typedef struct gpuferry_buffer gpuferry_buffer;

// A process's membership of a cluster: processes, called ranks, that reduce across machines with NCCL.
typedef struct gpuferry_cluster gpuferry_cluster;

// What a group's call has for a rank that gave it no target. Describe each result, fill a target, and close it.
// A collective is over by then, and its results last until this rank begins the next. A message is received by a
// fill that succeeds, and closing before that leaves it for the next receive. One thread at a time may use it.
typedef struct gpuferry_delivery gpuferry_delivery;

// One of the processes of a machine, called ranks, that make the same collective calls in the same order, and can
// send each other messages. Any number of them may share a GPU, or have none.
// - NULL options wait without end, and a timeout of 0 doesn't wait: set -1 in options that only name a stream.
// - A source or a target is an array, which may have strides, or a tree, and a target may be its call's source.
// - A rank that gets a result gives a target, or else NULL and `out_delivery`. It closes what that receives, which is
//   NULL if there is nothing to fill.
// - If ranks disagree, or one has a bad argument, all get the error and the group stays usable. After PEER_LOST or
//   TIMEOUT in a collective, or cancelling a pending one, a rank can only shrink, close and receive what was sent.
// - A rank makes one collective at a time. Its other threads may send and receive meanwhile.
typedef struct gpuferry_group gpuferry_group;

// What a space held at one time.
typedef struct gpuferry_listing gpuferry_listing;

// A read whose sources are found and held. Describe it, fill a target, commit it, and close it.
typedef struct gpuferry_prepared gpuferry_prepared;

// A handle on a space: one user's table of exports on one machine.
typedef struct gpuferry_space gpuferry_space;

// Nested containers whose leaves are arrays, numbers, text or nothing. It owns its text, and none of its arrays.
// A `gpuferry_array` whose type is `GPUFERRY_TREE` and whose data is the handle stands for it in other calls.
typedef struct gpuferry_tree gpuferry_tree;

// The place that a waiting call keeps while it is paused.
typedef struct gpuferry_wait gpuferry_wait;

// `GPUFERRY_OK`, or why a call failed. `gpuferry_last_error` then has the message.
typedef int32_t gpuferry_status;

// The name of a temporary space, ending in NUL.
typedef struct gpuferry_space_name {
  char text[64];
} gpuferry_space_name;

// An array. It owns nothing.
typedef struct gpuferry_array {
  // May be NULL if the array is empty.
  void *data;
  // `GPUFERRY_HOST`, or this process's CUDA ordinal, in which case data and size are checked with the driver.
  int32_t device;
  int32_t type;
  int32_t order;
  int32_t ndim;
  int64_t shape[32];
  // NULL if it is dense in `order`. Else, for each dimension, the elements from one index to the next, which
  // may be negative or in a source 0. Only export, read, reduce, concat, accumulate, collect, put and take
  // have them. If they are those of a dense array, that array's order counts instead of `order`.
  const int64_t *strides;
  // Must be zero.
  uint64_t reserved[3];
} gpuferry_array;

// The indices that a read takes along one axis.
typedef struct gpuferry_slice {
  // Counted from 0.
  int64_t first;
  // Negative: the whole axis.
  int64_t count;
  // It may be negative. 0: 1.
  int64_t step;
} gpuferry_slice;

// A zero field means its default. The struct grows only at the end.
typedef struct gpuferry_options {
  // `sizeof(gpuferry_options)`. Fields that an older header lacks get their defaults.
  uint32_t struct_size;
  uint32_t flags;
  // How long to wait for names or readers. 0: not at all. Negative: without end.
  int64_t timeout_ms;
  // The `CUstream` that last used the caller's array. NULL: all work in its context.
  void *stream;
  // The routes allowed, as bits. 0: any.
  uint32_t routes;
  int32_t lifetime;
  // A ticket. Names count only once they point to a newer one.
  const char *after;
  // Lets the call return `GPUFERRY_PENDING` while it waits for another process. See `gpuferry_wait_open`.
  gpuferry_wait *wait;
  // For a sum or a mean: one for each key, or for an addition just one. They are finite and not negative.
  const double *weights;
  size_t weight_count;
  // For `GPUFERRY_BY_BRANCH`: a `gpuferry_tree` whose leaves are text, such as "sum". Each covers its whole branch.
  const void *operations;
  // For the read or import of one export: only the branch at these keys. Positions are written in digits.
  const char *const *path;
  size_t path_length;
  // For the read or import of one array: only this box of it. Further axes are taken whole.
  const gpuferry_slice *part;
  size_t part_length;
  // For a reduction of arrays: each is a tile of a larger result. This has every key's first index along the first
  // few axes, one key after another. A mean divides by what covers each element, and one that no tile covers is 0.
  const uint64_t *at;
  size_t at_length;
  // The first few extents of that result. The others are just large enough.
  const uint64_t *shape;
  size_t shape_length;
  // For a reduction or a new total: a wider type to fold in and to give. In a tree, arrays that it can't hold keep
  // their own.
  int64_t type;
  // For an addition: it is counted once, however often any process makes it. A repeat succeeds and changes nothing.
  // Collecting the total forgets its ids.
  const int64_t *id;
} gpuferry_options;

// Text, ending in NUL, that stands for one export forever.
typedef struct gpuferry_ticket {
  char text[128];
} gpuferry_ticket;

// Bytes within an array.
typedef struct gpuferry_range {
  uint64_t offset_bytes;
  uint64_t size_bytes;
} gpuferry_range;

// One node of a tree.
typedef struct gpuferry_node {
  // `GPUFERRY_NODE_*`.
  int32_t kind;
  // The number of its container, which was added before it. The root has none.
  size_t parent;
  // Its key in a map, or NULL if that is `index`. An item of a list needs neither, and is given its position.
  const char *name;
  // Of the name, which may then hold NUL. 0: it ends at the first.
  size_t name_bytes;
  int64_t index;
  // What a binding made it from, such as "tuple". It may be NULL, and plays no part in matching.
  const char *class_name;
  const char *text;
  // As `name_bytes`.
  size_t text_bytes;
  // It is only given, and never read.
  size_t child_count;
  // That of an array or a number, which may have strides. A list or a sparse array has only ndim and shape.
  gpuferry_array array;
  // Must be zero.
  uint64_t reserved[2];
} gpuferry_node;

// One export, total or queue. It belongs to its listing, and grows only at the end.
typedef struct gpuferry_entry {
  const char *ticket;
  // NULL if it has none.
  const char *name;
  // Where the bytes lie: "host", or a GPU's UUID.
  const char *place;
  // The name of the exporter's program.
  const char *exporter;
  int64_t exporter_pid;
  // For a total, the memory of its partials, and for a queue that of its values.
  uint64_t size_bytes;
  uint64_t age_ms;
  // As from `gpuferry_describe`. A total that nothing was ever added to is F64, 0x0.
  gpuferry_array array;
  // Never `GPUFERRY_LIFETIME_AUTO`.
  int32_t lifetime;
  // `GPUFERRY_WRITABLE` or 0.
  uint32_t flags;
  // For a total, its additions so far. Else 0.
  uint64_t count;
  // For a total, its operation. Else 0.
  int32_t op;
  // For a total, how many partials it has. Else 0.
  uint32_t partials;
  // For a tree, how many leaves it has. Its array's data is NULL. Else 0.
  uint64_t leaves;
  // For a queue, `GPUFERRY_QUEUE_OPEN` or `GPUFERRY_QUEUE_CLOSED`. Its array is then U8, of its size. Else 0.
  int64_t queue;
  // For a queue, how many values it holds, with those that are being taken. Else 0.
  uint64_t depth;
  // For a queue that has one. Else 0.
  uint64_t capacity;
} gpuferry_entry;

typedef struct gpuferry_device_facts {
  // "GPU-..." or "MIG-...", as nvidia-smi prints it.
  char uuid[48];
  char name[256];
  uint64_t memory_bytes;
  int32_t compute_major;
  int32_t compute_minor;
  // `GPUFERRY_DEVICE_*` bits.
  uint64_t features;
  uint64_t reserved[4];
} gpuferry_device_facts;

typedef struct gpuferry_pointer_facts {
  // Of its allocation. NULL for `GPUFERRY_MEMORY_HOST` and `GPUFERRY_MEMORY_UNKNOWN`.
  void *base;
  // Of its allocation, or 0 where `base` is NULL.
  uint64_t size_bytes;
  // `GPUFERRY_MEMORY_*`.
  int32_t kind;
  // The ordinal of device or managed memory, else `GPUFERRY_HOST`.
  int32_t device;
  // 1 if `gpuferry_lend` takes it, else 0.
  int32_t can_lend;
  int32_t reserved[9];
} gpuferry_pointer_facts;

// Text, ending in NUL, that the ranks of one cluster find each other by.
typedef struct gpuferry_cluster_id {
  char text[512];
} gpuferry_cluster_id;
#define GPUFERRY_OK 0

// A null pointer, an unknown value, a size that overflows, a garbled ticket, or a range outside its source.
#define GPUFERRY_INVALID_ARGUMENT 1

// The address is not such memory of this process, or not enough of it.
#define GPUFERRY_BAD_POINTER 2

// No such name, and the caller didn't wait; or a ticket from another space or machine.
#define GPUFERRY_NOT_FOUND 3

// A released ticket.
#define GPUFERRY_GONE 4

// The name is taken, and `GPUFERRY_NO_REPLACE` was given.
#define GPUFERRY_EXISTS 5

// The wait ended.
#define GPUFERRY_TIMEOUT 6

// Shapes, types or orders differ, a key is of the wrong kind, or a total has more additions than expected.
#define GPUFERRY_MISMATCH 7
#define GPUFERRY_OUT_OF_MEMORY 8

// No driver, or no such device.
#define GPUFERRY_NO_GPU 9

// No allowed route reaches the array.
#define GPUFERRY_NO_ROUTE 10

// Another process died or stalled in the middle of the work: a stager, a lender, an adder or a rank.
#define GPUFERRY_PEER_LOST 11

// The keeper died, the ticket is from an earlier keeper, or the space was temporary and has ended.
#define GPUFERRY_KEEPER_LOST 12

// A device reset destroyed the buffer.
#define GPUFERRY_DEVICE_RESET 13

// The buffer, or CUDA, belongs to this process's parent.
#define GPUFERRY_FORKED 14

// Past a stated limit, such as 32 dimensions, 255 bytes in a name or 100,000 keys in a call.
#define GPUFERRY_LIMIT 15

// Not permitted, such as writing to a read-only export.
#define GPUFERRY_DENIED 16

// The keeper is too old for the call or the type, or the ticket too new for the library.
#define GPUFERRY_VERSION_MISMATCH 17

// A call to the driver failed.
#define GPUFERRY_CUDA_ERROR 18

// A call to the operating system failed.
#define GPUFERRY_SYSTEM_ERROR 19

// A bug in gpuferry.
#define GPUFERRY_INTERNAL_ERROR 20

// NCCL, which clusters need, could not be loaded.
#define GPUFERRY_NO_NCCL 21

// The queue is closed: it takes no more values, or has given its last.
#define GPUFERRY_CLOSED 22

// No failure: a call with `options.wait` is still waiting. Repeat it to resume.
#define GPUFERRY_PENDING 100

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's version, such as "0.1.0". The text lasts forever.
const char *gpuferry_version(void);

// This thread's last failure: what, on what, why, and what to do. The text lasts until its next failure.
const char *gpuferry_last_error(void);

// The routes that this thread's last transfer took, as bits.
// An empty array takes none, and a failed call changes nothing.
uint32_t gpuferry_last_routes(void);

// A status's name without the prefix, such as "NOT_FOUND", or "UNKNOWN". The text lasts forever.
const char *gpuferry_status_name(gpuferry_status status);

// Connects to a space, and starts its keeper if need be. A NULL name means `GPUFERRY_SPACE`, else "default".
// It does not start CUDA. The caller closes the space.
// The keeper is the `gpuferry` command: at `GPUFERRY_KEEPER`, else beside the library, else in `../bin`.
gpuferry_status gpuferry_open(const char *space_name, gpuferry_space **out_space);

// Makes a new space, which ends with all that it holds when this handle is closed or this process dies.
// Others open it by `out_name`, which may be NULL. After its end, that and their calls give KEEPER_LOST.
gpuferry_status gpuferry_open_temporary(gpuferry_space **out_space,
                                        gpuferry_space_name *out_name);

// 1 if the space was temporary and has ended, so that the handle is only good for closing. Else 0, as for NULL.
// It never waits.
int32_t gpuferry_has_ended(const gpuferry_space *space);

// Buffers stay valid after their space is closed. No other thread may be using the handle. NULL does nothing.
void gpuferry_close(gpuferry_space *space);

// Exports a copy of any array. The source is the caller's again on return.
// `name` may be NULL. If it is taken, it is repointed and its old ticket released.
gpuferry_status gpuferry_export(gpuferry_space *space,
                                const char *name,
                                const gpuferry_array *source,
                                const gpuferry_options *options,
                                gpuferry_ticket *out_ticket);

// Ends an export. Readers already at work keep the array. It gives OK if the key is already gone.
gpuferry_status gpuferry_release(gpuferry_space *space, const char *key);

// `gpuferry_release` with a timeout or a wait, either of which can end a wait for a keeper that is paused.
gpuferry_status gpuferry_release_with(gpuferry_space *space,
                                      const char *key,
                                      const gpuferry_options *options);

// Releases every export, total and queue whose name starts with `prefix`, which is plain text and no pattern, or
// everything if it is NULL. An empty prefix is refused. An export that takes over a name meanwhile stays.
// `out_count`, which may be NULL, gets how many there were.
gpuferry_status gpuferry_clear(gpuferry_space *space,
                               const char *prefix,
                               const gpuferry_options *options,
                               size_t *out_count);

// Allocates shareable memory with the device, type, order and shape of `like`, whose data is ignored.
// For a tree it has those of each array, on the host and one GPU.
// Its contents are unspecified. Fill it, publish it, and reclaim it before filling it again. The caller closes it.
gpuferry_status gpuferry_alloc(gpuferry_space *space,
                               const gpuferry_array *like,
                               const gpuferry_options *options,
                               gpuferry_buffer **out_buffer);

// Makes a buffer of the caller's own `cudaMalloc` memory, or of a part of it. Readers can reach the whole allocation.
// The caller closes the buffer before it frees the memory or resets the device. A loan ends with its lender.
gpuferry_status gpuferry_lend(gpuferry_space *space,
                              const gpuferry_array *source,
                              const gpuferry_options *options,
                              gpuferry_buffer **out_buffer);

// Exports an allocated or lent buffer with no copy. The owner leaves the memory alone until it has reclaimed it.
// `name` may be NULL.
gpuferry_status gpuferry_publish(gpuferry_buffer *buffer,
                                 const char *name,
                                 const gpuferry_options *options,
                                 gpuferry_ticket *out_ticket);

// Waits, for at most the timeout, until the buffer's ticket is released and its readers are done.
gpuferry_status gpuferry_reclaim(gpuferry_buffer *buffer, const gpuferry_options *options);

// Imports for use on `device`: in place where a route allows, else as a private copy. It waits for a name.
// A tree's host arrays stay on the host.
// The buffer is read-only, unless both sides pass `GPUFERRY_WRITABLE`. It outlasts the export, and the caller closes it.
// A host array that is imported on a GPU is pinned whole. In a forked child, a host buffer's memory keeps its values
// while the parent has the space or a buffer open, unless its owner reclaims it or it came by protocol 1.
gpuferry_status gpuferry_import(gpuferry_space *space,
                                const char *key,
                                int32_t device,
                                const gpuferry_options *options,
                                gpuferry_buffer **out_buffer);

// Pins whole elements of a host buffer, or with a NULL window all of it, and gives them as a 1-D buffer on
// `device`, for the caller's kernels and copies. Windows may overlap, and one keeps its memory after `buffer`
// is closed. The caller closes it, which unpins. After a device reset it gives DEVICE_RESET.
// A window is the buffer's own memory, is read-only if the buffer is, and can't be published. It is a mapping of
// its own, so only gpuferry's copies know the buffer's host address as pinned. After a reset, close it and pin again.
gpuferry_status gpuferry_pin(gpuferry_buffer *buffer,
                             const gpuferry_range *window,
                             int32_t device,
                             const gpuferry_options *options,
                             gpuferry_buffer **out_window);

// The buffer's array. Its data lasts until the buffer is closed. A tree is given as a new handle, which the caller closes.
gpuferry_status gpuferry_buffer_array(const gpuferry_buffer *buffer,
                                      gpuferry_array *out_array);

// Waits for the caller's stream and frees the handle. An allocated buffer's export lives on.
// A loan is withdrawn and its readers waited for; after TIMEOUT, and only then, the buffer stays open.
// A stream that is capturing a graph gives TIMEOUT too. NULL does nothing.
// On Windows it does nothing once the exiting process has begun to unload DLLs.
gpuferry_status gpuferry_buffer_close(gpuferry_buffer *buffer, const gpuferry_options *options);

// What a read or collect would give: type, order and shape, with data NULL. It waits for a name or first addition.
// The device is `GPUFERRY_HOST` if the array came from host memory, else 0.
gpuferry_status gpuferry_describe(gpuferry_space *space,
                                  const char *key,
                                  const gpuferry_options *options,
                                  gpuferry_array *out_array,
                                  gpuferry_ticket *out_ticket);

// What a reduction would give. The device is `GPUFERRY_HOST` if every source came from host memory, else 0.
gpuferry_status gpuferry_describe_reduce(gpuferry_space *space,
                                         int32_t op,
                                         const char *const *keys,
                                         size_t count,
                                         const gpuferry_options *options,
                                         gpuferry_array *out_array);

// What a concatenation would give. The device is as from `gpuferry_describe_reduce`.
gpuferry_status gpuferry_describe_concat(gpuferry_space *space,
                                         int32_t axis,
                                         const char *const *keys,
                                         size_t count,
                                         const gpuferry_options *options,
                                         gpuferry_array *out_array);

// Copies an export into the caller's memory, on any GPU or the host. It waits for a name.
gpuferry_status gpuferry_read(gpuferry_space *space,
                              const char *key,
                              const gpuferry_array *target,
                              const gpuferry_options *options);

// Copies byte ranges of an export, packed as by `gpuferry_copy_ranges`, and touches no other part of it.
gpuferry_status gpuferry_read_ranges(gpuferry_space *space,
                                     const char *key,
                                     const gpuferry_range *ranges,
                                     size_t count,
                                     const gpuferry_array *target,
                                     const gpuferry_options *options);

// The left fold over the keys in the order given, element by element, into the caller's memory. It waits for names.
// The result has the sources' type, except that a sum of BOOL, and a mean of integers or BOOL, are F64.
// So is a weighted sum of those. Trees combine leaf by leaf, matched by path, and their text must be equal. There a
// mean or weighted sum of integers is rounded to their own type.
gpuferry_status gpuferry_reduce(gpuferry_space *space,
                                int32_t op,
                                const char *const *keys,
                                size_t count,
                                const gpuferry_array *target,
                                const gpuferry_options *options);

// Joins exports along `axis`, counted from 0, into the caller's memory. It skips 0x0 arrays, and waits for names.
gpuferry_status gpuferry_concat(gpuferry_space *space,
                                int32_t axis,
                                const char *const *keys,
                                size_t count,
                                const gpuferry_array *target,
                                const gpuferry_options *options);

// Copies within this process, between any GPUs and any host memory, pinned or not.
// Between two GPUs it waits for all work on both, whatever stream is named.
gpuferry_status gpuferry_copy(const gpuferry_array *target,
                              const gpuferry_array *source,
                              const gpuferry_options *options);

// Copies byte ranges of the source, packed end to end. They may repeat, overlap or be empty. The target has
// exactly their total size, and any type. A range outside the source is refused before anything is copied.
// Ranges need no order or alignment. Unpinned host memory of 4 MiB or more passes through a pinned ring of 32 MiB,
// by threads that end with the call. Tiny ranges go to a GPU as one copy, but from a GPU each is a copy of its own.
gpuferry_status gpuferry_copy_ranges(const gpuferry_array *target,
                                     const gpuferry_array *source,
                                     const gpuferry_range *ranges,
                                     size_t count,
                                     const gpuferry_options *options);

// Makes an empty total: a running reduction that many processes add to, in one array's memory each.
// `GPUFERRY_SATURATE` and `GPUFERRY_OMIT_NAN` are given here. Its name, which may be NULL, and its lifetime
// are as an export's, and `gpuferry_release` ends it.
gpuferry_status gpuferry_new_total(gpuferry_space *space,
                                   const char *name,
                                   int32_t op,
                                   const gpuferry_options *options,
                                   gpuferry_ticket *out_ticket);

// Adds an array to a total. The first addition fixes type, order and shape, though real and complex may mix.
// It waits for a name, and for a collector that is at work.
gpuferry_status gpuferry_accumulate(gpuferry_space *space,
                                    const char *key,
                                    const gpuferry_array *source,
                                    const gpuferry_options *options);

// Waits for `expected` additions, combines them into the caller's memory, and empties the total.
// More than that is MISMATCH, and 0 takes what is there. `gpuferry_describe` gives the target's type and shape.
// Additions under way are waited for: until the timeout if it is positive, else until they end.
// After a TIMEOUT on those, new ones are held back for 0.2 s, so a caller that waits in slices gets its turn.
// If a process died in the middle of an addition, it gives PEER_LOST or leaves that addition out and uncounted.
gpuferry_status gpuferry_collect(gpuferry_space *space,
                                 const char *key,
                                 uint64_t expected,
                                 const gpuferry_array *target,
                                 const gpuferry_options *options,
                                 uint64_t *out_count);

// Makes an empty queue, which hands each value to exactly one taker, oldest first. `capacity` counts the values that
// it holds, with those that are being put or taken. With 0 a put never waits for room. Its name, which may be NULL,
// and its lifetime are as an export's, and `gpuferry_release` ends it.
gpuferry_status gpuferry_new_queue(gpuferry_space *space,
                                   const char *name,
                                   uint64_t capacity,
                                   const gpuferry_options *options,
                                   gpuferry_ticket *out_ticket);

// Puts a copy of an array or a tree at the back of a queue. The source is the caller's again on return.
// It waits for the name and for room: without end if `options` is NULL, and else for its timeout.
// It gives CLOSED if the queue is. A put that fails or is pending has put nothing.
gpuferry_status gpuferry_put(gpuferry_space *space,
                             const char *key,
                             const gpuferry_array *source,
                             const gpuferry_options *options);

// Takes the oldest value of a queue into the caller's memory, on any GPU or the host. It waits as `gpuferry_put` does.
// It gives CLOSED once the queue is closed and empty, and no put or take is under way. After any other failure the
// value is at the front again. `gpuferry_prepare_take` tells its type and shape first.
gpuferry_status gpuferry_take(gpuferry_space *space,
                              const char *key,
                              const gpuferry_array *target,
                              const gpuferry_options *options);

// Makes further puts fail. What was put can still be taken. It can be repeated.
gpuferry_status gpuferry_close_queue(gpuferry_space *space,
                                     const char *key,
                                     const gpuferry_options *options);

// Makes a tree with no node, which the caller closes. A tree has up to 100,000 leaves, 64 levels and 64 MiB of text.
// No other thread may use it while it is being changed or filled.
gpuferry_status gpuferry_tree_open(gpuferry_tree **out_tree);

// Adds a node, and gives its number. The first is the root, number 0. It copies all but the array's data.
gpuferry_status gpuferry_tree_add(gpuferry_tree *tree,
                                  const gpuferry_node *node,
                                  size_t *out_number);

// How many nodes it has. Each comes after its parent. 0 for NULL.
size_t gpuferry_tree_count(const gpuferry_tree *tree);

// A node by its number. Its texts last until the tree is closed.
gpuferry_status gpuferry_tree_node(const gpuferry_tree *tree,
                                   size_t number,
                                   gpuferry_node *out_node);

// The number of a container's child: by its name, or by its position or integer key in digits. MISMATCH if it has none.
gpuferry_status gpuferry_tree_find(const gpuferry_tree *tree,
                                   size_t parent,
                                   const char *name,
                                   size_t *out_number);

// Puts another array in the place of an array or a number. So a tree that a call described becomes a target.
gpuferry_status gpuferry_tree_set_array(gpuferry_tree *tree,
                                        size_t number,
                                        const gpuferry_array *array);

// Frees the handle, and none of its arrays. NULL does nothing.
void gpuferry_tree_close(gpuferry_tree *tree);

// Prepares what `gpuferry_read` would do, with the same options. Repointing or releasing the key then changes
// nothing. The caller closes it. So as not to hold up others while the caller's GPU work runs, preparing may wait
// for the stream, or with none for this thread's context.
gpuferry_status gpuferry_prepare_read(gpuferry_space *space,
                                      const char *key,
                                      const gpuferry_options *options,
                                      gpuferry_prepared **out_prepared);

// Prepares what `gpuferry_reduce` would do.
gpuferry_status gpuferry_prepare_reduce(gpuferry_space *space,
                                        int32_t op,
                                        const char *const *keys,
                                        size_t count,
                                        const gpuferry_options *options,
                                        gpuferry_prepared **out_prepared);

// Prepares what `gpuferry_concat` would do.
gpuferry_status gpuferry_prepare_concat(gpuferry_space *space,
                                        int32_t axis,
                                        const char *const *keys,
                                        size_t count,
                                        const gpuferry_options *options,
                                        gpuferry_prepared **out_prepared);

// Prepares what `gpuferry_collect` would do. Further additions wait until it is committed or closed.
gpuferry_status gpuferry_prepare_collect(gpuferry_space *space,
                                         const char *key,
                                         uint64_t expected,
                                         const gpuferry_options *options,
                                         gpuferry_prepared **out_prepared);

// Prepares what `gpuferry_take` would do. No other taker gets the value meanwhile. Only the commit takes it out of
// the queue: closing without one, or dying, returns it to the front. The ticket is the queue's.
gpuferry_status gpuferry_prepare_take(gpuferry_space *space,
                                      const char *key,
                                      const gpuferry_options *options,
                                      gpuferry_prepared **out_prepared);

// The result, as `gpuferry_describe` gives one; the first key's ticket; and a total's additions, or else the
// number of keys.
gpuferry_status gpuferry_prepared_describe(const gpuferry_prepared *prepared,
                                           gpuferry_array *out_array,
                                           gpuferry_ticket *out_ticket,
                                           uint64_t *out_count);

// Makes the result in the target, which may have strides. Of these options only the stream counts.
// It can be repeated, also after a failure.
gpuferry_status gpuferry_prepared_fill(gpuferry_prepared *prepared,
                                       const gpuferry_array *target,
                                       const gpuferry_options *options);

// The same for byte ranges, as in `gpuferry_read_ranges`, after `gpuferry_prepare_read`.
gpuferry_status gpuferry_prepared_fill_ranges(gpuferry_prepared *prepared,
                                              const gpuferry_range *ranges,
                                              size_t count,
                                              const gpuferry_array *target,
                                              const gpuferry_options *options);

// After a fill that succeeded: ends the hold, empties a total or takes a value out of its queue, and releases if it
// was prepared with `GPUFERRY_RELEASE`. PEER_LOST means that a lender died meanwhile, so the target can't be trusted.
gpuferry_status gpuferry_prepared_commit(gpuferry_prepared *prepared);

// Without a commit, the space is left as it was. No other thread may be using the handle. NULL does nothing.
void gpuferry_prepared_close(gpuferry_prepared *prepared);

// Makes a wait, for a caller that must notice Ctrl-C or do other things. The caller closes it.
// A call that has it in its options returns `GPUFERRY_PENDING` once it has waited about `slice_ms` for another
// process, and keeps its place. The same call, with the same arguments, resumes it, and the timeout covers all the
// slices. Another call cancels the pending one. A paused call may come to hold its keys, but never seals a total.
// A pending export or addition may have taken its source, so the next with that name and shape resumes it.
// It serves every call on a space, one at a time. It never pauses a wait for the GPU, or under a keeper of
// protocol 1 a collect whose timeout is 0 or an addition that waits for a collector.
// A slice is longer than 0. Calls that overlap need a wait each. Close the wait of a call that you give up, since
// the keys that it may hold keep their buffers from being reclaimed. Clusters have `gpuferry_cluster_wait` instead.
gpuferry_status gpuferry_wait_open(int64_t slice_ms,
                                   gpuferry_wait **out_wait);

// Waits one slice, and gives `GPUFERRY_PENDING` if the pending call has nothing to resume yet, or else OK.
// It costs less than resuming a call with many keys does.
gpuferry_status gpuferry_wait_poll(gpuferry_wait *wait);

// Cancels the call that is pending, if any. It has then had no effect, except that a publication, release or
// closing of a queue which was sent may still have one. NULL does nothing.
void gpuferry_wait_close(gpuferry_wait *wait);

// Lists exports, oldest first: all of them if `prefix` is NULL or empty, else those whose name starts with it.
// The caller closes the listing.
gpuferry_status gpuferry_list(gpuferry_space *space,
                              const char *prefix,
                              const gpuferry_options *options,
                              gpuferry_listing **out_listing);

// How many entries it has. 0 for NULL.
size_t gpuferry_listing_count(const gpuferry_listing *listing);

// NULL past the end. The entry lasts until the listing is closed.
const gpuferry_entry *gpuferry_listing_entry(const gpuferry_listing *listing, size_t index);

// NULL does nothing.
void gpuferry_listing_close(gpuferry_listing *listing);

// How many GPUs this process sees: 0, with OK, if there is no driver. It starts CUDA but makes no context.
gpuferry_status gpuferry_device_count(int32_t *out_count);

// Facts about a GPU, by its CUDA ordinal. It starts CUDA but makes no context.
gpuferry_status gpuferry_inspect_device(int32_t device, gpuferry_device_facts *out_facts);

// Facts about any address, even one that is not valid in this process. It never starts CUDA.
gpuferry_status gpuferry_inspect_pointer(const void *pointer, gpuferry_pointer_facts *out_facts);

// Makes the id of a new cluster, for the caller to pass to every rank. This process must live until all have joined.
// It loads NCCL, which listens on the network. An id serves one cluster.
gpuferry_status gpuferry_new_cluster_id(gpuferry_cluster_id *out_id);

// Joins as `rank`, from 0 to `size` - 1, with a GPU of its own, and waits for the others. The caller closes it.
// In every cluster call the timeout covers the whole call, and 0 waits 5 minutes for ranks and not at all for names.
gpuferry_status gpuferry_cluster_join(const char *id,
                                      int32_t rank,
                                      int32_t size,
                                      int32_t device,
                                      const gpuferry_options *options,
                                      gpuferry_cluster **out_cluster);

// Every rank calls it with the same `op` and `root`, and with keys of its own space, or none. Each folds its keys as
// `gpuferry_reduce` does, and those results are folded in the order of the ranks. The target, on any GPU or the host,
// is ignored on a rank that is not the root. `GPUFERRY_RELEASE` releases only if every rank succeeded.
// If a rank's arguments or keys fail, or ranks disagree, all get the same error and the cluster stays usable.
// If a rank dies or doesn't answer in time, the others get PEER_LOST or TIMEOUT, and can only close the cluster.
gpuferry_status gpuferry_cluster_reduce(gpuferry_cluster *cluster,
                                        gpuferry_space *space,
                                        int32_t op,
                                        const char *const *keys,
                                        size_t count,
                                        int32_t root,
                                        const gpuferry_array *target,
                                        const gpuferry_options *options);

// Leaves the cluster within a few seconds, and aborts a join or reduction that is under way. Exports remain.
// No other thread may be using the handle. NULL does nothing.
void gpuferry_cluster_close(gpuferry_cluster *cluster);

// The next four calls join and reduce in steps, for a caller that must notice Ctrl-C or learn the result's shape.
// This one is `gpuferry_cluster_join` without the wait. `gpuferry_cluster_wait` goes on with it.
gpuferry_status gpuferry_cluster_begin_join(const char *id,
                                            int32_t rank,
                                            int32_t size,
                                            int32_t device,
                                            const gpuferry_options *options,
                                            gpuferry_cluster **out_cluster);

// Begins a reduction, and drops a result that was not taken. It keeps none of its pointers.
// It fails only if the cluster is busy or broken: `gpuferry_cluster_wait` reports bad arguments, on every rank.
gpuferry_status gpuferry_cluster_begin_reduce(gpuferry_cluster *cluster,
                                              gpuferry_space *space,
                                              int32_t op,
                                              const char *const *keys,
                                              size_t count,
                                              int32_t root,
                                              const gpuferry_options *options);

// Goes on with what was begun, for about `slice_ms`, or to its end if that is negative. A failure ends it.
// `out_done` receives 1 once it has succeeded, and `out_array` then describes a reduction's result as
// `gpuferry_describe_reduce` would. Until then a kernel may be waiting for other ranks, and any wait for the
// whole GPU would hang: call this again, or close the cluster.
gpuferry_status gpuferry_cluster_wait(gpuferry_cluster *cluster,
                                      int64_t slice_ms,
                                      int32_t *out_done,
                                      gpuferry_array *out_array);

// Copies a finished reduction's result into the target, which is NULL on a rank that is not the root, and then
// releases the keys if the reduction was begun with `GPUFERRY_RELEASE`. After a failure it can be called again.
gpuferry_status gpuferry_cluster_end_reduce(gpuferry_cluster *cluster,
                                            const gpuferry_array *target,
                                            const gpuferry_options *options);

// How many results it has: 0, 1, or after a gather with no axis one for each rank. NULL has none.
size_t gpuferry_delivery_count(const gpuferry_delivery *delivery);

// A result, as `gpuferry_describe` gives one. `index` counts from 0. A tree is a new handle, which the caller closes.
gpuferry_status gpuferry_delivery_describe(const gpuferry_delivery *delivery,
                                           size_t index,
                                           gpuferry_array *out_array);

// Makes a result in the target, which may have strides. Of these options only the stream, the timeout, the wait and
// `GPUFERRY_RETURN_EARLY` count. It can be repeated after a failure.
gpuferry_status gpuferry_delivery_fill(gpuferry_delivery *delivery,
                                       size_t index,
                                       const gpuferry_array *target,
                                       const gpuferry_options *options);

// NULL does nothing.
void gpuferry_delivery_close(gpuferry_delivery *delivery);

// Joins as `rank`, from 0 to `size` - 1, and waits for the others. There may be up to 256. A rank that is taken gives
// EXISTS, and another size MISMATCH. The name is free again once the group has formed. The caller closes it.
gpuferry_status gpuferry_group_join(gpuferry_space *space,
                                    const char *name,
                                    int32_t rank,
                                    int32_t size,
                                    const gpuferry_options *options,
                                    gpuferry_group **out_group);

// From 0. NULL gives -1.
int32_t gpuferry_group_rank(const gpuferry_group *group);

// How many ranks the group was formed with. NULL gives 0.
int32_t gpuferry_group_size(const gpuferry_group *group);

// The left fold of every rank's source, in the order of the ranks. Every rank gets the same bits, which are those
// of `gpuferry_reduce`. `options.weights` has this rank's one weight, and either all ranks give one or none. The first
// rank's `GPUFERRY_SATURATE` and `GPUFERRY_OMIT_NAN` hold for all.
gpuferry_status gpuferry_group_all_reduce(gpuferry_group *group,
                                          int32_t op,
                                          const gpuferry_array *source,
                                          const gpuferry_array *target,
                                          const gpuferry_options *options,
                                          gpuferry_delivery **out_delivery);

// The same, but only `root` gets the result. Another rank's target is ignored.
gpuferry_status gpuferry_group_reduce(gpuferry_group *group,
                                      int32_t op,
                                      int32_t root,
                                      const gpuferry_array *source,
                                      const gpuferry_array *target,
                                      const gpuferry_options *options,
                                      gpuferry_delivery **out_delivery);

// Every rank gets the source of `root`. Another rank's source is ignored, and the root needs no target.
gpuferry_status gpuferry_group_broadcast(gpuferry_group *group,
                                         int32_t root,
                                         const gpuferry_array *source,
                                         const gpuferry_array *target,
                                         const gpuferry_options *options,
                                         gpuferry_delivery **out_delivery);

// Every rank gets all the sources, joined along `axis` as by `gpuferry_concat`. With `GPUFERRY_NO_AXIS` the target is
// NULL, and the delivery has each rank's source, of any type and shape.
gpuferry_status gpuferry_group_all_gather(gpuferry_group *group,
                                          int32_t axis,
                                          const gpuferry_array *source,
                                          const gpuferry_array *target,
                                          const gpuferry_options *options,
                                          gpuferry_delivery **out_delivery);

// The same, but only `root` gets the result. Another rank's target is ignored.
gpuferry_status gpuferry_group_gather(gpuferry_group *group,
                                      int32_t axis,
                                      int32_t root,
                                      const gpuferry_array *source,
                                      const gpuferry_array *target,
                                      const gpuferry_options *options,
                                      gpuferry_delivery **out_delivery);

// `root` has `count` sources, one for each rank, and each rank gets its own. Another rank's sources are ignored.
gpuferry_status gpuferry_group_scatter(gpuferry_group *group,
                                       int32_t root,
                                       const gpuferry_array *sources,
                                       size_t count,
                                       const gpuferry_array *target,
                                       const gpuferry_options *options,
                                       gpuferry_delivery **out_delivery);

// Returns once every rank has called it. It doesn't wait for the caller's GPU work.
gpuferry_status gpuferry_group_barrier(gpuferry_group *group, const gpuferry_options *options);

// Takes part in whatever collective the others are making, for a caller whose own arguments can't be used. It gives
// the failure that every rank gets: `status` and `reason`, unless a lower rank has another or the group fails.
gpuferry_status gpuferry_group_refuse(gpuferry_group *group,
                                      gpuferry_status status,
                                      const char *reason,
                                      const gpuferry_options *options);

// Sends a copy, which outlives this rank. Messages with one sender, receiver and tag arrive in order. It waits for a
// receiver only while 1,024 of this rank's messages are unreceived, or those with this receiver and tag hold 1 GiB.
// After TIMEOUT nothing was sent.
gpuferry_status gpuferry_group_send(gpuferry_group *group,
                                    const gpuferry_array *source,
                                    int32_t to,
                                    int64_t tag,
                                    const gpuferry_options *options);

// Receives the oldest message with this tag from a rank, or from `GPUFERRY_ANY_RANK`. After a failure, TIMEOUT too,
// the message is still there and the group is unharmed.
gpuferry_status gpuferry_group_receive(gpuferry_group *group,
                                       int32_t from,
                                       int64_t tag,
                                       const gpuferry_array *target,
                                       const gpuferry_options *options,
                                       int32_t *out_sender,
                                       gpuferry_delivery **out_delivery);

// Sends and then receives, with no deadlock at any size. Either rank may be `GPUFERRY_NO_RANK`, and its array is then
// ignored. `out_sender` receives that if nothing was received. If the receive fails, the error says that the source
// was sent.
gpuferry_status gpuferry_group_exchange(gpuferry_group *group,
                                        const gpuferry_array *source,
                                        int32_t to,
                                        int32_t from,
                                        int64_t tag,
                                        const gpuferry_array *target,
                                        const gpuferry_options *options,
                                        int32_t *out_sender,
                                        gpuferry_delivery **out_delivery);

// A new group of the ranks that have neither died nor left, in their old order. Each of them must call it. The old
// one is then good only for receiving what was already sent. The caller closes both.
gpuferry_status gpuferry_group_shrink(gpuferry_group *group,
                                      const gpuferry_options *options,
                                      gpuferry_group **out_group);

// Waits for the copy that `GPUFERRY_RETURN_EARLY` left running. If the options name a stream, it makes the later work
// of that stream wait instead, and the copy may go on.
gpuferry_status gpuferry_group_finish(gpuferry_group *group,
                                      const gpuferry_options *options);

// Leaves the group, and waits for no rank. What this one has sent, or given to a collective that is done, stays for
// the others. No other thread may be using the handle. NULL does nothing.
void gpuferry_group_close(gpuferry_group *group);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* GPUFERRY_H */

// Generated from core/src/descriptor by cbindgen. Edit that, and run `make generate`.
// clang-format off
#pragma once

#include <wccl/platform.h>

namespace wccl {

using StepFlags = u16;
constexpr static const StepFlags STEP_EACH = 1;
constexpr static const StepFlags STEP_REDUCE = 2;
constexpr static const StepFlags STEP_FINISH = 4;
constexpr static const StepFlags STEP_PARTIAL = 8;
constexpr static const StepFlags STEP_EPILOGUE = 16;
constexpr static const StepFlags STEP_KEEP = 32;
constexpr static const StepFlags STEP_ANSWER = 64;
constexpr static const StepFlags STEP_ANSWERED = 128;
constexpr static const StepFlags STEP_LATE = 256;

/// The width of a [`ChannelMask`].
constexpr static const u64 MAX_CHANNELS = 1024;

/// The most warps or blocks that one launch puts to work.
constexpr static const u64 MAX_WORKERS = 1024;

/// The most threads in a block of a communication kernel.
constexpr static const u32 MAX_BLOCK_THREADS = 512;

/// Bytes of a header: one cache line, of which [`HEADER_WORDS`] words are used.
constexpr static const u32 HEADER_BYTES = 64;

/// Four words of signature and length, then two of the sender's premultiplier.
constexpr static const u32 HEADER_WORDS = 6;

/// Offset in a channel's control block of the count of steps that the mailbox's writer has read.
constexpr static const u32 CREDIT_OFFSET = 0;

/// Offset of the count of in-place calls that the writer has finished.
constexpr static const u32 DONE_OFFSET = 8;

/// Offset of the word in which the writer says that it has given up a call in place.
constexpr static const u32 QUIT_OFFSET = 16;

/// It waits for the reader to stop working in its buffers, and then fills its output with ones.
constexpr static const u32 QUIT_WAITING = 1;

/// It has ceased to wait. What the reader may have written since, the reader overwrites with ones.
constexpr static const u32 QUIT_LEFT = 2;

/// Offset of the flag of a dispatch or a combine that has failed, and whose loans no longer hold.
constexpr static const u32 RECALL_OFFSET = 24;

/// Offset of the writer's offer of registered buffers: four words of signature, four of addresses.
constexpr static const u32 OFFER_OFFSET = 64;

/// Offset of the first slot's header.
constexpr static const u32 HEADERS_OFFSET = 128;

/// The number of a FIFO's first step. It is just below the wrap, so that every run crosses it.
constexpr static const u32 FIRST_STEP = 4294967232;

/// Set in every flag, so that zeroed memory holds none.
constexpr static const u32 FLAG_BIT = 2147483648;

/// Line slots are zeroed once in this many steps, which is half the period of a flag.
constexpr static const u32 SCRUB_PERIOD = 1073741824;

/// A collective's [`Track::position`] is its step, plus this for each repeat done.
constexpr static const u32 POSITION_REPEAT = 8;

constexpr static const u32 POSITION_DONE = 4294967295;

constexpr static const u32 OPERATION_NORM = 15;

/// The most elements in a row.
constexpr static const u32 MAX_WIDTH = 32768;

/// The most waves that share a row: each has a lane in every wave.
constexpr static const u32 MAX_CREW = 32;

/// Offset from [`super::Executor::marks`] of the words at which a launch's workers wait for each
/// other.
constexpr static const u32 ARRIVALS_OFFSET = 4224;

/// Offset of the waves' trays, in which their crews leave sums of squares and largest values.
constexpr static const u32 TRAYS_OFFSET = (ARRIVALS_OFFSET + 128);

constexpr static const u32 TRAY_BYTES = ((2 * 8) * MAX_CREW);

/// As [`super::Executor::quick`]: the attempt keeps its sums, and norms them.
constexpr static const u8 QUICK_NORM = 3;

/// Elements that share a scale.
constexpr static const u32 PACKED_BLOCK = 32;

/// A tile is cut into groups of this many. Each is its blocks' scales, and then their codes.
constexpr static const u32 PACKED_GROUP = 1024;

/// Two for each block, however few the group has.
constexpr static const u32 GROUP_SCALE_BYTES = 64;

/// Threads in each block.
constexpr static const u32 TILE_THREADS = 256;

/// A tile's bytes times the wave width. Wave64 GPUs have less shared memory for each unit.
constexpr static const u32 TILE_BYTES_TIMES_WAVE = (1 << 20);

/// Siblings in the look-back tree of a cumsum along rows.
constexpr static const u32 ROW_RADIX = 32;

/// Siblings in the look-back tree of a cumsum down columns.
constexpr static const u32 COLUMN_RADIX = 8;

/// Each has a lane in every wave.
constexpr static const u64 MAX_ROUTED_RANKS = 32;

/// The most tokens in a cell.
constexpr static const u32 MAX_CELL = 32;

/// The most tokens of a call that [`Routed::is_simple`].
constexpr static const u32 MAX_SIMPLE_CAPACITY = 2048;

/// A step's header has a *docket* where a premultiplier would be: the rows that all of the source's
/// tokens make, those of the cells before, its cells, and this cell's rows. Each has these bits.
constexpr static const u32 DOCKET_BITS = 17;

/// Set in the docket of a step that lends its values.
constexpr static const u64 DOCKET_LENT = 9223372036854775808ull;

/// A handle has each source's cells, then for each source and cell its rows in this many bits, below
/// the first of them.
constexpr static const u32 HANDLE_ROW_BITS = 6;

/// The place of the ids among [`Routed::fields`].
constexpr static const u64 IDS_FIELD = 1;

/// Collectives that the journal remembers.
constexpr static const u64 JOURNAL_ENTRIES = 1024;

/// A [`Report`] of a worker that has waited for a while.
constexpr static const u32 REPORT_WAITING = 1;

/// A [`Report`] of a header from another call.
constexpr static const u32 REPORT_MISMATCH = 2;

/// Set with either when the call reads from that peer, rather than waiting for room.
constexpr static const u32 REPORT_READING = 4;

/// Where the parts of [`Task::kind`] start. The operation is at bit 0, and the two bits below
/// the root are free. A norm has its width there, less one.
constexpr static const u32 KIND_TYPE_SHIFT = 6;

constexpr static const u32 KIND_OPERATOR_SHIFT = 11;

/// Set when data travels as flagged lines, and not in bulk slots.
constexpr static const u32 KIND_LINES = 16384;

constexpr static const u32 KIND_ROOT_SHIFT = 17;

/// How many codes the operation, the type and the operator have room for.
constexpr static const u32 KIND_OPERATIONS = (1 << KIND_TYPE_SHIFT);

constexpr static const u32 KIND_TYPES = (1 << (KIND_OPERATOR_SHIFT - KIND_TYPE_SHIFT));

constexpr static const u32 KIND_OPERATORS = (KIND_LINES >> KIND_OPERATOR_SHIFT);

constexpr static const u32 OPERATOR_PREMULTIPLIED = 5;

/// Routes, and transfers, that fit in the kernel's arguments.
constexpr static const u64 INLINE_TRANSFERS = 16;

/// How much of a transfer over lines a wave holds at a time.
constexpr static const u32 RUN_BYTES = 2048;

constexpr static const u32 ROUTE_SEND = 0;

constexpr static const u32 ROUTE_RECEIVE = 1;

/// Sends to the rank itself, each paired with its receive.
constexpr static const u32 ROUTE_LOCAL = 2;

/// Links that one plan can name, counting the rank's own.
constexpr static const u64 MAX_PORTS = 16;

constexpr static const u64 MAX_STEPS = 6;

/// The most ports that the kernel for small messages takes.
constexpr static const u32 SMALL_PORTS = 8;

/// The most threads in a block that makes that kernel's quick attempt.
constexpr static const u32 QUICK_SUM_THREADS = 256;

/// The longest tile of that attempt.
constexpr static const u32 QUICK_SUM_BYTES = 512;

/// The most that a kernel moves in place at a time, so that offsets have 32 bits.
constexpr static const u32 PIECE_BYTES = 1073741824;

/// The index among [`Executor::marks`] of worker 0's. The cache line before is the failure's.
constexpr static const u32 FIRST_MARK = 32;

/// A worker's mark after a call that its quick attempt completed.
constexpr static const u32 MARK_QUICK = 4;

/// How values lie in a slot.
enum class Wire : u8 {
  /// As in the buffers.
  Elements,
  /// A fold of f16, bf16 or fp8 that is not rounded yet, as f32. Only in bulk slots. Of a step's
  /// sources only the first has this form, and the fold goes on from it.
  Sums,
  /// Blocks of values as codes of 8 bits with a scale. Only in bulk slots, and for all of a step's
  /// peers.
  Int8,
  /// The same with 4 bits.
  Int4,
};

/// What a plan says of its own steps, so that a kernel can take a shorter path.
enum class Form : u32 {
  Steps,
  /// They are its [`Phases`].
  Phased,
  /// The same, and every port sends its whole input to every other, which folds them all.
  Swap,
};

/// A set of channels. Job `k` of a call runs on the `k`-th of them.
struct ChannelMask {
  u32 count;
  /// The channels below this are all in the set, so jobs below it need no search.
  u32 dense;
  u64 words[16];
};

/// A set of FIFOs of one shape, one per channel. Offsets count from the start of a mailbox.
struct Bank {
  u32 control_offset;
  u32 lines_offset;
  u32 bulk_offset;
  /// Where this bank starts among a link's tracks.
  u32 tracks_offset;
  u32 channels;
  /// Steps that a FIFO holds: a power of two, at least 2.
  u32 slots;
  /// Payload of a line slot, which takes twice as much memory.
  u32 line_bytes;
  u32 bulk_bytes;
  /// Only the channels below this have bulk slots.
  u32 bulk_channels;
  u32 reserved;
};

/// A peer, as this rank's executor addresses it.
struct Link {
  /// The mailbox that the peer writes.
  u64 inbox;
  /// The mailbox that this rank writes.
  u64 outbox;
  /// Private zeroed memory: an outgoing and an incoming [`Track`] for each FIFO.
  u64 tracks;
  u32 rank;
  /// The chunk that belongs to the peer, in steps that have one for each port.
  u32 chunk;
};

/// How far one end of a FIFO has come. Executors advance it, so a replayed graph stays in step.
///
/// A rank has no FIFO to itself. The outgoing tracks of its own link count collectives in
/// `calls`, and those done in place in `steps`.
struct alignas(16) Track {
  /// Steps done since [`FIRST_STEP`].
  u32 steps;
  u32 calls;
  /// The step or transfer at which a job that was set aside goes on.
  u32 position;
  /// How many of its tiles that job has finished.
  u32 round;
};

/// All zeros if there is none.
struct Norm {
  /// May be 0.
  u64 residual;
  u64 weight;
  /// If not 0, an f32 for each row, and the fp8 output. The task's output is then spare memory.
  u64 scales;
  u64 quantised;
  u64 rows;
  u32 width;
  /// The bits of two f32.
  u32 epsilon;
  u32 weight_offset;
  /// 1 if the fp8 is FNUZ.
  u32 is_fnuz;
};

/// How a GPU's waves share the rows. The bits do not depend on it.
struct Crews {
  /// The waves of one row. If there are several, no wave has a second row.
  u32 size;
  /// The bytes of a row that each of them takes: a power of two.
  u32 span;
  /// 1 if that is the tile that it has summed itself, so that it waits for no other's sums.
  u32 own_tiles;
  u32 reserved;
};

/// A matrix cut into tiles. A *line* is a run of tiles along the axis, and a *step* is one of them.
struct Tiling {
  u64 input;
  /// Bytes from one row to the next.
  u64 pitch;
  u64 rows;
  u64 row_bytes;
  /// A row of a tile has two to this power bytes, and at least 16.
  u32 row_shift;
  u16 data_type;
  u16 along_rows;
};

/// Some steps of some lines of a cumsum. There is a block for each tile.
struct CumsumLaunch {
  Tiling tiling;
  u64 output;
  u64 output_pitch;
  u64 first_line;
  /// In reverse, steps count down from this.
  u64 first_step;
  /// A zeroed counter, if there are several steps.
  u64 tickets;
  /// Zeroed memory for the look-back, if there are several steps.
  u64 slots;
  /// Zero, or a word for each column with the total of the line's earlier launches.
  u64 carry_in;
  /// Zero, or where to leave that for the next launch.
  u64 carry_out;
  u32 lines;
  u32 steps;
  u32 slots_per_line;
  u16 exclusive;
  u16 reverse;
};

/// One pass of a reduction over some lines. There is a block for each chunk of each line.
struct ReduceLaunch {
  Tiling tiling;
  u64 output;
  /// The operator's identity, repeated to fill the word.
  u64 padding;
  u64 first_line;
  u64 steps;
  u32 lines;
  u32 chunks;
  u16 op;
  /// The accumulator, until the last pass.
  u16 output_type;
};

/// Memory to set to zero, in whole units of 16 bytes.
struct ClearLaunch {
  u64 address;
  u64 bytes;
};

/// A pair of buffers with a part of each row.
struct Field {
  u64 input;
  u64 output;
  u32 bytes;
  /// Where it lies in a row on the wire: a multiple of 16.
  u32 start;
};

/// What every launch of one rank shares, and how this one is spread over threads.
struct Executor {
  /// The rank's [`super::Status`].
  u64 status;
  /// Private zeroed words: one set for good when a call fails, then one for each worker, then a
  /// norm's.
  u64 marks;
  /// Where kernels write their trace, or 0.
  u64 trace;
  /// 1 if a block owns a channel, 0 if a warp does.
  u8 wide;
  /// Not 0 if the kernel starts with its quick attempt: its words for each lane, or `QUICK_NORM`.
  u8 quick;
  /// 1 if the stream's next kernel may start once each worker has heard from its peers.
  u8 admits_next;
  /// 1, 2 or 4: scales how many loads a thread keeps in flight.
  u8 unroll;
  u32 workers;
};

/// Job `k` takes piece `k % pieces` of cells `k / pieces`, `k / pieces + groups` and so on, on
/// channel `k % channels`. Every worker takes its jobs in rising order, so it may block on one.
struct Routed {
  Executor executor;
  Bank bank;
  /// With `kind`, the call's signature.
  u64 count;
  u32 kind;
  u32 own;
  u32 ranks;
  u32 tokens;
  u32 capacity;
  u32 top_k;
  u32 experts;
  /// An id times this has its rank above 31 bits.
  u32 expert_inverse;
  /// Tokens in a cell: a power of two.
  u32 cell;
  u32 groups;
  u32 pieces;
  u32 channels;
  /// On the wire. Both are multiples of 16.
  u32 piece_bytes;
  u32 row_bytes;
  /// Whether any rank may lend, which they agree on, and whether this one does.
  u32 may_lend;
  u32 lends;
  u64 ids;
  /// 0 in a combine.
  u64 counts;
  u64 handle;
  /// The values, ids, weights and scales. A combine has only the first.
  Field fields[4];
  Link links[MAX_ROUTED_RANKS];
  /// Where each rank finds the values' input, if this one lends.
  u64 lent[MAX_PORTS];
};

/// What one worker is stuck on.
struct Report {
  /// Zero, or the peer's rank above 32 `REPORT_` bits. Stored last, after a release.
  u64 state;
  /// The words of this rank's signature.
  u64 ours[4];
  /// The words of the peer's signature, after a mismatch. In a wait, the first keeps changing.
  u64 theirs[4];
  /// Differs from one wait to the next.
  u64 stamp;
};

/// Starts zeroed.
struct Status {
  /// Set by the host to end every wait.
  u64 abort;
  /// Set by an executor whose call failed.
  u64 faulted;
  /// Set before that by a dispatch or a combine that cannot go on: an id that is out of range,
  /// below its token in 16 bits, below the number of experts.
  u64 bad_id;
  /// Likewise: the first token of a cell, below one more than a rank with other rows for it.
  u64 other_rows;
  u64 reserved[4];
  /// The flagged signature of collective `n`, written as it starts, at `n % JOURNAL_ENTRIES`.
  u64 journal[JOURNAL_ENTRIES][4];
  Report reports[MAX_WORKERS];
};

/// Fold these sources in this order, and write the result to these destinations.
///
/// Both are sets of ports. The rank's own port stands for its input and its output.
struct Step {
  u16 sources;
  u16 dests;
  StepFlags flags;
  /// The form of what peers send to this step, and of what it sends them.
  Wire incoming;
  Wire outgoing;
  u32 chunk;
  /// The step runs this often, each time on the chunk below, wrapping around.
  u32 repeat;
};

/// Which tile a job's steps work on in each round.
struct Course {
  /// So many tiles are on their way before a job waits for an answer to the first.
  u32 lag;
  /// If above 1, each tile takes this many rounds, with all chunks `lap_chunks` higher in each.
  /// The output then holds only `kept_chunk`, and what is meant for it of any other is dropped.
  u32 laps;
  u32 lap_chunks;
  u32 kept_chunk;
};

/// The steps of a plan that sends, folds and gathers once at most, in that order. Those that it
/// lacks do not repeat. The rank's own port in `send` or `gather` is a copy from input to output.
struct Phases {
  /// Copies from the input to peers.
  Step send;
  /// Reads at least one peer.
  Step fold;
  /// Copies from peers to the output.
  Step gather;
};

/// Some elements of a buffer.
struct Extent {
  u64 start;
  u64 count;
};

/// Where one chunk lies. A move that reads the input goes by the count there, and any other by the
/// output's. Both ends of a link must find the same count.
struct alignas(16) Extents {
  Extent input;
  Extent output;
};

/// What becomes of a rounded result on its way to the rank's own output.
struct Epilogue {
  /// If not 0, a buffer like the output, with which the call's operator combines the result.
  u64 bias;
};

/// A call's signature and buffers. The data is cut into chunks, and each chunk into tiles. All
/// lengths count elements, and are whole rows.
struct Task {
  u64 input;
  u64 output;
  /// The call's count, for its signature.
  u64 count;
  /// Operation, type, operator, protocol and root.
  u32 kind;
  u32 tile;
  u64 chunk;
  /// All chunks together. The last ones may be short or empty.
  u64 total;
  /// From one chunk to the next: `chunk`, or 0 where the buffer holds just one.
  u64 input_stride;
  u64 output_stride;
  Epilogue epilogue;
  /// The bits of this rank's premultiplier.
  u64 scalar;
  /// If not 0, the executor reads the premultiplier here instead.
  u64 scalar_address;
  /// The number of ranks, by which an average divides.
  u32 ranks;
  /// An element has two to this power bytes.
  u32 element_shift;
  /// If not 0, the [`Extents`] of each chunk, which the executor reads when the call runs. They
  /// replace the strides and the total, and `chunk` is the most that is moved of any.
  u64 extents;
};

/// One message. Channel `k` of `channels` moves tiles `k`, `k + channels` and so on.
struct Transfer {
  u64 input;
  u64 output;
  u64 count;
  u64 bytes;
  /// As in [`super::Task`].
  u32 kind;
  u32 tile_bytes;
  u32 channels;
  u32 reserved;
};

/// The transfers to or from one peer, which keep their order.
struct Route {
  Link link;
  u32 direction;
  /// This route's range among the batch's transfers.
  u32 first;
  u32 end;
  /// The most that any of them uses.
  u32 channels;
};

/// Job `k` is channel `k / route_count` of route `k % route_count`. All progress together.
struct Batch {
  Executor executor;
  /// The second is that of `second_routes` routes from `second_from` on. A quick attempt has none.
  Bank banks[2];
  u32 second_from;
  u32 second_routes;
  u32 route_count;
  u32 transfer_count;
  /// The most that any route uses.
  u32 channels;
  /// With `count`, the signature of the collective that these transfers carry out.
  u32 kind;
  u64 count;
  /// The track that numbers collectives, or 0 for plain sends and receives.
  u64 collectives;
  /// If not 0, the routes and then the transfers lie here, and not below.
  u64 staged;
  Route routes[INLINE_TRANSFERS];
  Transfer transfers[INLINE_TRANSFERS];
};

/// This rank's registered buffers, as one peer addresses them.
struct Offer {
  u64 input;
  u64 output;
};

/// Job `k` of `n` runs all the steps on tiles `k`, `k + n` and so on.
struct Work {
  Executor executor;
  Bank bank;
  Task task;
  /// How much is filled with ones if the call fails.
  u64 output_bytes;
  /// The port that stands for this rank.
  u16 own;
  /// The peers' ports that any step reads, and that any step writes.
  u16 reads;
  u16 writes;
  u16 step_count;
  /// How many of the links the plan names.
  u32 ports;
  Form form;
  /// Tiles in a chunk, at least 1.
  u64 tiles;
  /// Each line of the arguments that a short kernel reads is a miss, so these come early.
  Link links[MAX_PORTS];
  ChannelMask channels;
  Step steps[MAX_STEPS];
  Phases phases;
  /// If it repeats, the rank makes its offers to the `partners`. When all of them do, this step
  /// replaces the others, and its ports stand for the peers' own buffers.
  ///
  /// A plan of [`Form::Steps`] *visits* them instead: it drops its steps for each port, and in
  /// the rest the partners' ports stand for their buffers. This step then only says what it touches.
  Step in_place;
  /// If it repeats, it runs once the peers are done, on what they have written to the output.
  Step afterwards;
  /// The tiles of both. Kernels ignore them where there is nothing to do afterwards.
  u32 in_place_tile;
  /// The peers' ports in whose buffers the rank may work.
  u32 partners;
  u32 reserved;
  /// 1 if another launch, or *pass*, goes on with this call. Only the last counts it.
  u32 continues;
  Course course;
  Offer offers[MAX_PORTS];
  /// Only a call's last pass has one.
  Norm norm;
  Crews crews;
};

static_assert(sizeof(ChannelMask) == 136 && alignof(ChannelMask) == 8);

static_assert(sizeof(Bank) == 40 && alignof(Bank) == 4);
static_assert(__builtin_offsetof(Bank, control_offset) == 0);
static_assert(__builtin_offsetof(Bank, lines_offset) == 4);
static_assert(__builtin_offsetof(Bank, bulk_offset) == 8);
static_assert(__builtin_offsetof(Bank, tracks_offset) == 12);
static_assert(__builtin_offsetof(Bank, channels) == 16);
static_assert(__builtin_offsetof(Bank, slots) == 20);
static_assert(__builtin_offsetof(Bank, line_bytes) == 24);
static_assert(__builtin_offsetof(Bank, bulk_bytes) == 28);
static_assert(__builtin_offsetof(Bank, bulk_channels) == 32);
static_assert(__builtin_offsetof(Bank, reserved) == 36);

static_assert(sizeof(Link) == 32 && alignof(Link) == 8);
static_assert(__builtin_offsetof(Link, inbox) == 0);
static_assert(__builtin_offsetof(Link, outbox) == 8);
static_assert(__builtin_offsetof(Link, tracks) == 16);
static_assert(__builtin_offsetof(Link, rank) == 24);
static_assert(__builtin_offsetof(Link, chunk) == 28);

static_assert(sizeof(Track) == 16 && alignof(Track) == 16);
static_assert(__builtin_offsetof(Track, steps) == 0);
static_assert(__builtin_offsetof(Track, calls) == 4);
static_assert(__builtin_offsetof(Track, position) == 8);
static_assert(__builtin_offsetof(Track, round) == 12);

static_assert(sizeof(Norm) == 56 && alignof(Norm) == 8);
static_assert(__builtin_offsetof(Norm, residual) == 0);
static_assert(__builtin_offsetof(Norm, weight) == 8);
static_assert(__builtin_offsetof(Norm, scales) == 16);
static_assert(__builtin_offsetof(Norm, quantised) == 24);
static_assert(__builtin_offsetof(Norm, rows) == 32);
static_assert(__builtin_offsetof(Norm, width) == 40);
static_assert(__builtin_offsetof(Norm, epsilon) == 44);
static_assert(__builtin_offsetof(Norm, weight_offset) == 48);
static_assert(__builtin_offsetof(Norm, is_fnuz) == 52);

static_assert(sizeof(Crews) == 16 && alignof(Crews) == 4);
static_assert(__builtin_offsetof(Crews, size) == 0);
static_assert(__builtin_offsetof(Crews, span) == 4);
static_assert(__builtin_offsetof(Crews, own_tiles) == 8);
static_assert(__builtin_offsetof(Crews, reserved) == 12);

static_assert(sizeof(Tiling) == 40 && alignof(Tiling) == 8);
static_assert(__builtin_offsetof(Tiling, input) == 0);
static_assert(__builtin_offsetof(Tiling, pitch) == 8);
static_assert(__builtin_offsetof(Tiling, rows) == 16);
static_assert(__builtin_offsetof(Tiling, row_bytes) == 24);
static_assert(__builtin_offsetof(Tiling, row_shift) == 32);
static_assert(__builtin_offsetof(Tiling, data_type) == 36);
static_assert(__builtin_offsetof(Tiling, along_rows) == 38);

static_assert(sizeof(CumsumLaunch) == 120 && alignof(CumsumLaunch) == 8);
static_assert(__builtin_offsetof(CumsumLaunch, tiling) == 0);
static_assert(__builtin_offsetof(CumsumLaunch, output) == 40);
static_assert(__builtin_offsetof(CumsumLaunch, output_pitch) == 48);
static_assert(__builtin_offsetof(CumsumLaunch, first_line) == 56);
static_assert(__builtin_offsetof(CumsumLaunch, first_step) == 64);
static_assert(__builtin_offsetof(CumsumLaunch, tickets) == 72);
static_assert(__builtin_offsetof(CumsumLaunch, slots) == 80);
static_assert(__builtin_offsetof(CumsumLaunch, carry_in) == 88);
static_assert(__builtin_offsetof(CumsumLaunch, carry_out) == 96);
static_assert(__builtin_offsetof(CumsumLaunch, lines) == 104);
static_assert(__builtin_offsetof(CumsumLaunch, steps) == 108);
static_assert(__builtin_offsetof(CumsumLaunch, slots_per_line) == 112);
static_assert(__builtin_offsetof(CumsumLaunch, exclusive) == 116);
static_assert(__builtin_offsetof(CumsumLaunch, reverse) == 118);

static_assert(sizeof(ReduceLaunch) == 88 && alignof(ReduceLaunch) == 8);
static_assert(__builtin_offsetof(ReduceLaunch, tiling) == 0);
static_assert(__builtin_offsetof(ReduceLaunch, output) == 40);
static_assert(__builtin_offsetof(ReduceLaunch, padding) == 48);
static_assert(__builtin_offsetof(ReduceLaunch, first_line) == 56);
static_assert(__builtin_offsetof(ReduceLaunch, steps) == 64);
static_assert(__builtin_offsetof(ReduceLaunch, lines) == 72);
static_assert(__builtin_offsetof(ReduceLaunch, chunks) == 76);
static_assert(__builtin_offsetof(ReduceLaunch, op) == 80);
static_assert(__builtin_offsetof(ReduceLaunch, output_type) == 82);

static_assert(sizeof(ClearLaunch) == 16 && alignof(ClearLaunch) == 8);
static_assert(__builtin_offsetof(ClearLaunch, address) == 0);
static_assert(__builtin_offsetof(ClearLaunch, bytes) == 8);

static_assert(sizeof(Field) == 24 && alignof(Field) == 8);
static_assert(__builtin_offsetof(Field, input) == 0);
static_assert(__builtin_offsetof(Field, output) == 8);
static_assert(__builtin_offsetof(Field, bytes) == 16);
static_assert(__builtin_offsetof(Field, start) == 20);

static_assert(sizeof(Routed) == 1416 && alignof(Routed) == 8);
static_assert(__builtin_offsetof(Routed, executor) == 0);
static_assert(__builtin_offsetof(Routed, bank) == 32);
static_assert(__builtin_offsetof(Routed, count) == 72);
static_assert(__builtin_offsetof(Routed, kind) == 80);
static_assert(__builtin_offsetof(Routed, own) == 84);
static_assert(__builtin_offsetof(Routed, ranks) == 88);
static_assert(__builtin_offsetof(Routed, tokens) == 92);
static_assert(__builtin_offsetof(Routed, capacity) == 96);
static_assert(__builtin_offsetof(Routed, top_k) == 100);
static_assert(__builtin_offsetof(Routed, experts) == 104);
static_assert(__builtin_offsetof(Routed, expert_inverse) == 108);
static_assert(__builtin_offsetof(Routed, cell) == 112);
static_assert(__builtin_offsetof(Routed, groups) == 116);
static_assert(__builtin_offsetof(Routed, pieces) == 120);
static_assert(__builtin_offsetof(Routed, channels) == 124);
static_assert(__builtin_offsetof(Routed, piece_bytes) == 128);
static_assert(__builtin_offsetof(Routed, row_bytes) == 132);
static_assert(__builtin_offsetof(Routed, may_lend) == 136);
static_assert(__builtin_offsetof(Routed, lends) == 140);
static_assert(__builtin_offsetof(Routed, ids) == 144);
static_assert(__builtin_offsetof(Routed, counts) == 152);
static_assert(__builtin_offsetof(Routed, handle) == 160);
static_assert(__builtin_offsetof(Routed, fields) == 168);
static_assert(__builtin_offsetof(Routed, links) == 264);
static_assert(__builtin_offsetof(Routed, lent) == 1288);

static_assert(sizeof(Report) == 80 && alignof(Report) == 8);
static_assert(__builtin_offsetof(Report, state) == 0);
static_assert(__builtin_offsetof(Report, ours) == 8);
static_assert(__builtin_offsetof(Report, theirs) == 40);
static_assert(__builtin_offsetof(Report, stamp) == 72);

static_assert(sizeof(Status) == 114752 && alignof(Status) == 8);
static_assert(__builtin_offsetof(Status, abort) == 0);
static_assert(__builtin_offsetof(Status, faulted) == 8);
static_assert(__builtin_offsetof(Status, bad_id) == 16);
static_assert(__builtin_offsetof(Status, other_rows) == 24);
static_assert(__builtin_offsetof(Status, reserved) == 32);
static_assert(__builtin_offsetof(Status, journal) == 64);
static_assert(__builtin_offsetof(Status, reports) == 32832);

static_assert(sizeof(Step) == 16 && alignof(Step) == 4);
static_assert(__builtin_offsetof(Step, sources) == 0);
static_assert(__builtin_offsetof(Step, dests) == 2);
static_assert(__builtin_offsetof(Step, flags) == 4);
static_assert(__builtin_offsetof(Step, incoming) == 6);
static_assert(__builtin_offsetof(Step, outgoing) == 7);
static_assert(__builtin_offsetof(Step, chunk) == 8);
static_assert(__builtin_offsetof(Step, repeat) == 12);

static_assert(sizeof(Course) == 16 && alignof(Course) == 4);
static_assert(__builtin_offsetof(Course, lag) == 0);
static_assert(__builtin_offsetof(Course, laps) == 4);
static_assert(__builtin_offsetof(Course, lap_chunks) == 8);
static_assert(__builtin_offsetof(Course, kept_chunk) == 12);

static_assert(sizeof(Phases) == 48 && alignof(Phases) == 4);
static_assert(__builtin_offsetof(Phases, send) == 0);
static_assert(__builtin_offsetof(Phases, fold) == 16);
static_assert(__builtin_offsetof(Phases, gather) == 32);

static_assert(sizeof(Extent) == 16 && alignof(Extent) == 8);
static_assert(__builtin_offsetof(Extent, start) == 0);
static_assert(__builtin_offsetof(Extent, count) == 8);

static_assert(sizeof(Extents) == 32 && alignof(Extents) == 16);
static_assert(__builtin_offsetof(Extents, input) == 0);
static_assert(__builtin_offsetof(Extents, output) == 16);

static_assert(sizeof(Epilogue) == 8 && alignof(Epilogue) == 8);
static_assert(__builtin_offsetof(Epilogue, bias) == 0);

static_assert(sizeof(Task) == 104 && alignof(Task) == 8);
static_assert(__builtin_offsetof(Task, input) == 0);
static_assert(__builtin_offsetof(Task, output) == 8);
static_assert(__builtin_offsetof(Task, count) == 16);
static_assert(__builtin_offsetof(Task, kind) == 24);
static_assert(__builtin_offsetof(Task, tile) == 28);
static_assert(__builtin_offsetof(Task, chunk) == 32);
static_assert(__builtin_offsetof(Task, total) == 40);
static_assert(__builtin_offsetof(Task, input_stride) == 48);
static_assert(__builtin_offsetof(Task, output_stride) == 56);
static_assert(__builtin_offsetof(Task, epilogue) == 64);
static_assert(__builtin_offsetof(Task, scalar) == 72);
static_assert(__builtin_offsetof(Task, scalar_address) == 80);
static_assert(__builtin_offsetof(Task, ranks) == 88);
static_assert(__builtin_offsetof(Task, element_shift) == 92);
static_assert(__builtin_offsetof(Task, extents) == 96);

static_assert(sizeof(Transfer) == 48 && alignof(Transfer) == 8);
static_assert(__builtin_offsetof(Transfer, input) == 0);
static_assert(__builtin_offsetof(Transfer, output) == 8);
static_assert(__builtin_offsetof(Transfer, count) == 16);
static_assert(__builtin_offsetof(Transfer, bytes) == 24);
static_assert(__builtin_offsetof(Transfer, kind) == 32);
static_assert(__builtin_offsetof(Transfer, tile_bytes) == 36);
static_assert(__builtin_offsetof(Transfer, channels) == 40);
static_assert(__builtin_offsetof(Transfer, reserved) == 44);

static_assert(sizeof(Route) == 48 && alignof(Route) == 8);
static_assert(__builtin_offsetof(Route, link) == 0);
static_assert(__builtin_offsetof(Route, direction) == 32);
static_assert(__builtin_offsetof(Route, first) == 36);
static_assert(__builtin_offsetof(Route, end) == 40);
static_assert(__builtin_offsetof(Route, channels) == 44);

static_assert(sizeof(Batch) == 1696 && alignof(Batch) == 8);
static_assert(__builtin_offsetof(Batch, executor) == 0);
static_assert(__builtin_offsetof(Batch, banks) == 32);
static_assert(__builtin_offsetof(Batch, second_from) == 112);
static_assert(__builtin_offsetof(Batch, second_routes) == 116);
static_assert(__builtin_offsetof(Batch, route_count) == 120);
static_assert(__builtin_offsetof(Batch, transfer_count) == 124);
static_assert(__builtin_offsetof(Batch, channels) == 128);
static_assert(__builtin_offsetof(Batch, kind) == 132);
static_assert(__builtin_offsetof(Batch, count) == 136);
static_assert(__builtin_offsetof(Batch, collectives) == 144);
static_assert(__builtin_offsetof(Batch, staged) == 152);
static_assert(__builtin_offsetof(Batch, routes) == 160);
static_assert(__builtin_offsetof(Batch, transfers) == 928);

static_assert(sizeof(Executor) == 32 && alignof(Executor) == 8);
static_assert(__builtin_offsetof(Executor, status) == 0);
static_assert(__builtin_offsetof(Executor, marks) == 8);
static_assert(__builtin_offsetof(Executor, trace) == 16);
static_assert(__builtin_offsetof(Executor, wide) == 24);
static_assert(__builtin_offsetof(Executor, quick) == 25);
static_assert(__builtin_offsetof(Executor, admits_next) == 26);
static_assert(__builtin_offsetof(Executor, unroll) == 27);
static_assert(__builtin_offsetof(Executor, workers) == 28);

static_assert(sizeof(Offer) == 16 && alignof(Offer) == 8);
static_assert(__builtin_offsetof(Offer, input) == 0);
static_assert(__builtin_offsetof(Offer, output) == 8);

static_assert(sizeof(Work) == 1392 && alignof(Work) == 8);
static_assert(__builtin_offsetof(Work, executor) == 0);
static_assert(__builtin_offsetof(Work, bank) == 32);
static_assert(__builtin_offsetof(Work, task) == 72);
static_assert(__builtin_offsetof(Work, output_bytes) == 176);
static_assert(__builtin_offsetof(Work, own) == 184);
static_assert(__builtin_offsetof(Work, reads) == 186);
static_assert(__builtin_offsetof(Work, writes) == 188);
static_assert(__builtin_offsetof(Work, step_count) == 190);
static_assert(__builtin_offsetof(Work, ports) == 192);
static_assert(__builtin_offsetof(Work, form) == 196);
static_assert(__builtin_offsetof(Work, tiles) == 200);
static_assert(__builtin_offsetof(Work, links) == 208);
static_assert(__builtin_offsetof(Work, channels) == 720);
static_assert(__builtin_offsetof(Work, steps) == 856);
static_assert(__builtin_offsetof(Work, phases) == 952);
static_assert(__builtin_offsetof(Work, in_place) == 1000);
static_assert(__builtin_offsetof(Work, afterwards) == 1016);
static_assert(__builtin_offsetof(Work, in_place_tile) == 1032);
static_assert(__builtin_offsetof(Work, partners) == 1036);
static_assert(__builtin_offsetof(Work, reserved) == 1040);
static_assert(__builtin_offsetof(Work, continues) == 1044);
static_assert(__builtin_offsetof(Work, course) == 1048);
static_assert(__builtin_offsetof(Work, offers) == 1064);
static_assert(__builtin_offsetof(Work, norm) == 1320);
static_assert(__builtin_offsetof(Work, crews) == 1376);

} // namespace wccl

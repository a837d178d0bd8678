// wccl: collective communication on AMD and NVIDIA GPUs and on CPUs. docs/c.md is the manual.
// Generated from ffi-c/src by cbindgen. Edit that, and run `make generate`.
// clang-format off

#ifndef WCCL_H
#define WCCL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The first value of a wccl_config, of a wccl_norm and of a wccl_routing.
#ifdef __cplusplus
#define WCCL_CONFIG_INIT [] { wccl_config config{}; config.size = sizeof config; return config; }()
#define WCCL_NORM_INIT \
  [] { wccl_norm norm{}; norm.size = sizeof norm; norm.epsilon = 1e-6f; return norm; }()
#define WCCL_ROUTING_INIT [] { wccl_routing made{}; made.size = sizeof made; return made; }()
#else
#define WCCL_CONFIG_INIT {.size = sizeof(wccl_config)}
#define WCCL_NORM_INIT {.size = sizeof(wccl_norm), .epsilon = 1e-6f}
#define WCCL_ROUTING_INIT {.size = sizeof(wccl_routing)}
#endif

// Leaves a choice to the environment, or else to wccl.
#define WCCL_AUTO 0

// The color of a rank that joins no part of a split.
#define WCCL_NO_COLOR -1

// Lets another thread give up joining, splitting, shrinking or growing.
typedef struct wccl_cancel wccl_cancel;

// One rank. On a GPU its calls run in the order in which they are made, on whatever streams. On
// the CPU, calls from several threads progress together. After the first failure every call
// returns that error.
typedef struct wccl_comm wccl_comm;

// Rings in host memory that your kernels print into, one for each warp. It serves one thread at a
// time, and must outlive those kernels.
typedef struct wccl_device_log wccl_device_log;

// A HIP or CUDA graph, ready to replay.
typedef struct wccl_graph wccl_graph;

// The kernels and scratch memory for reduce and cumsum. Its calls never overlap.
typedef struct wccl_primitives wccl_primitives;

// Keeps a buffer registered.
typedef struct wccl_registration wccl_registration;

// The type of a buffer's elements.
typedef int wccl_type;

// What every call that can fail returns. Later versions may add codes.
typedef int wccl_result;

// What runs a rank's calls.
typedef int wccl_backend;

// The CPU or one GPU. Wherever a device is taken, NULL means `wccl_device_current(WCCL_AUTO)`.
typedef struct {
  wccl_backend backend;
  int index;
} wccl_device;

// A fact about a GPU. Later versions may add more.
typedef int wccl_attribute;

// A hipStream_t or cudaStream_t. On the CPU it is NULL, and a call is complete when it returns.
typedef void *wccl_stream;

// How much is logged.
typedef int wccl_log_level;

// `message` has no prefix and no line end, and is valid until the callback returns.
typedef void (*wccl_log_callback)(wccl_log_level level, const char *message, void *context);

// Where ranks meet, with a secret. One rank makes it and gives the bytes to the others.
typedef struct {
  uint8_t bytes[128];
} wccl_unique_id;

// This process's place in a job of mpirun, srun or torchrun.
typedef struct {
  int rank;
  int size;
  // The rank among those on this host, which usually picks the GPU.
  int local_rank;
} wccl_launcher;

// How data gets from one rank to another.
typedef int wccl_transport;

// How a reduction is spread over the ranks.
typedef int wccl_algorithm;

// Which threads own a channel.
typedef int wccl_channel;

// A setting that is on or off.
typedef int wccl_switch;

// How long sums of floats cross slow links. All but OFF lose precision.
typedef int wccl_compression;

// Start from WCCL_CONFIG_INIT. A field left zero comes from the environment, or else is chosen by
// wccl. Later versions add fields at the end. Wherever a config is taken, NULL means all zeros.
typedef struct {
  // sizeof(wccl_config) where the caller was compiled.
  size_t size;
  // Counts when no device is given (WCCL_BACKEND).
  wccl_backend backend;
  // The link to use to every peer (WCCL_TRANSPORT).
  wccl_transport transport;
  // The algorithm for reductions (WCCL_ALGO).
  wccl_algorithm algorithm;
  // Whether a warp or a block owns a channel (WCCL_CHANNEL).
  wccl_channel channel;
  // Blocks per launch (WCCL_BLOCKS).
  uint32_t blocks;
  // Threads per block (WCCL_THREADS).
  uint32_t threads;
  // The unroll factor (WCCL_UNROLL).
  uint32_t unroll;
  // How much the whole process logs from now on (WCCL_LOG).
  wccl_log_level log;
  // Seconds that a call, or joining, may wait for a live peer (WCCL_TIMEOUT).
  double timeout;
  // What ranks that join by address prove to each other (WCCL_SECRET).
  const char *secret;
  // Traces the kernels into this file, for Perfetto (WCCL_TRACE_FILE).
  const char *trace_file;
  const wccl_cancel *cancel;
  // Whether long calls in a graph register their buffers (WCCL_GRAPH_REGISTER).
  wccl_switch graph_register;
  // How long sums cross slow links. All ranks must agree (WCCL_COMPRESS).
  wccl_compression compress;
} wccl_config;

// How a reduction combines values.
typedef int wccl_op;

// Start from WCCL_NORM_INIT. Later versions add fields at the end.
typedef struct {
  // sizeof(wccl_norm) where the caller was compiled.
  size_t size;
  // `width` elements of the call's type.
  const void *weight;
  // Added to the mean of a row's squares. It starts as 1e-6.
  float epsilon;
  // Added to each weight: 1 for Gemma.
  float weight_offset;
  // Unless NULL, it gets a scale for each row, and the output is fp8: e4m3, or on gfx942 its
  // FNUZ form.
  float *scales;
} wccl_norm;

// Start from WCCL_ROUTING_INIT. Later versions add fields at the end. A rank receives up to
// ranks x `capacity` rows. A combine reads only the fields up to `handle`.
typedef struct {
  // sizeof(wccl_routing) where the caller was compiled.
  size_t size;
  // Of all ranks together, on which they lie in equal runs.
  size_t experts;
  // Ids for each token.
  size_t top_k;
  // The most tokens that a rank may have.
  size_t capacity;
  // `top_k` experts for each token, with -1 for none.
  const int32_t *ids;
  // Ranks x (`capacity` + 1) numbers, which a dispatch writes and its combine reads.
  int32_t *handle;
  // Gets the rows from each rank, and then their sum.
  int32_t *counts;
  // Gets each row's ids, and -1 for the rows that stay empty.
  int32_t *received_ids;
  // A weight for each id. They are sent unless `received_weights` is NULL.
  const float *weights;
  float *received_weights;
  // How many `scales` a token has. It may be 0.
  size_t scales_per_token;
  const float *scales;
  float *received_scales;
} wccl_routing;

// A row-major matrix and one of its axes, in elements. A vector is one row along axis 1.
typedef struct {
  size_t rows;
  size_t columns;
  // 0 runs down each column, and 1 along each row.
  int axis;
  // The distance between the starts of the input's rows. 0 means `columns`.
  size_t stride;
  // The same for the output of a cumsum.
  size_t output_stride;
} wccl_shape;

// Flags that choose a running sum. With none it is inclusive and forward.
typedef int wccl_cumsum_flags;

// ---- The values of wccl_result.
#define WCCL_OK 0

// An argument or a setting is wrong. Nothing was launched.
#define WCCL_INVALID_ARGUMENT 1

// The call is not allowed in this state.
#define WCCL_INVALID_USAGE 2

// wccl lacks this feature, or has no kernels for this GPU.
#define WCCL_UNSUPPORTED 3

// The GPU runtime failed.
#define WCCL_GPU_ERROR 4

// The operating system failed, or a resource ran out.
#define WCCL_SYSTEM_ERROR 5

// Another rank died, left or cannot be reached.
#define WCCL_REMOTE_ERROR 6

// Ranks disagree on a call or a setting.
#define WCCL_MISMATCH 7

// A rank did not arrive in time.
#define WCCL_TIMED_OUT 8

// The communicator was aborted here.
#define WCCL_ABORTED 9

// A fault in wccl itself.
#define WCCL_INTERNAL_ERROR 10

// ---- The values of wccl_type.
#define WCCL_I8 0

#define WCCL_U8 1

#define WCCL_I32 2

#define WCCL_U32 3

#define WCCL_I64 4

#define WCCL_U64 5

#define WCCL_F16 6

#define WCCL_F32 7

#define WCCL_F64 8

#define WCCL_BF16 9

#define WCCL_F8E4M3 10

#define WCCL_F8E5M2 11

// The two FNUZ types are gfx942's fp8.
#define WCCL_F8E4M3_FNUZ 12

#define WCCL_F8E5M2_FNUZ 13

// ---- The values of wccl_op.
#define WCCL_SUM 0

#define WCCL_PROD 1

#define WCCL_MAX 2

#define WCCL_MIN 3

// The sum divided by the number of ranks.
#define WCCL_AVG 4

// ---- The values of wccl_backend.
#define WCCL_BACKEND_HIP 1

#define WCCL_BACKEND_CUDA 2

#define WCCL_BACKEND_CPU 3

// ---- The values of wccl_transport.
#define WCCL_TRANSPORT_P2P 1

#define WCCL_TRANSPORT_SHM 2

#define WCCL_TRANSPORT_TCP 3

#define WCCL_TRANSPORT_RDMA 4

// ---- The values of wccl_compression.
#define WCCL_COMPRESS_OFF 1

#define WCCL_COMPRESS_INT8 2

#define WCCL_COMPRESS_INT4 3

// ---- The values of wccl_algorithm.
#define WCCL_ALGORITHM_ONESHOT 1

#define WCCL_ALGORITHM_TWOSHOT 2

#define WCCL_ALGORITHM_RING 3

// ---- The values of wccl_channel.
#define WCCL_CHANNEL_WARP 1

#define WCCL_CHANNEL_BLOCK 2

// ---- The values of wccl_switch.
#define WCCL_OFF 1

#define WCCL_ON 2

// ---- The values of wccl_log_level.
#define WCCL_LOG_ERROR 1

#define WCCL_LOG_WARN 2

#define WCCL_LOG_INFO 3

#define WCCL_LOG_DEBUG 4

#define WCCL_LOG_TRACE 5

// ---- The values of wccl_attribute.
//
// Text: the product's name.
#define WCCL_ATTRIBUTE_NAME 0

// Text: "gfx1151" or "sm_90", for example.
#define WCCL_ATTRIBUTE_ARCHITECTURE 1

// Text: the PCI address.
#define WCCL_ATTRIBUTE_BUS_ID 2

// Number: lanes in a wavefront.
#define WCCL_ATTRIBUTE_WAVE_WIDTH 3

// Number: compute units, or streaming multiprocessors.
#define WCCL_ATTRIBUTE_COMPUTE_UNITS 4

// Number: 1 if host memory is the GPU's own.
#define WCCL_ATTRIBUTE_INTEGRATED 5

// Number: bytes of memory that are free now.
#define WCCL_ATTRIBUTE_FREE_MEMORY 6

// Number: the wccl_type of the fp8 that a norm writes.
#define WCCL_ATTRIBUTE_FP8 7

// ---- The values of wccl_cumsum_flags.
//
// Each sum leaves out its own element.
#define WCCL_EXCLUSIVE 1

// Sums start from the last element.
#define WCCL_REVERSE 2

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The message of this thread's last failed call, or "". It is valid until the thread asks again.
const char *wccl_last_error(void);

// The rank at fault in this thread's last failed call, or -1 if none is known.
int wccl_last_error_rank(void);

// The library's version, such as "0.1.0".
const char *wccl_version(void);

// Bytes per element, or 0 for an unknown type.
size_t wccl_type_size(wccl_type data_type);

// How many devices a backend has.
wccl_result wccl_device_count(wccl_backend backend, int *count);

// The calling thread's current GPU. With WCCL_AUTO and no GPU, it is the CPU.
wccl_result wccl_device_current(wccl_backend backend, wccl_device *device);

// Makes it the thread's current device. No other call changes that.
wccl_result wccl_device_make_current(const wccl_device *device);

// Reads an attribute that is a number.
wccl_result wccl_device_number(const wccl_device *device,
                               wccl_attribute attribute,
                               uint64_t *number);

// Reads an attribute that is text, cut to fit `capacity` with its closing zero.
wccl_result wccl_device_text(const wccl_device *device,
                             wccl_attribute attribute,
                             char *text,
                             size_t capacity);

// Makes a stream that does not synchronize with the null stream.
wccl_result wccl_stream_create(const wccl_device *device, wccl_stream *stream);

// Destroys a stream from wccl_stream_create. Its queued work still runs.
wccl_result wccl_stream_destroy(wccl_stream stream);

// Waits for everything queued so far. wccl_comm_status then says whether its calls succeeded.
wccl_result wccl_stream_synchronize(const wccl_device *device, wccl_stream stream);

// Whether everything queued so far has run.
wccl_result wccl_stream_is_idle(const wccl_device *device, wccl_stream stream, bool *idle);

// Records, without running it, what `record(context)` queues on the stream. The CPU has no graphs.
wccl_result wccl_graph_capture(const wccl_device *device,
                               wccl_stream stream,
                               wccl_result (*record)(void *context),
                               void *context,
                               wccl_graph **graph);

// Queues the recorded work. Its buffers and communicators must still be alive.
wccl_result wccl_graph_replay(wccl_graph *graph, wccl_stream stream);

wccl_result wccl_graph_destroy(wccl_graph *graph);

// Allocates zeroed memory on a device. For 0 bytes it gives NULL.
wccl_result wccl_alloc(const wccl_device *device, size_t bytes, void **buffer);

// The same, in memory that is made for registering: other processes on the host can map it.
wccl_result wccl_alloc_shareable(const wccl_device *device, size_t bytes, void **buffer);

// Frees memory from either allocator.
wccl_result wccl_free(void *buffer);

// Lets peers on this host use the buffer in place, in calls whose buffers every rank has
// registered, or as the input of a dispatch or a combine. It is not collective. The memory must
// outlive the registration.
wccl_result wccl_register(const wccl_comm *comm,
                          void *buffer,
                          size_t bytes,
                          wccl_registration **registration);

// Whether every peer has mapped it. If not, calls take the ordinary path, with the same results.
bool wccl_registration_is_mapped(const wccl_registration *registration);

// Deregisters, without waiting. Calls that were queued or captured before are not affected.
wccl_result wccl_registration_destroy(wccl_registration *registration);

// Copies host memory to the device. It is complete on return, and waits for no stream.
wccl_result wccl_copy_to_device(const wccl_device *device,
                                void *to,
                                const void *from,
                                size_t bytes);

// Copies the device's memory to the host. It is complete on return, and waits for no stream.
wccl_result wccl_copy_to_host(const wccl_device *device, void *to, const void *from, size_t bytes);

// Queues a copy within the device. The ranges do not overlap.
wccl_result wccl_copy(const wccl_device *device,
                      void *to,
                      const void *from,
                      size_t bytes,
                      wccl_stream stream);

// Makes a switch to put in a config.
wccl_result wccl_cancel_create(wccl_cancel **cancel);

// Makes the joins that were given this switch fail with WCCL_ABORTED.
wccl_result wccl_cancel_trigger(const wccl_cancel *cancel);

// NULL is allowed, here and in every other destroy.
wccl_result wccl_cancel_destroy(wccl_cancel *cancel);

// Sends the process's log lines to `callback`, in place of stderr and NCCL_DEBUG_FILE. NULL sends
// them there again. It runs on any thread, for one line at a time, and must not call wccl. The one
// that it replaces has ended by the time this returns.
void wccl_set_log_callback(wccl_log_callback callback, void *context);

wccl_result wccl_unique_id_create(wccl_unique_id *id);

// Fails with WCCL_INVALID_USAGE if no launcher started this process.
wccl_result wccl_launcher_detect(wccl_launcher *launcher);

// Joins the ranks that were given the same id. Returns once all `size` have.
wccl_result wccl_comm_join(const wccl_unique_id *id,
                           int rank,
                           int size,
                           const wccl_device *device,
                           const wccl_config *config,
                           wccl_comm **comm);

// Joins at "host:port", where rank 0 listens. Ranks may start in any order.
wccl_result wccl_comm_connect(const char *address,
                              int rank,
                              int size,
                              const wccl_device *device,
                              const wccl_config *config,
                              wccl_comm **comm);

// Joins with the rank, size and address that mpirun, srun or torchrun has set.
wccl_result wccl_comm_from_env(const wccl_device *device,
                               const wccl_config *config,
                               wccl_comm **comm);

// Makes a rank in this process for each of `size` devices. A device may come more than once.
wccl_result wccl_comm_local(const wccl_device *devices,
                            int size,
                            const wccl_config *config,
                            wccl_comm **comms);

// Every rank calls this, each on its own thread. Those with one color form a communicator, in the
// order of `key` and then of rank. With WCCL_NO_COLOR, `part` becomes NULL.
wccl_result wccl_comm_split(const wccl_comm *comm,
                            int color,
                            int key,
                            const wccl_config *config,
                            wccl_comm **part);

// Every rank that is not excluded calls this, and they form a communicator in their old order. It
// works after a failure or an abort too.
wccl_result wccl_comm_shrink(const wccl_comm *comm,
                             const int *excluded,
                             size_t count,
                             const wccl_config *config,
                             wccl_comm **rest);

// Every rank calls this and keeps its number in a communicator of `size` ranks. At least one has a
// new id, and the others may pass NULL. The newcomers give that id to wccl_comm_join, as the ranks
// that follow. `comm` stays usable. After a failure, shrink it first.
wccl_result wccl_comm_grow(const wccl_comm *comm,
                           const wccl_unique_id *id,
                           int size,
                           const wccl_config *config,
                           wccl_comm **grown);

// This rank's number, or -1 for NULL.
int wccl_comm_rank(const wccl_comm *comm);

// The number of ranks, or 0 for NULL.
int wccl_comm_size(const wccl_comm *comm);

// Where this rank's buffers live.
wccl_result wccl_comm_device(const wccl_comm *comm, wccl_device *device);

// The link to another rank.
wccl_result wccl_comm_transport(const wccl_comm *comm, int peer, wccl_transport *transport);

// The first failure, if there has been one. It does not wait for calls under way.
wccl_result wccl_comm_status(const wccl_comm *comm);

// Waits for every call made so far, replayed ones too, and tells whether all succeeded.
wccl_result wccl_comm_synchronize(const wccl_comm *comm);

// Ends the calls under way. Any thread may call it, and it does not wait. Destroy it afterwards.
wccl_result wccl_comm_abort(const wccl_comm *comm);

// Waits for the calls made so far and tells whether all succeeded. Either way, it frees `comm`.
wccl_result wccl_comm_destroy(wccl_comm *comm);

// Makes an operator that sums each rank's values times that rank's scalar, an element of
// `data_type`. A scalar on the host is read now, and one on the device when a call runs.
wccl_result wccl_op_create_premul_sum(wccl_type data_type,
                                      const void *scalar,
                                      bool on_device,
                                      wccl_op *op);

// Calls that were given the operator need not have run yet.
wccl_result wccl_op_destroy(wccl_op op);

// Collects this thread's calls, on any communicators, until wccl_group_end. Groups nest.
wccl_result wccl_group_start(void);

// The outermost end makes the calls together: a rank's collectives in order, then all its sends
// and receives at once. If one of them was refused, none is made and that error is returned again.
wccl_result wccl_group_end(void);

// Every rank gets the reduction of all inputs. Unless a call says otherwise, it is in place when
// `input` equals `output`.
wccl_result wccl_all_reduce(const wccl_comm *comm,
                            const void *input,
                            void *output,
                            size_t count,
                            wccl_type data_type,
                            wccl_op op,
                            wccl_stream stream);

// An all-reduce, whose rounded result each rank then combines with its own `bias`.
wccl_result wccl_all_reduce_bias(const wccl_comm *comm,
                                 const void *input,
                                 const void *bias,
                                 void *output,
                                 size_t count,
                                 wccl_type data_type,
                                 wccl_op op,
                                 wccl_stream stream);

// `output` gets `count` elements from each rank. In place, `input` is this rank's part of it.
wccl_result wccl_all_gather(const wccl_comm *comm,
                            const void *input,
                            void *output,
                            size_t count,
                            wccl_type data_type,
                            wccl_stream stream);

// `input` has `count` elements for each rank, which gets their reduction. In place, `output` is
// this rank's part of it.
wccl_result wccl_reduce_scatter(const wccl_comm *comm,
                                const void *input,
                                void *output,
                                size_t count,
                                wccl_type data_type,
                                wccl_op op,
                                wccl_stream stream);

// Every rank gets the root's input. On other ranks `input` may be NULL.
wccl_result wccl_broadcast(const wccl_comm *comm,
                           const void *input,
                           void *output,
                           size_t count,
                           wccl_type data_type,
                           int root,
                           wccl_stream stream);

// The root gets the reduction of all inputs. On other ranks `output` may be NULL.
wccl_result wccl_reduce(const wccl_comm *comm,
                        const void *input,
                        void *output,
                        size_t count,
                        wccl_type data_type,
                        wccl_op op,
                        int root,
                        wccl_stream stream);

// Both buffers have `count` elements for each rank. Rank r gets part r of every input.
wccl_result wccl_all_to_all(const wccl_comm *comm,
                            const void *input,
                            void *output,
                            size_t count,
                            wccl_type data_type,
                            wccl_stream stream);

// An all-to-all with a count and an offset, in elements, for each rank on each side. A part that
// is sent and one that is received must lie in the same range, or apart.
wccl_result wccl_all_to_all_v(const wccl_comm *comm,
                              const void *input,
                              const size_t *input_counts,
                              const size_t *input_offsets,
                              void *output,
                              const size_t *output_counts,
                              const size_t *output_offsets,
                              wccl_type data_type,
                              wccl_stream stream);

// An all-gather for the root alone. On other ranks `output` may be NULL.
wccl_result wccl_gather(const wccl_comm *comm,
                        const void *input,
                        void *output,
                        size_t count,
                        wccl_type data_type,
                        int root,
                        wccl_stream stream);

// Each rank gets its `count` elements of the root's input. On other ranks `input` may be NULL. In
// place, `output` is the root's part of `input`.
wccl_result wccl_scatter(const wccl_comm *comm,
                         const void *input,
                         void *output,
                         size_t count,
                         wccl_type data_type,
                         int root,
                         wccl_stream stream);

// Pairs with the peer's next receive from this rank. Group calls that wait for each other. In a
// group, its range must be the same as a receive's, or apart from it.
wccl_result wccl_send(const wccl_comm *comm,
                      const void *input,
                      size_t count,
                      wccl_type data_type,
                      int peer,
                      wccl_stream stream);

// Pairs with the peer's next send to this rank.
wccl_result wccl_recv(const wccl_comm *comm,
                      void *output,
                      size_t count,
                      wccl_type data_type,
                      int peer,
                      wccl_stream stream);

// The stream goes on once every rank has reached this call.
wccl_result wccl_barrier(const wccl_comm *comm, wccl_stream stream);

// Rank r gets the sum of the inputs of ranks 0 to r.
wccl_result wccl_scan(const wccl_comm *comm,
                      const void *input,
                      void *output,
                      size_t count,
                      wccl_type data_type,
                      wccl_stream stream);

// Rank r gets the sum of the inputs of the ranks below r. Rank 0 gets zeros.
wccl_result wccl_exclusive_scan(const wccl_comm *comm,
                                const void *input,
                                void *output,
                                size_t count,
                                wccl_type data_type,
                                wccl_stream stream);

// Sums the inputs, adds that to `residual`, and writes the RMS norm of each row to `output`.
// `residual` may be NULL. The type is f16, bf16 or f32, and `width` is 1 to 32768.
wccl_result wccl_all_reduce_norm(const wccl_comm *comm,
                                 const void *input,
                                 void *residual,
                                 void *output,
                                 size_t rows,
                                 size_t width,
                                 wccl_type data_type,
                                 const wccl_norm *norm,
                                 wccl_stream stream);

// An all-gather with a count and an offset in `output`, in elements, for each rank. `input` has
// this rank's count, and in place it is this rank's part of `output`.
wccl_result wccl_all_gather_v(const wccl_comm *comm,
                              const void *input,
                              void *output,
                              const size_t *output_counts,
                              const size_t *output_offsets,
                              wccl_type data_type,
                              wccl_stream stream);

// A reduce-scatter with a count and an offset in `input`, in elements, for each rank. `output` has
// this rank's count, and in place it is this rank's part of `input`.
wccl_result wccl_reduce_scatter_v(const wccl_comm *comm,
                                  const void *input,
                                  const size_t *input_counts,
                                  const size_t *input_offsets,
                                  void *output,
                                  wccl_type data_type,
                                  wccl_op op,
                                  wccl_stream stream);

// Sends each of the `rows` of `input` once to every rank that has any of its experts. `output` has
// room for ranks x capacity rows, and gets them in the order of rank and token.
wccl_result wccl_dispatch(const wccl_comm *comm,
                          const void *input,
                          void *output,
                          size_t rows,
                          size_t width,
                          wccl_type data_type,
                          const wccl_routing *routing,
                          wccl_stream stream);

// Sends the rows of `input`, which lie as a dispatch left them, back to their tokens. Each of the
// `rows` of `output` gets the sum of its own. The type is f16, bf16 or f32.
wccl_result wccl_combine(const wccl_comm *comm,
                         const void *input,
                         void *output,
                         size_t rows,
                         size_t width,
                         wccl_type data_type,
                         const wccl_routing *routing,
                         wccl_stream stream);

// On a GPU this may wait for running kernels. Keep it as long as a graph that holds its calls.
wccl_result wccl_primitives_create(const wccl_device *device, wccl_primitives **primitives);

wccl_result wccl_primitives_destroy(wccl_primitives *primitives);

// Folds along the axis by sum, prod, min or max, into one result for each row or column.
wccl_result wccl_primitives_reduce(const wccl_primitives *primitives,
                                   const void *input,
                                   void *output,
                                   const wccl_shape *shape,
                                   wccl_type data_type,
                                   wccl_op op,
                                   wccl_stream stream);

// Writes the running sums along the axis. It is in place if the pointers and strides are equal.
wccl_result wccl_primitives_cumsum(const wccl_primitives *primitives,
                                   const void *input,
                                   void *output,
                                   const wccl_shape *shape,
                                   wccl_type data_type,
                                   wccl_cumsum_flags flags,
                                   wccl_stream stream);

// Makes rings for the first `warps` warps of a grid. Both sizes are rounded up to a power of two.
wccl_result wccl_device_log_create(const wccl_device *device,
                                   size_t warps,
                                   size_t bytes_per_warp,
                                   wccl_device_log **log);

// The value to give a kernel as its wccl::WaveLog, or 0 for NULL.
uint64_t wccl_device_log_handle(const wccl_device_log *log);

// Takes what was written since the last read, also while a kernel is stuck. The text is valid
// until the next read.
wccl_result wccl_device_log_read(wccl_device_log *log, const char **text);

wccl_result wccl_device_log_destroy(wccl_device_log *log);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* WCCL_H */

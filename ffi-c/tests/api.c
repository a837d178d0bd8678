// wccl.h as C11 and as C++17, on whichever backend WCCL_BACKEND picks. One thread drives the ranks.
#include <pthread.h>
#include <wccl.h>

#include "check.h"

static const char* last_message(void) { return wccl_last_error(); }

enum { RANKS = 3, PART = 5, COUNT = RANKS * PART, LONG_COUNT = 100003 };

static wccl_device device;
static wccl_comm* comms[RANKS];
static wccl_stream streams[RANKS];
static void *inputs[RANKS], *outputs[RANKS];

static int value(int rank, int index) { return 100 * (rank + 1) + index; }
static int total(int ranks, int index) { return 50 * ranks * (ranks + 1) + ranks * index; }

static void finish(void) {
  EACH(r, RANKS) OK(wccl_stream_synchronize(&device, streams[r]));
  EACH(r, RANKS) OK(wccl_comm_status(comms[r]));
}

static void reset(void) {
  EACH(r, RANKS) {
    int host[COUNT];
    EACH(i, COUNT) host[i] = value(r, i);
    OK(wccl_copy_to_device(&device, inputs[r], host, sizeof host));
    EACH(i, COUNT) host[i] = -1;
    OK(wccl_copy_to_device(&device, outputs[r], host, sizeof host));
  }
}

// Checks each element `i` of the output of each rank `r`. An element that was left alone is -1.
#define EXPECT(expected)                                                                           \
  finish();                                                                                        \
  EACH(r, RANKS) {                                                                                 \
    int host[COUNT];                                                                               \
    OK(wccl_copy_to_host(&device, host, outputs[r], sizeof host));                                 \
    EACH(i, COUNT) CHECK(host[i] == (expected));                                                   \
  }

#define TOGETHER(function, ...)                                                                    \
  OK(wccl_group_start());                                                                          \
  EACH(r, RANKS) OK(function(comms[r], inputs[r], __VA_ARGS__, streams[r]));                       \
  OK(wccl_group_end());

#define TRY(expected, function, ...)                                                               \
  reset();                                                                                         \
  TOGETHER(function, __VA_ARGS__);                                                                 \
  EXPECT(expected)

// The inputs' first four floats are a row, and their next four the weight.
static void fused_norm(void) {
  const float rows[RANKS][8] = {
      {1, -3, 0, 1, 0, 1, 3, 13}, {1, 0, 1, 1, 0, 1, 3, 13}, {-1, 0, -1, 0, 0, 1, 3, 13}};
  const float residual[4] = {3, -1, 0, 2}, expected[8] = {1, -2, 0, 14, 4, -4, 0, 4};
  uint64_t fp8;
  OK(wccl_device_number(&device, WCCL_ATTRIBUTE_FP8, &fp8));
  CHECK(fp8 == WCCL_F8E4M3 || fp8 == WCCL_F8E4M3_FNUZ);
  wccl_norm norm = WCCL_NORM_INIT;
  norm.epsilon = 4;
  norm.weight_offset = 1;
#define NORM(r, width, choices)                                                                    \
  wccl_all_reduce_norm(comms[r], inputs[r], (float*)outputs[r] + 4, outputs[r], 1, width,          \
                       WCCL_F32, choices, streams[r])
  FAILS(NORM(0, 4, NULL), WCCL_INVALID_ARGUMENT, "norm");
  FAILS(NORM(0, 4, &norm), WCCL_INVALID_ARGUMENT, "weight");
  FAILS(NORM(0, 32769, &norm), WCCL_INVALID_ARGUMENT, "width");
  EACH(r, RANKS) {
    OK(wccl_copy_to_device(&device, inputs[r], rows[r], sizeof rows[r]));
    OK(wccl_copy_to_device(&device, (float*)outputs[r] + 4, residual, sizeof residual));
  }
  OK(wccl_group_start());
  EACH(r, RANKS) {
    norm.weight = (float*)inputs[r] + 4;
    OK(NORM(r, 4, &norm));
  }
  OK(wccl_group_end());
  finish();
  EACH(r, RANKS) {
    float found[8];
    OK(wccl_copy_to_host(&device, found, outputs[r], sizeof found));
    EACH(i, 8) CHECK(found[i] == expected[i]);
  }
}

// Each rank has one token of two floats, for the next rank and the last. Its tables follow it.
static void dispatch_and_combine(void) {
  enum { IDS = 2, HANDLE = 4, COUNTS = 10, RECEIVED = 14, SUM = 20 };
  FAILS(wccl_dispatch(comms[0], inputs[0], outputs[0], 1, 2, WCCL_F32, NULL, streams[0]),
        WCCL_INVALID_ARGUMENT, "routing");
  EACH(r, RANKS) {
    const struct {
      float token[2];
      int32_t ids[2];
    } given = {{(float)(r + 1), (float)-r}, {(r + 1) % RANKS, 2}};
    OK(wccl_copy_to_device(&device, inputs[r], &given, sizeof given));
  }
  OK(wccl_group_start());
  EACH(r, RANKS) {
    int32_t* words = (int32_t*)inputs[r];
    wccl_routing routing = WCCL_ROUTING_INIT;
    routing.experts = RANKS, routing.top_k = 2, routing.capacity = 1;
    routing.ids = words + IDS, routing.handle = words + HANDLE;
    routing.counts = words + COUNTS, routing.received_ids = words + RECEIVED;
    OK(wccl_dispatch(comms[r], words, outputs[r], 1, 2, WCCL_F32, &routing, streams[r]));
    OK(wccl_combine(comms[r], outputs[r], words + SUM, 1, 2, WCCL_F32, &routing, streams[r]));
  }
  OK(wccl_group_end());
  finish();
  EACH(r, RANKS) {
    int32_t rows;
    float sum[2];
    OK(wccl_copy_to_host(&device, &rows, (int32_t*)inputs[r] + COUNTS + RANKS, sizeof rows));
    OK(wccl_copy_to_host(&device, sum, (float*)inputs[r] + SUM, sizeof sum));
    const int copies = r == 1 ? 1 : 2;
    CHECK(rows == (r == 2 ? 3 : 1) && sum[0] == copies * (r + 1) && sum[1] == copies * -r);
  }
}

static void collectives(void) {
  TRY(total(3, i), wccl_all_reduce, outputs[r], COUNT, WCCL_I32, WCCL_SUM);
  TRY(value(2, i), wccl_all_reduce, outputs[r], COUNT, WCCL_I32, WCCL_MAX);
  TRY(value(1, i), wccl_all_reduce, outputs[r], COUNT, WCCL_I32, WCCL_AVG);
  TRY(total(3, i) + value(r, i), wccl_all_reduce_bias, inputs[r], outputs[r], COUNT, WCCL_I32,
      WCCL_SUM);
  TRY(value(i / PART, i % PART), wccl_all_gather, outputs[r], PART, WCCL_I32);
  TRY(i < PART ? total(3, r * PART + i) : -1, wccl_reduce_scatter, outputs[r], PART, WCCL_I32,
      WCCL_SUM);
  TRY(value(1, i), wccl_broadcast, outputs[r], COUNT, WCCL_I32, 1);
  TRY(r == 2 ? value(0, i) : -1, wccl_reduce, outputs[r], COUNT, WCCL_I32, WCCL_MIN, 2);
  TRY(value(i / PART, r * PART + i % PART), wccl_all_to_all, outputs[r], PART, WCCL_I32);
  TRY(r == 1 ? value(i / PART, i % PART) : -1, wccl_gather, outputs[r], PART, WCCL_I32, 1);
  TRY(i < PART ? value(2, r * PART + i) : -1, wccl_scatter, outputs[r], PART, WCCL_I32, 2);
  TRY(total(r + 1, i), wccl_scan, outputs[r], COUNT, WCCL_I32);
  TRY(total(r, i), wccl_exclusive_scan, outputs[r], COUNT, WCCL_I32);

  // Every rank sends r + 1 elements to rank r.
  const size_t counts[] = {1, 2, 3}, offsets[] = {0, PART, 2 * PART};
  const size_t incoming[][RANKS] = {{1, 1, 1}, {2, 2, 2}, {3, 3, 3}};
  TRY(i % PART <= r ? value(i / PART, r * PART + i % PART) : -1, wccl_all_to_all_v, counts, offsets,
      outputs[r], incoming[r], offsets, WCCL_I32);

  wccl_op ops[RANKS];
  EACH(r, RANKS) OK(wccl_op_create_premul_sum(WCCL_I32, &r, false, &ops[r]));
  TRY(value(1, i) + 2 * value(2, i), wccl_all_reduce, outputs[r], COUNT, WCCL_I32, ops[r]);
  EACH(r, RANKS) OK(wccl_op_destroy(ops[r]));
  OK(wccl_op_create_premul_sum(WCCL_I32, inputs[0], true, &ops[0]));
  TRY(value(0, 0) * total(3, i), wccl_all_reduce, outputs[r], COUNT, WCCL_I32, ops[0]);
  OK(wccl_op_destroy(ops[0]));
}

static void nested_groups(void) {
  reset();
  OK(wccl_group_start());
  EACH(r, RANKS) {
    OK(wccl_group_start());
    OK(wccl_barrier(comms[r], streams[r]));
    OK(wccl_recv(comms[r], outputs[r], COUNT, WCCL_I32, (r + 1) % RANKS, streams[r]));
    OK(wccl_send(comms[r], inputs[r], COUNT, WCCL_I32, (r + RANKS - 1) % RANKS, streams[r]));
    OK(wccl_group_end());
  }
  OK(wccl_group_end());
  EXPECT(value((r + 1) % RANKS, i));
}

static void same_bits(void) {
  static float host[LONG_COUNT], expected[LONG_COUNT];
  EACH(r, RANKS) {
    EACH(i, LONG_COUNT) {
      host[i] = (float)((i * 7 + r * 131) % 1009 - 504) / 7;
      expected[i] = r == 0 ? host[i] : expected[i] + host[i];
    }
    OK(wccl_copy_to_device(&device, inputs[r], host, sizeof host));
  }
  TOGETHER(wccl_all_reduce, inputs[r], LONG_COUNT, WCCL_F32, WCCL_SUM);
  finish();
  EACH(r, RANKS) {
    OK(wccl_copy_to_host(&device, host, inputs[r], sizeof host));
    CHECK(memcmp(host, expected, sizeof host) == 0);
  }
}

static void registered(void) {
  wccl_registration* registrations[RANKS];
  EACH(r, RANKS) OK(wccl_register(comms[r], inputs[r], LONG_COUNT * 4, &registrations[r]));
  EACH(r, RANKS) CHECK(wccl_registration_is_mapped(registrations[r]));
  same_bits();
  EACH(r, RANKS) OK(wccl_registration_destroy(registrations[r]));
}

static wccl_result record(void* rank) {
  int r = *(int*)rank;
  return wccl_all_reduce(comms[r], inputs[r], outputs[r], COUNT, WCCL_I32, WCCL_SUM, streams[r]);
}

static void graphs(void) {
  wccl_graph* graphs[RANKS];
  EACH(r, RANKS) {
    wccl_result result = wccl_graph_capture(&device, streams[r], record, &r, &graphs[r]);
    CHECK(result == (device.backend == WCCL_BACKEND_CPU ? WCCL_UNSUPPORTED : WCCL_OK));
  }
  if (graphs[0]) EACH(replay, 2) {
      reset();
      EACH(r, RANKS) OK(wccl_graph_replay(graphs[r], streams[r]));
      EXPECT(total(3, i));
    }
  EACH(r, RANKS) OK(wccl_graph_destroy(graphs[r]));
}

static void primitives(void) {
  wccl_primitives* handles[RANKS];
  const wccl_shape rows = {RANKS, PART, 1, 0, 0}, columns = {RANKS, PART - 1, 0, PART, 0};
  EACH(r, RANKS) OK(wccl_primitives_create(&device, &handles[r]));
  reset();
  EACH(r, RANKS)
  OK(wccl_primitives_reduce(handles[r], inputs[r], outputs[r], &columns, WCCL_I32, WCCL_MAX,
                            streams[r]));
  EXPECT(i < PART - 1 ? value(r, 2 * PART + i) : -1);
  EACH(r, RANKS) {
    OK(wccl_copy(&device, outputs[r], inputs[r], COUNT * sizeof(int), streams[r]));
    OK(wccl_primitives_cumsum(handles[r], outputs[r], outputs[r], &rows, WCCL_I32,
                              WCCL_EXCLUSIVE | WCCL_REVERSE, streams[r]));
  }
  EXPECT((PART - 1 - i % PART) * (2 * value(r, i) + PART - i % PART) / 2);
  EACH(r, RANKS) OK(wccl_primitives_destroy(handles[r]));
}

// Nothing is launched, so this shows only that the handle's life works.
static void device_log(void) {
  wccl_device_log* log;
  const char* text;
  if (device.backend == WCCL_BACKEND_CPU) return;
  OK(wccl_device_log_create(&device, 4, 1024, &log));
  CHECK(wccl_device_log_handle(log) != 0);
  CHECK(wccl_device_log_read(log, &text) == WCCL_OK && *text == 0);
  OK(wccl_device_log_destroy(log));
}

static void bad_input(void) {
  const wccl_result invalid = WCCL_INVALID_ARGUMENT;
  wccl_comm* comm = comms[0];
  void *in = inputs[0], *out = outputs[0];
  FAILS(wccl_barrier(NULL, NULL), invalid, "comm is null");
  FAILS(wccl_all_reduce(comm, NULL, out, 1, WCCL_I32, WCCL_SUM, NULL), invalid, "input");
  FAILS(wccl_all_reduce(comm, in, out, 1, -7, WCCL_SUM, NULL), invalid, "type -7");
  FAILS(wccl_all_reduce(comm, in, out, 1, WCCL_I32, 5, NULL), invalid, "op 5");
  FAILS(wccl_all_gather(comm, in, out, SIZE_MAX / 2, WCCL_I32, NULL), invalid, "count");
  FAILS(wccl_broadcast(comm, in, out, 1, WCCL_I32, -1, NULL), invalid, "root is -1");
  FAILS(wccl_all_to_all_v(comm, in, NULL, NULL, out, NULL, NULL, WCCL_I32, NULL), invalid,
        "counts");
  FAILS(wccl_free(&comm), invalid, "buffer");
  FAILS(wccl_group_end(), WCCL_INVALID_USAGE, "no group");

  wccl_config config = WCCL_CONFIG_INIT;
  config.unroll = 3;
  FAILS(wccl_comm_local(&device, 1, &config, &comm), invalid, "unroll");
  CHECK(comm == NULL);
  config.compress = 4;
  FAILS(wccl_comm_local(&device, 1, &config, &comm), invalid, "compress");
  config.compress = WCCL_COMPRESS_INT4;
  config.graph_register = 3;
  FAILS(wccl_comm_local(&device, 1, &config, &comm), invalid, "graph_register");
  config.size = 0;
  FAILS(wccl_comm_local(&device, 1, &config, &comm), invalid, "WCCL_CONFIG_INIT");

  // The barrier would wait for ever, were it made.
  OK(wccl_group_start());
  OK(wccl_barrier(comms[0], streams[0]));
  FAILS(wccl_send(comms[0], in, 1, WCCL_I32, RANKS, streams[0]), invalid, "peer");
  FAILS(wccl_group_end(), invalid, "peer");
}

static void config_of_a_later_version(void) {
  struct {
    wccl_config known;
    size_t later;
  } config = {WCCL_CONFIG_INIT, 0};
  config.known.size = sizeof config;
  config.known.transport = WCCL_TRANSPORT_TCP;
  const wccl_device devices[] = {device, device};
  wccl_comm* pair[2];
  wccl_transport transport;
  OK(wccl_comm_local(devices, 2, &config.known, pair));
  OK(wccl_comm_transport(pair[0], 1, &transport));
  CHECK(transport == WCCL_TRANSPORT_TCP);
  EACH(r, 2) OK(wccl_comm_destroy(pair[r]));
  config.later = 1;
  FAILS(wccl_comm_local(devices, 2, &config.known, pair), WCCL_INVALID_ARGUMENT, "newer");
}

static void cancelled_join(void) {
  wccl_unique_id id;
  wccl_cancel* cancel;
  wccl_comm* comm;
  wccl_config config = WCCL_CONFIG_INIT;
  OK(wccl_unique_id_create(&id));
  OK(wccl_cancel_create(&cancel));
  OK(wccl_cancel_trigger(cancel));
  config.cancel = cancel;
  CHECK(wccl_comm_join(&id, 0, 2, &device, &config, &comm) == WCCL_ABORTED);
  OK(wccl_cancel_destroy(cancel));
}

static wccl_unique_id growth;

static void* grow_by_one(void* comm_pointer) {
  wccl_comm *comm = (wccl_comm*)comm_pointer, *grown;
  int r = comm ? wccl_comm_rank(comm) : RANKS - 1;
  if (comm) {
    FAILS(wccl_comm_grow(comm, &growth, 1, NULL, &grown), WCCL_INVALID_ARGUMENT, "2 ranks to 1");
    OK(wccl_comm_grow(comm, r == 1 ? &growth : NULL, RANKS, NULL, &grown));
  } else {
    OK(wccl_comm_join(&growth, r, RANKS, &device, NULL, &grown));
  }
  CHECK(wccl_comm_rank(grown) == r);
  OK(wccl_all_reduce(grown, inputs[r], outputs[r], COUNT, WCCL_I32, WCCL_SUM, streams[r]));
  OK(wccl_comm_destroy(grown));
  return NULL;
}

static void growing(void) {
  const wccl_device devices[] = {device, device};
  wccl_comm* old[RANKS] = {NULL};
  pthread_t threads[RANKS];
  reset();
  OK(wccl_comm_local(devices, RANKS - 1, NULL, old));
  OK(wccl_unique_id_create(&growth));
  EACH(r, RANKS) OK(pthread_create(&threads[r], NULL, grow_by_one, old[r]));
  EACH(r, RANKS) OK(pthread_join(threads[r], NULL));
  EACH(r, RANKS) OK(wccl_comm_destroy(old[r]));
  EXPECT(total(RANKS, i))
}

static void count_joins(wccl_log_level level, const char* message, void* joins) {
  *(int*)joins += level == WCCL_LOG_INFO && strstr(message, "rank 0 of 1 joined") == message;
}

static void log_callback(void) {
  wccl_config config = WCCL_CONFIG_INIT;
  wccl_comm* comm;
  int joins = 0;
  wccl_set_log_callback(count_joins, &joins);
  EACH(round, 2) {
    config.log = round == 0 ? WCCL_LOG_INFO : WCCL_LOG_ERROR;
    OK(wccl_comm_local(&device, 1, &config, &comm));
    OK(wccl_comm_destroy(comm));
  }
  wccl_set_log_callback(NULL, NULL);
  CHECK(joins == 1);
}

static void* split_then_lose_rank_zero(void* comm_pointer) {
  wccl_comm *comm = (wccl_comm*)comm_pointer, *made;
  int r = wccl_comm_rank(comm), lost = 0;
  OK(wccl_comm_split(comm, r == 1 ? WCCL_NO_COLOR : 7, -r, NULL, &made));
  CHECK(r == 1 ? !made : wccl_comm_size(made) == 2 && wccl_comm_rank(made) == (r == 0));
  OK(wccl_comm_destroy(made));
  OK(wccl_barrier(comm, streams[r]));
  OK(wccl_comm_synchronize(comm));
  if (r == lost) {
    OK(wccl_comm_abort(comm));
    CHECK(wccl_comm_status(comm) == WCCL_ABORTED);
    return NULL;
  }
  wccl_barrier(comm, streams[r]);
  FAILS(wccl_comm_synchronize(comm), WCCL_REMOTE_ERROR, "rank 0");
  CHECK(wccl_last_error_rank() == lost);
  OK(wccl_comm_shrink(comm, &lost, 1, NULL, &made));
  CHECK(wccl_comm_size(made) == 2 && wccl_comm_rank(made) == r - 1);
  OK(wccl_barrier(made, streams[r]));
  OK(wccl_comm_destroy(made));
  return NULL;
}

int main(void) {
  char name[64];
  OK(wccl_device_current(WCCL_AUTO, &device));
  OK(wccl_device_text(&device, WCCL_ATTRIBUTE_NAME, name, sizeof name));
  printf("wccl %s on %s\n", wccl_version(), name);
  const wccl_device devices[RANKS] = {device, device, device};
  OK(wccl_comm_local(devices, RANKS, NULL, comms));
  EACH(r, RANKS) {
    OK(wccl_stream_create(&device, &streams[r]));
    OK(wccl_alloc_shareable(&device, LONG_COUNT * wccl_type_size(WCCL_F32), &inputs[r]));
    OK(wccl_alloc(&device, COUNT * wccl_type_size(WCCL_I32), &outputs[r]));
  }
  bad_input();
  collectives();
  fused_norm();
  dispatch_and_combine();
  nested_groups();
  same_bits();
  registered();
  graphs();
  primitives();
  device_log();
  config_of_a_later_version();
  cancelled_join();
  growing();
  log_callback();

  pthread_t threads[RANKS];
  EACH(r, RANKS) OK(pthread_create(&threads[r], NULL, split_then_lose_rank_zero, comms[r]));
  EACH(r, RANKS) OK(pthread_join(threads[r], NULL));
  EACH(r, RANKS) {
    CHECK(wccl_comm_destroy(comms[r]) == (r == 0 ? WCCL_ABORTED : WCCL_REMOTE_ERROR));
    OK(wccl_stream_destroy(streams[r]));
    OK(wccl_free(inputs[r]));
    OK(wccl_free(outputs[r]));
  }
  return 0;
}

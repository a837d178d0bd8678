// The drop-in's own logic, on host pointers. wccl-conformance judges the collectives' results.
#define _POSIX_C_SOURCE 200809L
#include <pthread.h>
#include <time.h>

#include "check.h"
#include "nccl_abi.h"

static const char* last_message(void) { return ncclGetLastError(NULL); }

// The library allocates through these, which count for the thread.
static _Thread_local long allocations;
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* malloc(size_t bytes) { return allocations++, __libc_malloc(bytes); }
void* calloc(size_t count, size_t bytes) { return allocations++, __libc_calloc(count, bytes); }
void* realloc(void* old, size_t bytes) { return allocations++, __libc_realloc(old, bytes); }

static void nap(long milliseconds) { nanosleep(&(struct timespec){0, milliseconds * 1000000}, 0); }

static int state(Comm comm) {
  int result;
  OK(ncclCommGetAsyncError(comm, &result));
  return result;
}

static int settled(Comm comm) {
  while (state(comm) == IN_PROGRESS) nap(1);
  return state(comm);
}

// Shows that these are the ranks of one working communicator, in order.
static void prove(Comm* comms, int size) {
  int values[4], number;
  OK(ncclGroupStart());
  EACH(r, size) {
    CHECK(ncclCommCount(comms[r], &number) == 0 && number == size);
    CHECK(ncclCommUserRank(comms[r], &number) == 0 && number == r);
    values[r] = 1 << r;
    OK(ncclAllReduce(&values[r], &values[r], 1, INT32, SUM, comms[r], NULL));
  }
  OK(ncclGroupEnd());
  EACH(r, size) CHECK(values[r] == (1 << size) - 1);
}

static void prove_and_destroy(Comm* comms, int size) {
  prove(comms, size);
  EACH(r, size) OK(ncclCommDestroy(comms[r]));
}

static void every_way_to_join_in_a_group(void) {
  Id ids[2];
  Comm comms[3];
  Config config = CONFIG(INT_MIN);
  EACH(i, 2) OK(ncclGetUniqueId(&ids[i]));
  OK(ncclGroupStart());
  OK(ncclCommInitRank(&comms[0], 3, ids[0], 0));
  OK(ncclCommInitRankConfig(&comms[1], 3, ids[0], 1, &config));
  OK(ncclCommInitRankScalable(&comms[2], 3, 2, 2, ids, NULL));
  OK(ncclGroupEnd());
  prove_and_destroy(comms, 3);
}

static void non_blocking(void) {
  Id id;
  Comm comms[2], parts[2];
  Config config = CONFIG(0);
  int number;
  OK(ncclGetUniqueId(&id));
  CHECK(ncclCommInitRankConfig(&comms[0], 2, id, 0, &config) == IN_PROGRESS);
  CHECK(state(comms[0]) == IN_PROGRESS);
  FAILS(ncclCommCount(comms[0], &number), INVALID_ARGUMENT, "still joining");
  CHECK(ncclCommInitRankConfig(&comms[1], 2, id, 1, &config) == IN_PROGRESS);
  EACH(r, 2) OK(settled(comms[r]));
  EACH(r, 2) CHECK(ncclCommSplit(comms[r], 0, -r, &parts[1 - r], NULL) == IN_PROGRESS);
  EACH(r, 2) OK(settled(comms[r]) || settled(parts[r]));
  prove_and_destroy(parts, 2);
  prove(comms, 2);
  EACH(r, 2) CHECK(ncclCommFinalize(comms[r]) == IN_PROGRESS);
  EACH(r, 2) OK(settled(comms[r]) || ncclCommDestroy(comms[r]));

  // The other rank never comes.
  OK(ncclGetUniqueId(&id));
  CHECK(ncclCommInitRankConfig(&comms[0], 2, id, 0, &config) == IN_PROGRESS);
  OK(ncclCommAbort(comms[0]));
  FAILS(ncclCommGetAsyncError(comms[0], &number), INVALID_ARGUMENT, "destroyed");
}

static void split_grow_and_revoke(void) {
  Comm comms[3], ends[3], all[3], grown[3];
  OK(ncclCommInitAll(comms, 3, NULL));
  OK(ncclGroupStart());
  EACH(r, 3) OK(ncclCommSplit(comms[r], r == 1 ? NO_COLOR : 5, r, &ends[r], NULL));
  EACH(r, 3) OK(ncclCommSplit(comms[r], 0, -r, &all[2 - r], NULL));
  OK(ncclGroupEnd());
  CHECK(ends[1] == NULL);
  ends[1] = ends[2];
  prove_and_destroy(all, 3);

  Id id;
  OK(ncclCommGetUniqueId(ends[1], &id));
  OK(ncclGroupStart());
  EACH(r, 2) OK(ncclCommGrow(ends[r], 3, r == 1 ? &id : NULL, -1, &grown[r], NULL));
  OK(ncclCommGrow(NULL, 3, &id, 2, &grown[2], NULL));
  OK(ncclGroupEnd());
  prove_and_destroy(grown, 3);
  prove_and_destroy(ends, 2);

  EACH(r, 3) OK(ncclCommRevoke(comms[r], 0) || state(comms[r]));
  FAILS(ncclBcast(&id, 1, INT32, 0, comms[0], NULL), INVALID_USAGE, "revoked");
  OK(ncclGroupStart());
  EACH(r, 3) OK(ncclCommSplit(comms[r], 0, r, &all[r], NULL));
  OK(ncclGroupEnd());
  EACH(r, 3) OK(ncclCommDestroy(comms[r]));
  prove_and_destroy(all, 3);
}

// Rank 2 of 3 goes before it has the id, or after that and before it has come to the meeting.
static void growing_names_a_rank_that_has_gone(int has_the_id) {
  Comm comms[3], grown[4];
  Config config = CONFIG(0);
  Id id;
  OK(ncclGetUniqueId(&id) || ncclGroupStart());
  EACH(r, 3) OK(ncclCommInitRankConfig(&comms[r], 3, id, r, &config));
  CHECK(ncclGroupEnd() == IN_PROGRESS);
  EACH(r, 3) OK(settled(comms[r]));
  OK(ncclCommGetUniqueId(comms[0], &id));
  EACH(r, 2) CHECK(ncclCommGrow(comms[r], 4, r ? NULL : &id, -1, &grown[r], NULL) == IN_PROGRESS);
  CHECK(ncclCommGrow(NULL, 4, &id, 3, &grown[3], &config) == IN_PROGRESS);
  if (has_the_id) {
    CHECK(ncclCommGrow(comms[2], 1 << 20, NULL, -1, &grown[2], NULL) == IN_PROGRESS);
    FAILS(settled(grown[2]), INVALID_ARGUMENT, "size");
    OK(ncclCommDestroy(grown[2]));
  }
  OK(ncclCommAbort(comms[2]));
  EACH(r, 4) {
    if (r == 2) continue;
    FAILS(settled(grown[r]), REMOTE_ERROR, "rank 2");
    OK(ncclCommDestroy(grown[r]));
  }
  EACH(r, 2) OK(ncclCommDestroy(comms[r]));
}

static void* wait_for_rank_one(void* comm) {
  int value;
  CHECK(ncclRecv(&value, 1, INT32, 1, comm, NULL) != 0);
  return NULL;
}

static void abort_and_shrink(void) {
  Comm comms[3], rest[2];
  pthread_t stuck;
  int value = 0, lost = 2;
  OK(ncclCommInitAll(comms, 3, NULL));
  OK(pthread_create(&stuck, NULL, wait_for_rank_one, comms[lost]));
  nap(50);
  OK(ncclCommAbort(comms[lost]));
  OK(pthread_join(stuck, NULL));
  FAILS(ncclRecv(&value, 1, INT32, lost, comms[0], NULL), REMOTE_ERROR, "rank 2");
  FAILS(state(comms[0]), REMOTE_ERROR, "rank 2");
  OK(ncclGroupStart());
  EACH(r, 2) OK(ncclCommShrink(comms[r], &lost, 1, &rest[r], NULL, SHRINK_ABORT));
  OK(ncclGroupEnd());
  EACH(r, 2) OK(ncclCommAbort(comms[r]));
  prove_and_destroy(rest, 2);
}

static void exchange(Comm* comms) {
  int sums[2] = {3, 4}, sent[2] = {5, 6}, received[2], op;
  OK(ncclGroupStart());
  EACH(r, 2) {
    int scalar = r + 2;
    OK(ncclGroupStart());
    OK(ncclRedOpCreatePreMulSum(&op, &scalar, INT32, SCALAR_ON_HOST, comms[r]));
    OK(ncclAllReduceConfig(&sums[r], &sums[r], 1, INT32, op, comms[r], NULL, NULL));
    OK(ncclRedOpDestroy(op, comms[r]));
    OK(ncclRecv(&received[r], 1, INT32, 1 - r, comms[r], NULL));
    OK(ncclSend(&sent[r], 1, INT32, 1 - r, comms[r], NULL));
    OK(ncclGroupEnd());
  }
  OK(ncclGroupEnd());
  EACH(r, 2) CHECK(sums[r] == 3 * 2 + 4 * 3 && received[r] == sent[1 - r]);
  // A root may run ahead, so these need no group.
  EACH(r, 2) OK(ncclBcast(&sent[r], 1, INT32, 0, comms[r], NULL) || state(comms[r]));
  CHECK(sent[1] == 5);
}

static void warm_calls_allocate_nothing(Comm* comms) {
  long before = allocations;
  exchange(comms);
  CHECK(allocations > before);
  before = allocations;
  EACH(round, 100) exchange(comms);
  CHECK(allocations == before);
}

static void types_may_differ_if_the_bytes_agree(Comm* comms) {
  int sent[4] = {1, 2, 3, 4}, from_peer[4], from_self[4];
  OK(ncclGroupStart());
  EACH(r, 2) OK(ncclSend(sent, 4, INT32, r, comms[0], NULL));
  OK(ncclRecv(from_self, 2, INT64, 0, comms[0], NULL));
  OK(ncclRecv(from_peer, 16, INT8, 0, comms[1], NULL));
  OK(ncclGroupEnd());
  CHECK(!memcmp(sent, from_peer, sizeof sent) && !memcmp(sent, from_self, sizeof sent));

  const size_t counts[2][2] = {{2, 2}, {1, 1}}, offsets[2][2] = {{0, 2}, {0, 1}};
  const int types[2] = {FLOAT32, INT64};
  long before = 0;
  EACH(round, 2) {
    int taken[2][4] = {{0}};
    before = allocations;
    OK(ncclGroupStart());
    EACH(r, 2) {
      OK(ncclAlltoAllv(sent, counts[r], offsets[r], taken[r], counts[r], offsets[r], types[r],
                       comms[r], NULL));
    }
    OK(ncclGroupEnd());
    EACH(r, 2) EACH(i, 4) CHECK(taken[r][i] == sent[2 * r + i % 2]);
  }
  CHECK(allocations == before);
  FAILS(ncclSend(sent, SIZE_MAX / 2, INT32, 1, comms[0], NULL), INVALID_ARGUMENT, "overflows");
}

static void a_receive_may_overlap_a_send(Comm* comms) {
  int values[2][3] = {{1, 2, 3}, {4, 5, 6}};
  OK(ncclGroupStart());
  EACH(r, 2) OK(ncclRecv(&values[r][1], 2, INT32, 1 - r, comms[r], NULL));
  EACH(r, 2) OK(ncclSend(&values[r][0], 2, INT32, 1 - r, comms[r], NULL));
  OK(ncclGroupEnd());
  CHECK(values[0][1] == 4 && values[0][2] == 5 && values[1][1] == 1 && values[1][2] == 2);
}

static uint64_t figure(Comm comm, int stat) {
  uint64_t value = 99;
  OK(ncclCommMemStats(comm, stat, &value));
  return value;
}

static void suspend_and_resume(Comm* comms) {
  int value = 0;
  FAILS(ncclCommResume(comms[0]), INVALID_USAGE, "not suspended");
  OK(ncclCommSuspend(comms[0], 0) || figure(comms[0], STAT_SUSPENDED));
  EACH(r, 2) OK(ncclCommSuspend(comms[r], SUSPEND_MEM));
  CHECK(figure(comms[0], STAT_SUSPENDED) == 1 && figure(comms[0], STAT_TOTAL) == 0);
  FAILS(ncclCommSuspend(comms[0], SUSPEND_MEM), INVALID_USAGE, "already");
  FAILS(ncclBcast(&value, 1, INT32, 0, comms[0], NULL), INVALID_USAGE, "ncclCommResume");
  FAILS(ncclCommMemStats(comms[0], 4, &(uint64_t){0}), INVALID_ARGUMENT, "stat 4");
  OK(ncclGroupStart());
  EACH(r, 2) OK(ncclCommResume(comms[r]));
  OK(ncclGroupEnd() || figure(comms[0], STAT_SUSPENDED));
}

static void the_environment_says_whether_to_block(void) {
  for (int blocks = 0; blocks < 2; blocks++) {
    Id id;
    Comm comm;
    Config config = CONFIG(!blocks);
    OK(setenv("NCCL_COMM_BLOCKING", blocks ? "1" : "0", 1) || ncclGetUniqueId(&id));
    CHECK(ncclCommInitRankConfig(&comm, 1, id, 0, &config) == (blocks ? 0 : IN_PROGRESS));
    OK(settled(comm) || ncclCommDestroy(comm));
    int value = 1;
    OK(ncclGetUniqueId(&id) || ncclCommInitRank(&comm, 1, id, 0));
    OK(ncclBcast(&value, 1, INT32, 0, comm, NULL) || ncclCommDestroy(comm));
  }
  unsetenv("NCCL_COMM_BLOCKING");
}

static void registered_memory(Comm* comms) {
  enum { COUNT = 1 << 19 };
  void *buffers[2], *windows[2], *handle, *address;
  EACH(r, 2) {
    OK(ncclMemAlloc(&buffers[r], COUNT * sizeof(int)));
    OK(ncclCommWindowRegister(comms[r], buffers[r], COUNT * sizeof(int), &windows[r], 1));
    CHECK(ncclWinGetUserPtr(comms[r], windows[r], &address) == 0 && address == buffers[r]);
    EACH(i, COUNT)((int*)buffers[r])[i] = i + r;
  }
  OK(ncclGroupStart());
  EACH(r, 2) OK(pncclAllReduce(buffers[r], buffers[r], COUNT, INT32, SUM, comms[r], NULL));
  OK(ncclGroupEnd());
  EACH(r, 2) {
    EACH(i, COUNT) CHECK(((int*)buffers[r])[i] == 2 * i + 1);
    OK(ncclCommWindowDeregister(comms[r], windows[r]));
    OK(ncclMemFree(buffers[r]));
  }
  // Any memory may be registered, even if peers cannot reach it.
  OK(ncclCommRegister(comms[0], &address, sizeof address, &handle));
  OK(ncclCommDeregister(comms[0], handle));
  FAILS(ncclCommDeregister(comms[0], handle), INVALID_ARGUMENT, "handle");
}

static void queries_and_refusals(Comm* comms) {
  Properties properties = {.header = HEADER(Properties), .features = "stale"};
  OK(ncclCommQueryProperties(comms[1], &properties));
  CHECK(properties.rank == 1 && properties.size == 2 && properties.features[0] == 0);
  CHECK(ncclTeamWorld(comms[1]).rank == 1 && ncclTeamWorld(comms[1]).size == 2);
  int number = 0;
  CHECK(ncclGetVersion(&number) == 0 && number / 100 == 232);
  CHECK(strstr(ncclGetErrorString(INVALID_USAGE), "invalid usage") && *ncclGetErrorString(99));

  Id id = {{0}};
  Comm comm;
  Config config = CONFIG(1);
  CHECK(ncclCommInitRank(&comm, 1, id, 0) == INVALID_ARGUMENT && comm == NULL);
  config.header.magic = 0;
  FAILS(ncclCommInitRankConfig(&comm, 1, id, 0, &config), INVALID_ARGUMENT, "initializer");
  FAILS(ncclDevCommCreate(comms[0], NULL, NULL), INVALID_USAGE, "device API");
  FAILS(ncclBcast(&number, 1, 12, 0, comms[0], NULL), INVALID_ARGUMENT, "datatype 12");
  FAILS(ncclBcast(&number, 1, INT32, 0, NULL, NULL), INVALID_ARGUMENT, "comm is null");
  FAILS(ncclRedOpDestroy(SUM, comms[0]), INVALID_ARGUMENT, "op 0");
  FAILS(ncclGroupEnd(), INVALID_USAGE, "no group");
  // The receive would wait for ever, were it made.
  OK(ncclGroupStart());
  OK(ncclRecv(&number, 1, INT32, 1, comms[0], NULL));
  FAILS(ncclGroupSimulateEnd(NULL), INVALID_USAGE, "estimates");
}

int main(void) {
  Comm pair[2];
  the_environment_says_whether_to_block();
  OK(ncclCommInitAll(pair, 2, NULL));
  warm_calls_allocate_nothing(pair);
  types_may_differ_if_the_bytes_agree(pair);
  a_receive_may_overlap_a_send(pair);
  suspend_and_resume(pair);
  registered_memory(pair);
  queries_and_refusals(pair);
  prove_and_destroy(pair, 2);
  every_way_to_join_in_a_group();
  non_blocking();
  split_grow_and_revoke();
  EACH(has_the_id, 2) growing_names_a_rank_that_has_gone(has_the_id);
  abort_and_shrink();
  return 0;
}

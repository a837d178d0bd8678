// A library with the NCCL ABI that moves no data. Like NCCL it reads its variables once, for its
// first communicator. Each rank of a larger one prints them.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
  char bytes[128];
} UniqueId;

static char variables[256];

static const char* value(const char* name) { return getenv(name) ? getenv(name) : "-"; }

static void read_variables(void) {
  snprintf(variables, sizeof variables, "%s %s %s %s", value("NCCL_HOSTID"), value("NCCL_NET"),
           value("NCCL_SOCKET_NTHREADS"), value("NCCL_PROTO"));
}

int ncclGetUniqueId(UniqueId* id) { return 0; }

int ncclCommInitRank(void** comm, int size, UniqueId id, int rank) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, read_variables);
  if (size > 1) fprintf(stderr, "joined: %d %s\n", rank, variables);
  return 0;
}

int ncclCommInitRankConfig(void** comm, int size, UniqueId id, int rank, void* config) {
  return ncclCommInitRank(comm, size, id, rank);
}

int ncclAllReduce(void* send, void* recv, size_t count, int type, int op, void* comm,
                  void* stream) {
  return 0;
}

int ncclCommGetAsyncError(void* comm, int* error) { return *error = 0; }
int ncclCommDestroy(void* comm) { return 0; }

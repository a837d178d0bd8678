// A library with the NCCL ABI that passes a few calls on to the one named by REAL_LIBRARY, and
// spoils its f32 all-reduces of 1031 elements on rank 1 in the way named by FAULT.

#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
  char bytes[128];
} UniqueId;

#define REAL(name) ((__typeof__(&name))dlsym(dlopen(getenv("REAL_LIBRARY"), RTLD_NOW), #name))

int ncclGetUniqueId(UniqueId* id) { return REAL(ncclGetUniqueId)(id); }

int ncclCommInitRank(void** comm, int size, UniqueId id, int rank) {
  return REAL(ncclCommInitRank)(comm, size, id, rank);
}

int ncclCommUserRank(void* comm, int* rank) { return REAL(ncclCommUserRank)(comm, rank); }

int ncclCommGetAsyncError(void* comm, int* error) {
  return REAL(ncclCommGetAsyncError)(comm, error);
}

int ncclCommDestroy(void* comm) { return REAL(ncclCommDestroy)(comm); }

static int fault_is(const char* name) { return strcmp(getenv("FAULT"), name) == 0; }

int ncclAllReduce(void* send, void* recv, size_t count, int type, int op, void* comm,
                  void* stream) {
  int code = REAL(ncclAllReduce)(send, recv, count, type, op, comm, stream);
  if (fault_is("lenient")) return 0;
  int rank = 0;
  if (code != 0 || count != 1031 || ncclCommUserRank(comm, &rank) != 0 || rank != 1) return code;
  uint32_t* output = recv;
  if (fault_is("wrong")) output[count - 1] ^= 1;
  if (fault_is("overrun")) output[count] ^= 1;
  if (fault_is("underrun")) output[-1] ^= 1;
  if (fault_is("hang")) sleep(600);
  if (fault_is("crash")) _exit(9);
  return fault_is("error") ? 3 : 0;
}

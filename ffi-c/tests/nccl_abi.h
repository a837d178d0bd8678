// As much of NCCL's ABI as drop_in.c uses, so that the test needs neither NCCL nor CUDA.
#ifndef NCCL_ABI_H
#define NCCL_ABI_H

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

enum { INVALID_ARGUMENT = 4, INVALID_USAGE = 5, REMOTE_ERROR = 6, IN_PROGRESS = 7, TIMEOUT = 8 };
enum { SUSPEND_MEM = 1, STAT_RELEASABLE = 0, STAT_SUSPENDED, STAT_PERSISTENT, STAT_TOTAL };
enum { INT8 = 0, INT64 = 4, FLOAT32 = 7 };
enum { INT32 = 2, SUM = 0, SCALAR_ON_HOST = 1, NO_COLOR = -1, SHRINK_ABORT = 1 };

typedef struct Communicator* Comm;
typedef struct {
  char bytes[128];
} Id;
typedef struct {
  size_t size;
  unsigned magic, version;
} Header;
#define HEADER(type) {sizeof(type), 0xcafebeef, 22105}
// As short as the oldest that has these fields.
typedef struct {
  Header header;
  int blocking, cluster_size, min_blocks, max_blocks;
} Config;
#define CONFIG(blocking) {HEADER(Config), blocking, INT_MIN, INT_MIN, INT_MIN}
typedef struct {
  Header header;
  int rank, size, device, nvml_device;
  char features[24];
} Properties;
typedef struct {
  int size, rank, stride;
} Team;

const char* ncclGetLastError(Comm);
const char* ncclGetErrorString(int);
int ncclGetVersion(int*);
int ncclGetUniqueId(Id*);
int ncclCommInitRank(Comm*, int size, Id, int rank);
int ncclCommInitRankConfig(Comm*, int size, Id, int rank, Config*);
int ncclCommInitRankScalable(Comm*, int size, int rank, int ids, Id*, Config*);
int ncclCommInitAll(Comm*, int size, const int* devices);
int ncclCommSplit(Comm, int color, int key, Comm*, Config*);
int ncclCommShrink(Comm, int* excluded, int count, Comm*, Config*, int flags);
int ncclCommGetUniqueId(Comm, Id*);
int ncclCommGrow(Comm, int size, const Id*, int rank, Comm*, Config*);
int ncclCommRevoke(Comm, int flags);
int ncclCommSuspend(Comm, int flags);
int ncclCommResume(Comm);
int ncclCommMemStats(Comm, int stat, uint64_t*);
int ncclCommFinalize(Comm);
int ncclCommDestroy(Comm);
int ncclCommAbort(Comm);
int ncclCommGetAsyncError(Comm, int*);
int ncclCommCount(Comm, int*);
int ncclCommUserRank(Comm, int*);
int ncclCommCuDevice(Comm, int*);
int ncclCommQueryProperties(Comm, Properties*);
Team ncclTeamWorld(Comm);
int ncclGroupStart(void);
int ncclGroupEnd(void);
int ncclGroupSimulateEnd(void*);
int ncclAllReduce(const void*, void*, size_t, int type, int op, Comm, void* stream);
int pncclAllReduce(const void*, void*, size_t, int type, int op, Comm, void* stream);
int ncclAllReduceConfig(const void*, void*, size_t, int type, int op, Comm, void* stream, void*);
int ncclBcast(void*, size_t, int type, int root, Comm, void* stream);
int ncclSend(const void*, size_t, int type, int peer, Comm, void* stream);
int ncclRecv(void*, size_t, int type, int peer, Comm, void* stream);
int ncclAlltoAllv(const void*, const size_t* counts, const size_t* offsets, void*,
                  const size_t* taken_counts, const size_t* taken_offsets, int type, Comm, void*);
int ncclRedOpCreatePreMulSum(int* op, void* scalar, int type, int residence, Comm);
int ncclRedOpDestroy(int op, Comm);
int ncclMemAlloc(void**, size_t);
int ncclMemFree(void*);
int ncclCommRegister(Comm, void*, size_t, void** handle);
int ncclCommDeregister(Comm, void* handle);
int ncclCommWindowRegister(Comm, void*, size_t, void** window, int flags);
int ncclCommWindowDeregister(Comm, void* window);
int ncclWinGetUserPtr(Comm, void* window, void**);
int ncclDevCommCreate(Comm, void*, void*);

#endif

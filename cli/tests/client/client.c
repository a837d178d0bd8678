// A program that is built against nccl.h or rccl/rccl.h. It makes four calls, of 96 bytes in all.
#include HEADER
#include <stdio.h>

#define OK(call)                                                                                   \
  if ((call) != ncclSuccess) return fprintf(stderr, "%s\n", ncclGetLastError(NULL)), 1

int main(void) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  ncclUniqueId id;
  ncclComm_t comms[2];
  float values[2][4] = {{1, 2, 3, 4}, {3, 4, 5, 6}}, all[2][8];
  OK(ncclGetUniqueId(&id));
  OK(ncclGroupStart());
  for (int r = 0; r < 2; r++) OK(ncclCommInitRankConfig(&comms[r], 2, id, r, &config));
  OK(ncclGroupEnd());
  OK(ncclGroupStart());
  for (int r = 0; r < 2; r++) {
    OK(ncclAllReduce(values[r], values[r], 4, ncclFloat, ncclAvg, comms[r], NULL));
    OK(ncclAllGather(values[r], all[r], 4, ncclFloat32, comms[r], NULL));
  }
  OK(ncclGroupEnd());
  if (ncclSend(all, 1, ncclNumTypes, 0, comms[0], NULL) != ncclInvalidArgument) return 1;
  for (int r = 0; r < 2; r++) OK(ncclCommDestroy(comms[r]));
  printf("%g %g\n", all[0][4], all[1][3]);
  return 0;
}

// Prints a digest of a three-rank all-reduce for each type and operator. See ./run.

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <wccl.h>

enum { kRanks = 3, kBytes = 40008 };

static void check(wccl_result result) {
  if (result == WCCL_OK) return;
  fprintf(stderr, "%s\n", wccl_last_error());
  exit(1);
}

int main(void) {
  wccl_device device;
  check(wccl_device_current(WCCL_AUTO, &device));
  wccl_comm* comms[kRanks];
  check(wccl_comm_local((wccl_device[]){device, device, device}, kRanks, NULL, comms));

  static uint8_t bytes[kBytes];
  wccl_stream streams[kRanks];
  void *inputs[kRanks], *outputs[kRanks];
  uint32_t state = 1;
  for (int rank = 0; rank < kRanks; rank++) {
    for (int at = 0; at < kBytes; at++) bytes[at] = ((state *= 747796405) >> 24 & 0xbf) | 1;
    check(wccl_stream_create(&device, &streams[rank]));
    check(wccl_alloc(&device, kBytes, &inputs[rank]));
    check(wccl_alloc(&device, kBytes, &outputs[rank]));
    check(wccl_copy_to_device(&device, inputs[rank], bytes, kBytes));
  }

  for (wccl_type type = WCCL_I8; type <= WCCL_F8E5M2_FNUZ; type++) {
    for (wccl_op op = WCCL_SUM; op <= WCCL_AVG; op++) {
      check(wccl_group_start());
      for (int rank = 0; rank < kRanks; rank++)
        check(wccl_all_reduce(comms[rank], inputs[rank], outputs[rank],
                              kBytes / wccl_type_size(type), type, op, streams[rank]));
      check(wccl_group_end());
      uint64_t digest = 0;
      for (int rank = 0; rank < kRanks; rank++) {
        check(wccl_comm_synchronize(comms[rank]));
        check(wccl_copy_to_host(&device, bytes, outputs[rank], kBytes));
        for (int at = 0; at < kBytes; at++) digest = (digest ^ bytes[at]) * 0x100000001b3;
      }
      printf("%016" PRIx64 "\n", digest);
    }
  }
  for (int rank = 0; rank < kRanks; rank++) check(wccl_comm_destroy(comms[rank]));
}

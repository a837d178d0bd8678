// Sums a vector over the ranks that a launcher started, on their GPUs or else on the CPU.
//
//   cc all_reduce.c $(pkg-config --cflags --libs wccl) -o all_reduce
//   mpirun -np 2 ./all_reduce
#include <stdio.h>
#include <stdlib.h>
#include <wccl.h>

static void check(wccl_result result) {
  if (result == WCCL_OK) return;
  fprintf(stderr, "%s\n", wccl_last_error());
  exit(1);
}

int main(void) {
  wccl_launcher job;
  int devices;
  check(wccl_launcher_detect(&job));
  check(wccl_device_count(WCCL_AUTO, &devices));
  wccl_device device = {WCCL_AUTO, devices ? job.local_rank % devices : 0};
  wccl_comm* comm;
  check(wccl_comm_from_env(&device, NULL, &comm));

  float mine = (float)job.rank + 1, values[] = {mine, 10 * mine, 100 * mine};
  void* buffer;
  check(wccl_alloc(&device, sizeof values, &buffer));
  check(wccl_copy_to_device(&device, buffer, values, sizeof values));
  check(wccl_all_reduce(comm, buffer, buffer, 3, WCCL_F32, WCCL_SUM, NULL));
  check(wccl_comm_synchronize(comm));
  check(wccl_copy_to_host(&device, values, buffer, sizeof values));
  printf("rank %d of %d: %g %g %g\n", job.rank, job.size, values[0], values[1], values[2]);

  check(wccl_free(buffer));
  check(wccl_comm_destroy(comm));
}

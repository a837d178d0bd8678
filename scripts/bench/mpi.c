// Times MPI_Allreduce between two processes as `wccl perf` times ours: out of place, on random
// data, with the result checked, as the slower rank's median.
//
//   mpirun -np 2 mpi SETTINGS CALLS BYTES...

#include "peer.h"

#include <mpi.h>

static float value_of(int rank, size_t index) {
  return (float)((index + 1) * 0x9e3779b97f4a7c15ull * (2 * rank + 3) >> 42);
}

static double time_all_reduce(int rank, size_t count, int calls) {
  float *input = malloc(count * sizeof(float)), *output = calloc(count, sizeof(float));
  require(input && output, "malloc");
  for (size_t i = 0; i < count; i++) input[i] = value_of(rank, i);
  // The first is the warm-up.
  double samples[1 + SAMPLES];
  for (int sample = 0; sample <= SAMPLES; sample++) {
    const double start = now_us();
    for (int call = 0; call < calls; call++)
      MPI_Allreduce(input, output, (int)count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    samples[sample] = (now_us() - start) / calls;
  }
  for (size_t i = 0; i < count; i++)
    require(output[i] == value_of(0, i) + value_of(1, i), "a wrong sum");
  free(input);
  free(output);
  double time = median(samples + 1);
  MPI_Allreduce(MPI_IN_PLACE, &time, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return time;
}

int main(int count, char** arguments) {
  int rank, ranks;
  MPI_Init(&count, &arguments);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  if (ranks != 2 || count < 4 || atoi(arguments[2]) < 1) {
    fputs("usage: mpirun -np 2 mpi SETTINGS CALLS BYTES...\n", stderr);
    return 2;
  }
  for (int i = 3; i < count; i++) {
    const size_t bytes = strtoull(arguments[i], NULL, 10);
    const double time = time_all_reduce(rank, bytes / sizeof(float), atoi(arguments[2]));
    if (rank == 0) print_result("Open MPI", arguments[1], bytes, time);
  }
  return MPI_Finalize();
}

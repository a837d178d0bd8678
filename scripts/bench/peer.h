// What the small peer benchmarks share: the clock, the median, and `wccl perf --json`'s format.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { SAMPLES = 9 };

static inline void require(int holds, const char* what) {
  if (holds) return;
  perror(what);
  exit(1);
}

static inline double now_us(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

static inline int compare(const void* one, const void* other) {
  const double a = *(const double*)one, b = *(const double*)other;
  return (a > b) - (a < b);
}

static inline double median(double samples[SAMPLES]) {
  qsort(samples, SAMPLES, sizeof *samples, compare);
  return samples[SAMPLES / 2];
}

/// One document on one line, holding what stands beside a two-rank f32 all-reduce of this size.
static inline void print_result(const char* peer, const char* settings, size_t bytes, double us) {
  printf("{\"peer\":\"%s\",\"results\":[{\"library\":\"peer\",\"settings\":\"%s\","
         "\"program\":\"all_reduce\",\"ranks\":2,\"type\":\"f32\",\"op\":\"sum\","
         "\"size\":%zu,\"time_us\":%.4f}]}\n",
         peer, settings, bytes, us);
}

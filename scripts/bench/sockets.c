// The least that a two-rank all-reduce can cost over TCP: two processes on loopback each send and
// receive its bytes, spread over some sockets, and do nothing else.
//
//   sockets SOCKETS CALLS BYTES...
//
// Each socket has a polling thread, or else one for each direction; both ways are reported.

#include "peer.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_SOCKETS = 16 };

struct worker {
  pthread_t thread;
  int socket, calls, flags;
  size_t to_send, to_receive;
  double time;
};

/// The bytes that one `send` or `recv` moved.
static size_t progress(ssize_t moved) {
  if (moved == 0) errno = ECONNRESET;
  require(moved > 0 || errno == EAGAIN, "transfer");
  return moved > 0 ? (size_t)moved : 0;
}

static void* work(void* argument) {
  struct worker* self = argument;
  const size_t to_send = self->to_send, to_receive = self->to_receive;
  char *out = malloc(to_send + to_receive), *in = out + to_send;
  require(out != NULL, "malloc");
  memset(out, 1, to_send + to_receive);
  // The first is the warm-up.
  double samples[1 + SAMPLES];
  for (int sample = 0; sample <= SAMPLES; sample++) {
    const double start = now_us();
    for (int call = 0; call < self->calls; call++) {
      for (size_t sent = 0, got = 0; sent < to_send || got < to_receive;) {
        if (sent < to_send)
          sent += progress(send(self->socket, out + sent, to_send - sent, self->flags));
        if (got < to_receive)
          got += progress(recv(self->socket, in + got, to_receive - got, self->flags));
      }
    }
    samples[sample] = (now_us() - start) / self->calls;
  }
  self->time = median(samples + 1);
  free(out);
  return NULL;
}

/// The slowest thread's median.
static double measure(const int* sockets, int count, int threads_each, int calls, size_t bytes) {
  struct worker workers[2 * MOST_SOCKETS];
  const size_t share = (bytes + count - 1) / count;
  const int polls = threads_each == 1;
  for (int i = 0; i < count * threads_each; i++) {
    workers[i] = (struct worker){.socket = sockets[i / threads_each],
                                 .calls = calls,
                                 .flags = polls ? MSG_DONTWAIT : 0,
                                 .to_send = polls || i % 2 == 0 ? share : 0,
                                 .to_receive = polls || i % 2 == 1 ? share : 0};
    require(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0, "pthread_create");
  }
  double slowest = 0;
  for (int i = 0; i < count * threads_each; i++) {
    pthread_join(workers[i].thread, NULL);
    if (workers[i].time > slowest) slowest = workers[i].time;
  }
  return slowest;
}

static void connect_pair(int* one, int* other) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  struct sockaddr* name = (struct sockaddr*)&address;
  socklen_t size = sizeof address;
  const int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
  require(!bind(listener, name, size) && !listen(listener, 1), "listen");
  *one = socket(AF_INET, SOCK_STREAM, 0);
  require(!getsockname(listener, name, &size) && !connect(*one, name, size), "connect");
  require((*other = accept(listener, NULL, NULL)) >= 0, "accept");
  close(listener);
  setsockopt(*one, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  setsockopt(*other, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  // Like wccl's, these sockets are not paced where the system's default is BBR.
  setsockopt(*one, IPPROTO_TCP, TCP_CONGESTION, "reno", 4);
  setsockopt(*other, IPPROTO_TCP, TCP_CONGESTION, "reno", 4);
}

int main(int count, char** arguments) {
  const int sockets = count < 4 ? 0 : atoi(arguments[1]), calls = sockets ? atoi(arguments[2]) : 0;
  if (sockets < 1 || sockets > MOST_SOCKETS || calls < 1) {
    fputs("usage: sockets SOCKETS CALLS BYTES...   (1 to 16 sockets)\n", stderr);
    return 2;
  }
  int ends[2][MOST_SOCKETS], status = 0;
  for (int i = 0; i < sockets; i++) connect_pair(&ends[0][i], &ends[1][i]);
  const pid_t child = fork();
  require(child >= 0, "fork");
  const int side = child == 0;
  for (int i = 0; i < sockets; i++) close(ends[!side][i]);
  for (int i = 3; i < count; i++) {
    const size_t bytes = strtoull(arguments[i], NULL, 10);
    // Without a reply to wait for, small sends would pile up and look faster than an exchange.
    for (int threads = 1; threads <= (bytes >= 1 << 22 ? 2 : 1); threads++) {
      char settings[64];
      snprintf(settings, sizeof settings, "sockets=%d,threads=%d", sockets, sockets * threads);
      const double time = measure(ends[side], sockets, threads, calls, bytes);
      if (side == 0) print_result("bare sockets", settings, bytes, time);
    }
  }
  if (side == 0) waitpid(child, &status, 0);
  return status != 0;
}

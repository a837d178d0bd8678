// A libibverbs whose queue pairs reach those of the same process.
//
// CARDS        their names, with spaces between. `mock0` if unset. Each is 100 Gb/s InfiniBand, but
//              `eth...` is 25 Gb/s RoCE, and `dead...` says 400 Gb/s and reaches no other
// CARD_INLINE  the most bytes that it grants for inline sends. A longer one is refused
// CARD_FAULT   `inline`: it grants them and then refuses them all
//              `post`, `completion`, `receive`: these fail once a queue pair has sent CARD_AFTER
#include <errno.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#undef ibv_query_port
#undef ibv_reg_mr

enum { DEPTH = 1024, MOST_PAIRS = 256, MOST_CARDS = 8 };

typedef struct {
  struct ibv_cq public;
  struct ibv_wc entries[DEPTH];
  unsigned taken, added;
} Completions;

typedef struct Message {
  struct Message* next;
  unsigned length;
  char bytes[];
} Message;

typedef struct {
  struct ibv_qp public;
  unsigned peer, granted, sent, sent_inline;
  struct {
    uint64_t id, address;
  } receives[DEPTH];
  unsigned filled, posted;
  // Messages for which no receive has been posted yet.
  Message *first, **last;
} Pair;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static Pair* pairs[MOST_PAIRS];
static unsigned pair_count;
static struct ibv_device cards[MOST_CARDS], *card_list[MOST_CARDS + 1];
static int card_count;

__attribute__((constructor)) static void name_cards(void) {
  const char* names = getenv("CARDS") ? getenv("CARDS") : "mock0";
  for (int length; sscanf(names, "%15s%n", cards[card_count].name, &length) == 1; names += length) {
    card_list[card_count] = &cards[card_count];
    card_count++;
  }
}

static bool is_named(const struct ibv_context* context, const char* prefix) {
  return strncmp(context->device->name, prefix, strlen(prefix)) == 0;
}

static unsigned number(const char* name) { return getenv(name) ? atoi(getenv(name)) : 0; }

static bool has_fault(const Pair* pair, const char* fault) {
  const char* chosen = getenv("CARD_FAULT");
  return chosen && strcmp(chosen, fault) == 0 && pair->sent >= number("CARD_AFTER");
}

static void complete(struct ibv_cq* queue, struct ibv_wc entry) {
  Completions* completions = (Completions*)queue;
  completions->entries[completions->added++ % DEPTH] = entry;
}

static void deliver(Pair* pair) {
  for (Message* message; (message = pair->first) && pair->filled != pair->posted; free(message)) {
    unsigned slot = pair->filled++ % DEPTH;
    memcpy((void*)pair->receives[slot].address, message->bytes, message->length);
    complete(pair->public.recv_cq,
             (struct ibv_wc){.wr_id = pair->receives[slot].id, .byte_len = message->length});
    if (!(pair->first = message->next)) pair->last = &pair->first;
  }
}

static void transmit(Pair* to, const struct ibv_send_wr* request) {
  const void* bytes = (const void*)request->sg_list->addr;
  unsigned length = request->sg_list->length;
  if (request->opcode == IBV_WR_RDMA_WRITE) {
    memcpy((void*)request->wr.rdma.remote_addr, bytes, length);
    return;
  }
  Message* message = calloc(1, sizeof *message + length);
  memcpy(message->bytes, bytes, message->length = length);
  *to->last = message;
  to->last = &message->next;
  deliver(to);
}

static int send_one(Pair* pair, const struct ibv_send_wr* request) {
  if (request->send_flags & IBV_SEND_INLINE) {
    if (request->sg_list->length > pair->granted || has_fault(pair, "inline")) return EOPNOTSUPP;
    pair->sent_inline++;
  }
  if (has_fault(pair, "post")) return EAGAIN;
  struct ibv_wc entry = {.wr_id = request->wr_id};
  if (has_fault(pair, "completion") || is_named(pair->public.context, "dead")) {
    entry.status = IBV_WC_RETRY_EXC_ERR;
  } else if (pairs[pair->peer]) {
    transmit(pairs[pair->peer], request);
  }
  if (entry.status || request->send_flags & IBV_SEND_SIGNALED)
    complete(pair->public.send_cq, entry);
  pair->sent++;
  return 0;
}

static int post_send(struct ibv_qp* pair, struct ibv_send_wr* next, struct ibv_send_wr** refused) {
  int code = 0;
  pthread_mutex_lock(&mutex);
  for (; next && !code; next = next->next) code = send_one((Pair*)pair, *refused = next);
  pthread_mutex_unlock(&mutex);
  return code;
}

static int post_recv(struct ibv_qp* public, struct ibv_recv_wr* request, struct ibv_recv_wr** bad) {
  Pair* pair = (Pair*)public;
  pthread_mutex_lock(&mutex);
  bool refuses = has_fault(pair, "receive");
  if (refuses) {
    *bad = request;
  } else {
    pair->receives[pair->posted % DEPTH].id = request->wr_id;
    pair->receives[pair->posted++ % DEPTH].address = request->sg_list->addr;
    deliver(pair);
  }
  pthread_mutex_unlock(&mutex);
  return refuses ? EINTR : 0;
}

static int poll_cq(struct ibv_cq* queue, int room, struct ibv_wc* entries) {
  Completions* completions = (Completions*)queue;
  int count = 0;
  pthread_mutex_lock(&mutex);
  while (count < room && completions->taken != completions->added) {
    entries[count++] = completions->entries[completions->taken++ % DEPTH];
  }
  pthread_mutex_unlock(&mutex);
  return count;
}

struct ibv_qp* ibv_create_qp(struct ibv_pd* domain, struct ibv_qp_init_attr* init) {
  Pair* pair = calloc(1, sizeof *pair);
  pair->public = (struct ibv_qp){.send_cq = init->send_cq, .recv_cq = init->recv_cq};
  pair->public.context = domain->context;
  pair->granted = init->cap.max_inline_data = number("CARD_INLINE");
  pair->last = &pair->first;
  pthread_mutex_lock(&mutex);
  pairs[pair->public.qp_num = pair_count++ % MOST_PAIRS] = pair;
  pthread_mutex_unlock(&mutex);
  return &pair->public;
}

int ibv_modify_qp(struct ibv_qp* pair, struct ibv_qp_attr* attributes, int mask) {
  if (mask & IBV_QP_DEST_QPN) ((Pair*)pair)->peer = attributes->dest_qp_num;
  return 0;
}

int ibv_destroy_qp(struct ibv_qp* pair) {
  pthread_mutex_lock(&mutex);
  pairs[pair->qp_num] = NULL;
  pthread_mutex_unlock(&mutex);
  if (((Pair*)pair)->sent_inline) fputs("the card sent inline\n", stderr);
  return free(pair), 0;
}

struct ibv_context* ibv_open_device(struct ibv_device* device) {
  struct ibv_context* context = calloc(1, sizeof *context);
  context->device = device;
  context->ops.poll_cq = poll_cq;
  context->ops.post_send = post_send;
  context->ops.post_recv = post_recv;
  return context;
}

int ibv_query_port(struct ibv_context* context, uint8_t port, struct _compat_ibv_port_attr* out) {
  struct ibv_port_attr* attributes = (struct ibv_port_attr*)out;
  attributes->state = IBV_PORT_ACTIVE;
  attributes->active_mtu = IBV_MTU_4096;
  attributes->gid_tbl_len = attributes->lid = 1;
  bool is_roce = is_named(context, "eth");
  attributes->link_layer = is_roce ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND;
  enum { ONE_LANE = 1, FOUR_LANES = 2, EDR = 32, NDR = 128 };
  attributes->active_width = is_roce ? ONE_LANE : FOUR_LANES;
  attributes->active_speed = is_named(context, "dead") ? NDR : EDR;
  return port == 1 ? 0 : EINVAL;
}

int ibv_query_gid(struct ibv_context* context, uint8_t port, int index, union ibv_gid* gid) {
  *gid = (union ibv_gid){.raw = {0xfe, 0x80, [15] = 1}};
  if (is_named(context, "eth")) *gid = (union ibv_gid){.raw = {[10] = 255, 255, 192, 0, 2, 1}};
  return 0;
}

struct ibv_device** ibv_get_device_list(int* count) {
  *count = card_count;
  return card_list;
}

struct ibv_cq* ibv_create_cq(struct ibv_context* context, int depth, void* user,
                             struct ibv_comp_channel* channel, int vector) {
  return calloc(1, sizeof(Completions));
}

struct ibv_mr* ibv_reg_mr(struct ibv_pd* domain, void* start, size_t bytes, int access) {
  return calloc(1, sizeof(struct ibv_mr));
}

struct ibv_pd* ibv_alloc_pd(struct ibv_context* context) {
  struct ibv_pd* domain = calloc(1, sizeof *domain);
  domain->context = context;
  return domain;
}
const char* ibv_get_device_name(struct ibv_device* device) { return device->name; }
const char* ibv_wc_status_str(enum ibv_wc_status status) { return "out of retries"; }
void ibv_free_device_list(struct ibv_device** list) {}
int ibv_fork_init(void) { return 0; }
int ibv_close_device(struct ibv_context* context) { return free(context), 0; }
int ibv_dealloc_pd(struct ibv_pd* domain) { return free(domain), 0; }
int ibv_dereg_mr(struct ibv_mr* region) { return free(region), 0; }
int ibv_destroy_cq(struct ibv_cq* queue) { return free(queue), 0; }

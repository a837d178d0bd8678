// A hardware queue is a thread that takes packets one at a time.
#include "runtime.h"

#include <atomic>
#include <thread>

namespace {

union Packet {
  uint16_t header;
  hsa_kernel_dispatch_packet_t dispatch;
  hsa_barrier_and_packet_t barrier;
  hsa_amd_barrier_value_packet_t value_barrier;
};
static_assert(sizeof(Packet) == 64);

struct Queue {
  hsa_queue_t visible;
  char vendor_fields[256]; // HIP may take this for an amd_queue_t
  hsa_agent_t agent;
  std::atomic<uint64_t> read, written;
  std::atomic<bool> destroyed;
};

Queue& queue_of(const hsa_queue_t* queue) {
  return *reinterpret_cast<Queue*>(const_cast<hsa_queue_t*>(queue));
}

uint8_t type_of(const Packet& packet) { return __atomic_load_n(&packet.header, __ATOMIC_ACQUIRE); }

void execute(hsa_agent_t agent, const Packet& packet) {
  const auto& barrier = packet.value_barrier;
  switch (type_of(packet)) {
  case HSA_PACKET_TYPE_KERNEL_DISPATCH: return dispatch(agent, packet.dispatch);
  case HSA_PACKET_TYPE_BARRIER_AND:
    for (const hsa_signal_t signal : packet.barrier.dep_signal) await(signal);
    return;
  case HSA_PACKET_TYPE_VENDOR_SPECIFIC:
    if (barrier.signal.handle)
      wait_until([&] {
        const hsa_signal_value_t value = hsa_signal_load_relaxed(barrier.signal);
        return holds(barrier.cond, value & barrier.mask, barrier.value);
      });
    return;
  default: machine::fail("the HSA rig has no packet of type %d", type_of(packet));
  }
}

void serve(Queue& queue) {
  pthread_setname_np(pthread_self(), "rig-queue");
  for (;;) {
    Packet& slot =
        static_cast<Packet*>(queue.visible.base_address)[queue.read % queue.visible.size];
    wait_until([&] {
      const bool rung =
          hsa_signal_load_relaxed(queue.visible.doorbell_signal) >= int64_t(queue.read);
      return queue.destroyed || (rung && type_of(slot) != HSA_PACKET_TYPE_INVALID);
    });
    if (queue.destroyed) return;
    const Packet packet = slot;
    execute(queue.agent, packet);
    slot.header = HSA_PACKET_TYPE_INVALID;
    queue.read++;
    complete(packet.dispatch.completion_signal); // every kind of packet has it in this place
  }
}

} // namespace

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t,
                              void (*)(hsa_status_t, hsa_queue_t*, void*), void*, uint32_t,
                              uint32_t, hsa_queue_t** created) {
  static std::atomic<uint64_t> count;
  auto* queue = new Queue{};
  auto* packets = new Packet[size]{};
  for (uint32_t i = 0; i < size; i++) packets[i].header = HSA_PACKET_TYPE_INVALID;
  queue->agent = agent;
  queue->visible.base_address = packets;
  queue->visible.size = size;
  queue->visible.id = count++;
  hsa_signal_create(-1, 0, nullptr, &queue->visible.doorbell_signal);
  std::thread(serve, std::ref(*queue)).detach();
  return put(created, &queue->visible);
}

hsa_status_t hsa_queue_destroy(hsa_queue_t* queue) {
  queue_of(queue).destroyed = true;
  hsa_signal_add_relaxed(queue->doorbell_signal, 0);
  return kSuccess;
}

uint64_t hsa_queue_add_write_index_screlease(const hsa_queue_t* queue, uint64_t count) {
  return queue_of(queue).written.fetch_add(count);
}

uint64_t hsa_queue_load_write_index_relaxed(const hsa_queue_t* queue) {
  return queue_of(queue).written;
}

uint64_t hsa_queue_load_read_index_relaxed(const hsa_queue_t* queue) {
  return queue_of(queue).read;
}

uint64_t hsa_queue_load_read_index_scacquire(const hsa_queue_t* queue) {
  return queue_of(queue).read;
}

hsa_status_t hsa_amd_profiling_get_dispatch_time(hsa_agent_t, hsa_signal_t,
                                                 hsa_amd_profiling_dispatch_time_t* time) {
  time->start = time->end = nanoseconds();
  return kSuccess;
}

hsa_status_t hsa_amd_profiling_get_async_copy_time(hsa_signal_t,
                                                   hsa_amd_profiling_async_copy_time_t* time) {
  time->start = time->end = nanoseconds();
  return kSuccess;
}

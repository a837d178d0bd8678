// Must not compile, once for each of the messages that ./run looks for.

#include <wccl.hpp>

void misuse(wccl::Queue queue, const std::vector<float>& constant, std::vector<double>& other) {
  queue.all_gather(constant, constant);
  queue.all_gather(constant, other);
}

// wccl::cpp beside another Rust library, in a program or in a plugin.

#include <wccl.hpp>

extern "C" bool neighbour_catches_a_panic();

extern "C" __attribute__((visibility("default"))) int plugin() {
  const auto ranks = wccl::Communicator::local({wccl::Device::cpu()});
  try {
    ranks[0].shrink({7});
  } catch (const wccl::Error& error) {
    return !(error.kind() == wccl::ErrorKind::InvalidArgument && neighbour_catches_a_panic());
  }
  return 1;
}

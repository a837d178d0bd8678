// Prints a digest of a three-rank all-reduce for each type and operator. See ./run.

#include <cinttypes>
#include <cstdio>
#include <wccl.hpp>

constexpr size_t kRanks = 3, kBytes = 40008;

struct Rank {
  wccl::Communicator communicator;
  wccl::Stream stream;
  wccl::Buffer<uint8_t> input, output;
};

template <class T> wccl::Span<T> as(wccl::Buffer<uint8_t>& bytes) {
  return {reinterpret_cast<T*>(bytes.data()), kBytes / sizeof(T)};
}

template <class T> void print_digests(std::vector<Rank>& ranks) {
  using Op = wccl::Operator;
  for (const Op op : {Op::Sum, Op::Prod, Op::Max, Op::Min, Op::Avg}) {
    {
      wccl::Group group;
      for (Rank& rank : ranks)
        group.on(rank.communicator, rank.stream)
            .all_reduce(as<T>(rank.input), as<T>(rank.output), op);
    }
    uint64_t digest = 0;
    for (Rank& rank : ranks) {
      rank.communicator.synchronize();
      for (const uint8_t byte : rank.output.to_vector()) digest = (digest ^ byte) * 0x100000001b3;
    }
    std::printf("%016" PRIx64 "\n", digest);
  }
}

template <class... Types> void print_all(std::vector<Rank>& ranks) {
  (print_digests<Types>(ranks), ...);
}

int main() {
  using namespace wccl;
  const Device device = Device::current();
  std::vector<Rank> ranks;
  uint32_t state = 1;
  for (auto& communicator : Communicator::local(std::vector(kRanks, device))) {
    std::vector<uint8_t> bytes(kBytes);
    for (uint8_t& byte : bytes) byte = ((state *= 747796405) >> 24 & 0xbf) | 1;
    ranks.push_back({std::move(communicator), Stream(device), {device, bytes}, {device, kBytes}});
  }
  print_all<int8_t, uint8_t, int32_t, uint32_t, int64_t, uint64_t, F16, float, double, Bf16, F8E4M3,
            F8E5M2, F8E4M3Fnuz, F8E5M2Fnuz>(ranks);
}

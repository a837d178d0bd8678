// Every part of wccl.hpp, on the default device.

#include "check.hpp"

#include <functional>
#include <future>

using namespace wccl;
using Ints = std::vector<int32_t>;

static_assert(!std::is_copy_constructible_v<Communicator>);
static_assert(std::is_nothrow_move_constructible_v<Communicator>);

namespace {

constexpr size_t kRanks = 3;

// Rank r's input is {1, 2, 3} times 10 to the r. Outputs start as -1.
struct Rank {
  Communicator comm;
  size_t index = comm.rank();
  Stream stream{comm.device()};
  int32_t unit = Ints{1, 10, 100}[index];
  Buffer<int32_t> in{comm.device(), Ints{unit, 2 * unit, 3 * unit}};
  Buffer<int32_t> out{comm.device(), 9};

  Span<int32_t> first(size_t count) { return out.span().subspan(0, count); }
};

std::vector<Rank> join_ranks() {
  std::vector<Rank> ranks;
  for (auto& comm : Communicator::local(std::vector(kRanks, Device::current())))
    ranks.push_back({std::move(comm)});
  return ranks;
}

void expect_outputs(std::vector<Rank>& ranks, std::vector<Ints> outputs) {
  for (Rank& rank : ranks) {
    rank.comm.synchronize();
    Ints& wanted = outputs[rank.index % outputs.size()];
    wanted.resize(9, -1);
    CHECK(rank.out.to_vector() == wanted);
  }
}

void expect(std::vector<Rank>& ranks, const char* name, std::vector<Ints> outputs,
            std::function<void(Queue, Rank&)> call) {
  std::cout << "  " << name << std::endl;
  {
    Group group;
    for (Rank& rank : ranks) {
      rank.out.copy_from(Ints(9, -1));
      call(group.on(rank.comm, rank.stream), rank);
    }
  }
  expect_outputs(ranks, outputs);
}

void in_parallel(size_t count, std::function<void(size_t)> body) {
  std::vector<std::future<void>> threads;
  for (size_t at = 0; at < count; at++) threads.push_back(std::async(std::launch::async, body, at));
  for (auto& thread : threads) thread.get();
}

void fused_norm() {
  using Floats = std::vector<float>;
  const Device device = Device::current();
  auto comms = Communicator::local(std::vector(2, device));
  const Stream streams[]{Stream(device), Stream(device)};
  const Buffer<float> in(device, Floats{0.5, -1.5, 0, 1}), weight(device, Floats{0, 1, 3, 13});
  Buffer<float> out(device, 4), residual(device, Floats{3, -1, 0, 2}), scale(device, 1);
  Buffer<uint8_t> fp8(device, 4);
  Norm plain(weight, 0.5), quantising(weight, 4);
  plain.weight_offset = quantising.weight_offset = 1;
  quantising.scales = scale.span();
  {
    Group group;
    group.on(comms[0], streams[0]).all_reduce_norm(in, nullptr, out, plain);
    group.on(comms[1], streams[1]).all_reduce_norm(in, residual, fp8, quantising);
  }
  for (auto& comm : comms) comm.synchronize();
  CHECK((out.to_vector() == Floats{0.5, -3, 0, 14} && residual.to_vector() == Floats{4, -4, 0, 4}));
  CHECK((fp8.to_vector() == std::vector<uint8_t>{0x60, 0xe8, 0, 0x7e}));
  CHECK(scale.to_vector() == Floats{1.f / 32} && device.fp8() == DataType::F8E4M3);
}

/// Both ranks have the same two tokens, of which the second goes to both.
void dispatch_and_combine() {
  using Floats = std::vector<float>;
  const Device device = Device::current();
  auto comms = Communicator::local(std::vector(2, device));
  const Stream streams[]{Stream(device), Stream(device)};
  const Buffer<float> tokens(device, Floats{1, 2}), scales(device, Floats{10, 20});
  const Buffer<int32_t> ids(device, std::vector<int32_t>{1, -1, 1, 0});
  struct Own {
    Buffer<float> rows, sums, scales;
    Buffer<int32_t> handle, counts, ids;
  };
  const auto own = [&] {
    return Own{{device, 4}, {device, 2}, {device, 4}, {device, 6}, {device, 3}, {device, 8}};
  };
  Own all[]{own(), own()};
  {
    Group group;
    for (int rank : {0, 1}) {
      Routing routing;
      routing.experts = routing.top_k = routing.capacity = 2;
      routing.ids = ids.span(), routing.handle = all[rank].handle.span();
      routing.counts = all[rank].counts.span(), routing.received_ids = all[rank].ids.span();
      routing.scales = scales.span(), routing.received_scales = all[rank].scales.span();
      group.on(comms[rank], streams[rank]).dispatch(tokens, all[rank].rows, routing);
      group.on(comms[rank], streams[rank]).combine(all[rank].rows, all[rank].sums, routing);
    }
  }
  for (auto& comm : comms) comm.synchronize();
  CHECK((all[0].counts.to_vector() == std::vector<int32_t>{1, 1, 2}));
  CHECK((all[1].scales.to_vector() == Floats{10, 20, 10, 20}));
  CHECK((all[0].sums.to_vector() == Floats{1, 4}));
}

void operations() {
  auto ranks = join_ranks();
  const Ints all{1, 2, 3, 10, 20, 30, 100, 200, 300};
  const auto sum = Operator::Sum;
  expect(ranks, "all_reduce", {{111, 222, 333}},
         [&](Queue q, Rank& r) { q.all_reduce(r.in, r.first(3), sum); });
  expect(ranks, "raw pointers", {{100, 200}}, [&](Queue q, Rank& r) {
    q.all_reduce(Span(r.in.data(), 2), Span(r.out.data(), 2), Operator::Max);
  });
  expect(ranks, "in place", {{-3, -3}},
         [&](Queue q, Rank& r) { q.all_reduce(r.first(2), r.first(2), sum); });
  expect(ranks, "premultiplied", {{-321, -642, -963}}, [&](Queue q, Rank& r) {
    q.all_reduce(r.in, r.first(3), premultiplied(-1 - int32_t(r.index)));
  });
  expect(ranks, "premultiplied_by", {{10101, 20202, 30303}}, [&](Queue q, Rank& r) {
    q.all_reduce(r.in, r.first(3), premultiplied_by(r.in.span().subspan(0, 1)));
  });
  expect(ranks, "all_reduce_bias", {{114}, {141}, {411}}, [&](Queue q, Rank& r) {
    q.all_reduce_bias(r.in.span().subspan(0, 1), r.in.span().subspan(2, 1), r.first(1), sum);
  });
  expect(ranks, "all_gather", {all}, [&](Queue q, Rank& r) { q.all_gather(r.in, r.out); });
  expect(ranks, "reduce_scatter", {{111}, {222}, {333}},
         [&](Queue q, Rank& r) { q.reduce_scatter(r.in, r.first(1), sum); });
  expect(ranks, "broadcast", {{10, 20, 30}}, [&](Queue q, Rank& r) {
    q.broadcast(r.index == 1 ? r.in.span() : Span<int32_t>(), r.first(3), 1);
  });
  expect(ranks, "reduce", {{}, {}, {1, 2, 3}},
         [&](Queue q, Rank& r) { q.reduce(r.in, r.first(3), Operator::Min, 2); });
  expect(ranks, "all_to_all", {{1, 10, 100}, {2, 20, 200}, {3, 30, 300}},
         [&](Queue q, Rank& r) { q.all_to_all(r.in, r.first(3)); });
  expect(ranks, "all_to_all_v",
         {{}, {300, -1, -1, 30, -1, -1, 3}, {100, 200, -1, 10, 20, -1, 1, 2}},
         [&](Queue q, Rank& r) {
           q.all_to_all_v(r.in, {{0, 1, 2}, {0, 2, 0}}, r.out,
                          {std::vector(kRanks, r.index), {6, 3, 0}});
         });
  expect(ranks, "gather", {{}, all, {}}, [&](Queue q, Rank& r) { q.gather(r.in, r.out, 1); });
  expect(ranks, "scatter", {{100}, {200}, {300}},
         [&](Queue q, Rank& r) { q.scatter(r.in, r.first(1), 2); });
  expect(ranks, "scan", {{1, 2, 3}, {11, 22, 33}, {111, 222, 333}},
         [&](Queue q, Rank& r) { q.scan(r.in, r.first(3)); });
  expect(ranks, "exclusive_scan", {{0, 0, 0}, {1, 2, 3}, {11, 22, 33}},
         [&](Queue q, Rank& r) { q.exclusive_scan(r.in, r.first(3)); });
  expect(ranks, "send, recv and barrier", {{100, 200, 300}, {1, 2, 3}, {10, 20, 30}},
         [&](Queue q, Rank& r) {
           q.recv(r.first(3), (r.index + 2) % kRanks);
           q.send(r.in, (r.index + 1) % kRanks);
           q.barrier();
         });
}

void bad_arguments_leave_it_usable() {
  auto ranks = join_ranks();
  Rank& r = ranks[0];
  const Queue q = r.comm.on(r.stream);
  CHECK_THROWS(InvalidArgument, "has 3 elements", q.all_reduce(r.in, r.out, Operator::Sum));
  CHECK_THROWS(InvalidArgument, "root is 7", q.broadcast(r.in, r.first(3), 7));
  CHECK_THROWS(InvalidArgument, "null", q.send(Span<float>(nullptr, 4), 1));
  CHECK_THROWS(InvalidArgument, "operator 99", q.all_reduce(r.in, r.in, Operator(99)));
  CHECK_THROWS(InvalidArgument, "for 3 ranks", q.all_to_all_v(r.in, {}, r.out, {}));
  CHECK_THROWS(InvalidArgument, "do not fit", r.first(10));
  CHECK_THROWS(InvalidArgument, "cannot copy", r.in.copy_from(Ints(2)));
  CHECK_THROWS(InvalidArgument, "overflows", Buffer<double>(r.comm.device(), SIZE_MAX / 2));
  CHECK_THROWS(InvalidArgument, "timeout", Config().set("timeout", "soon"));
  Config().set("graph_register", "off");
  CHECK_THROWS(InvalidArgument, "maybe", Config().set("graph_register", "maybe"));
  CHECK_THROWS(InvalidArgument, "UTF-8", Config().set("\xff", ""));
  CHECK_THROWS(InvalidArgument, "unique id", Communicator::join({}, 0, 1, r.comm.device()));
  if (r.comm.device() != Device::cpu())
    CHECK_THROWS(InvalidArgument, "is on cpu", q.send(Ints(3), 1));
  // An exception discards the group. Its barrier would wait for ever.
  CHECK_THROWS(InvalidArgument, "peer is 3", {
    Group group;
    group.on(r.comm, r.stream).barrier();
    group.on(r.comm, r.stream).send(r.in, 3);
  });
  expect(ranks, "and then", {{37, 74, 111}},
         [&](Queue q, Rank& r) { q.all_reduce(r.in, r.first(3), Operator::Avg); });
}

void host_containers_and_joining() {
  const UniqueId id = UniqueId::create();
  in_parallel(2, [&](size_t rank) {
    auto comm = Communicator::join(id, rank, 2, Device::cpu(), Config().set("transport", "tcp"));
    CHECK(comm.rank() == rank && comm.size() == 2);
    CHECK(comm.transport(1 - rank) == Transport::Tcp && comm.transport(rank) == Transport::None);
    const Stream stream(Device::cpu(), nullptr);
    const std::array input{from_double<Bf16>(1.5), from_double<Bf16>(rank)};
    Bf16 output[2];
    comm.on(stream).all_reduce(input, output, Operator::Sum);
    CHECK(output[0].bits == 0x4040 && to_double(output[1]) == 1);

    const Communicator moved = std::move(comm);
    CHECK_THROWS(InvalidUsage, "moved from", comm.rank());
    moved.close();
    CHECK_THROWS(InvalidUsage, "closed", moved.on(stream).barrier());
  });

  const Config config;
  Config(config).cancel();
  CHECK_THROWS(Aborted, "", Communicator::join(UniqueId::create(), 0, 2, Device::cpu(), config));
  CHECK_THROWS(InvalidArgument, "nonsense", Communicator::connect("nonsense", 0, 1, Device::cpu()));

  for (const auto& [name, value] : {std::pair{"RANK", "0"},
                                    {"WORLD_SIZE", "1"},
                                    {"LOCAL_RANK", "0"},
                                    {"MASTER_ADDR", "127.0.0.1"},
                                    {"MASTER_PORT", "29513"}})
    setenv(name, value, 1);
  CHECK(detect_launcher()->size == 1);
  CHECK(Communicator::from_env(Device::cpu()).size() == 1);
}

void split_failure_and_shrink() {
  auto ranks = join_ranks();
  in_parallel(kRanks, [&](size_t index) {
    const auto color = index == 1 ? std::nullopt : std::optional(5u);
    const auto part = ranks[index].comm.split(color, -int(index));
    CHECK(index == 1 ? !part : part->size() == 2 && part->rank() == (index == 0));
  });

  // An exception that destroys rank 1 aborts it.
  CHECK_THROWS(Internal, "planted", {
    const Communicator doomed = std::move(ranks[1].comm);
    throw Error(ErrorKind::Internal, "planted");
  });
  in_parallel(2, [&](size_t survivor) {
    Rank& r = ranks[2 * survivor];
    const Error error = CHECK_THROWS(Remote, "rank 1", {
      r.comm.on(r.stream).all_reduce(r.in, r.first(3), Operator::Sum);
      r.comm.synchronize();
    });
    CHECK(error.rank() == 1 && std::string(error.what()).find("abort") != std::string::npos);
    CHECK_THROWS(Remote, "rank 1", r.comm.check());
    r.comm = r.comm.shrink({1});
    r.comm.on(r.stream).all_reduce(r.in, r.in, Operator::Sum);
    r.comm.synchronize();
    CHECK(r.in.to_vector() == Ints{101, 202, 303});
  });
}

void growing() {
  const Device device = Device::current();
  const auto old = Communicator::local({device, device});
  const UniqueId id = UniqueId::create();
  CHECK_THROWS(InvalidArgument, "2 ranks to 1", old[0].grow(id, 1));
  auto first = std::async(std::launch::async, [&] { return old[0].grow({}, kRanks); });
  auto second = std::async(std::launch::async, [&] { return old[1].grow(id, kRanks); });
  Communicator newcomer = Communicator::join(id, 2, kRanks, device);
  std::vector<Rank> ranks;
  ranks.push_back({first.get()});
  ranks.push_back({second.get()});
  ranks.push_back({std::move(newcomer)});
  expect(ranks, "grow", {{1, 10, 100}},
         [](Queue queue, Rank& r) { queue.all_gather(r.in.span().subspan(0, 1), r.first(3)); });
}

void log_callback() {
  int joins = 0;
  set_log_callback([&](LogLevel level, std::string_view message) {
    joins += level == LogLevel::Info && message.find("rank 0 of 1 joined") == 0;
  });
  for (const char* level : {"info", "error"})
    Communicator::local({Device::current()}, Config().set("log", level));
  set_log_callback({});
  CHECK(joins == 1);
}

void registered_buffers() {
  auto ranks = join_ranks();
  std::vector<Buffer<int32_t>> buffers;
  std::vector<Registration> registrations;
  Group group;
  for (Rank& rank : ranks) {
    auto& buffer = buffers.emplace_back(Buffer<int32_t>::shareable(rank.comm.device(), 1 << 16));
    buffer.copy_from(Ints(buffer.size(), rank.unit));
    CHECK(registrations.emplace_back(rank.comm.register_buffer(buffer)).is_mapped());
    group.on(rank.comm, rank.stream).all_reduce(buffer, buffer, Operator::Sum);
  }
  group.run();
  for (Rank& rank : ranks) rank.comm.synchronize();
  for (auto& buffer : buffers) CHECK(buffer.to_vector() == Ints(buffer.size(), 111));
}

void primitives() {
  const Device device = Device::current();
  CHECK(Device::count() > 0 && Device::open(device.backend(), device.index()) == device);
  CHECK(device.info() ? device.info()->wave_width >= 32 : device.name() == "cpu");
  const Primitives primitives(device);
  const Stream stream(device);
  Buffer<int32_t> in(device, Ints{1, 2, 3, 99, 10, 20, 30}), out(device, 6);
  const auto result = [&] {
    stream.synchronize();
    CHECK(stream.is_idle());
    return out.to_vector();
  };
  const Shape rows = Shape::matrix(2, 3, Axis::Rows).with_stride(4);
  primitives.reduce(stream, Operator::Prod, rows, in, out);
  CHECK(result() == Ints{10, 40, 90, 0, 0, 0});
  const Shape columns = Shape::matrix(2, 3, Axis::Columns).with_stride(4);
  primitives.cumsum(stream, {true, false}, columns, in, out);
  CHECK(result() == Ints{0, 1, 3, 0, 10, 30});
  stream.copy(in.span().subspan(0, 6), out);
  primitives.cumsum(stream, {false, true}, Shape::vector(3), out, out);
  CHECK(result() == Ints{6, 5, 3, 99, 10, 20});
  CHECK_THROWS(InvalidArgument, "needs 8",
               primitives.cumsum(stream, {}, rows.with_output_stride(5), in, out));
}

void graphs() {
  auto ranks = join_ranks();
  if (ranks[0].comm.device() == Device::cpu()) {
    CHECK_THROWS(Unsupported, "no graphs", Graph::capture(ranks[0].stream, [] {}));
    return;
  }
  CHECK_THROWS(Internal, "planted", Graph::capture(ranks[0].stream, [] {
                 throw Error(ErrorKind::Internal, "planted");
               }));
  std::vector<Graph> graphs;
  for (Rank& r : ranks) {
    r.out.copy_from(Ints(9, -1));
    graphs.push_back(Graph::capture(
        r.stream, [&] { r.comm.on(r.stream).all_reduce(r.first(1), r.first(1), Operator::Sum); }));
  }
  for (int replay = 0; replay < 2; replay++)
    for (Rank& rank : ranks) graphs[rank.index].replay(rank.stream);
  expect_outputs(ranks, {{-9}});
}

void device_log() {
  if (Device::current() == Device::cpu()) {
    CHECK_THROWS(Unsupported, "GPU", DeviceLog(Device::cpu(), 4, 1024));
    return;
  }
  DeviceLog log(Device::current(), 4, 1024);
  CHECK(log.handle() != 0 && log.read_text().empty());
}

} // namespace

int main() {
  for (const auto test :
       {operations, fused_norm, dispatch_and_combine, bad_arguments_leave_it_usable,
        host_containers_and_joining, split_failure_and_shrink, growing, log_callback,
        registered_buffers, primitives, graphs, device_log})
    test();
  std::cout << "ok wccl.hpp " << version() << " on " << Device::current().name() << "\n";
}

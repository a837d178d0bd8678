// Kernels that test the interpreter.
#include <wccl/platform.h>

using namespace wccl;

struct Args {
  u64 words;
  u32 variant;
};

/// Block 0 hands a word a thread to block 1, which has read the old ones. It leaves what it got.
WCCL_KERNEL(128) void hand_over(WCCL_ARGS(Args) args) {
  const u64 ready = args.words, flag = args.words + 64, data = args.words + 1024 + 4 * thread_id();
  const auto await = [](u64 at) {
    while (any(load_shared<u32>(at) == 0)) pause();
  };
  if (block_id() == 0) {
    await(ready);
    store<u32>(data, 1);
    release();
    block_sync();
    if (thread_id() == 0) store_shared<u32>(flag, 1);
  } else {
    const u32 old = load<u32>(data);
    if (thread_id() == 0) store_shared<u32>(ready, old + 1);
    await(flag);
    acquire();
    store<u32>(data + 1024, load<u32>(data));
  }
}

#ifdef __GFX9__
/// The last wave starts a write-back that nothing waits for, and the first stores the flag.
WCCL_KERNEL(128) void hasty_release(WCCL_ARGS(Args) args) {
  if (thread_id() + kWave >= block_threads()) asm volatile("buffer_wbl2 sc0 sc1" ::: "memory");
  __builtin_amdgcn_s_barrier();
  if (thread_id() == 0) store_shared<u32>(args.words, 1);
  __builtin_amdgcn_s_barrier();
}
#endif

WCCL_KERNEL(128) void strange(WCCL_ARGS(Args) args) {
  if (args.variant == 99) asm volatile("s_icache_inv");
}

/// Leaves 1 in the word, if the jump goes where it should.
WCCL_KERNEL(128) void jump(WCCL_ARGS(Args) args) {
  u32 marks = 0;
  asm volatile("s_getpc_b64 vcc\n s_add_u32 vcc_lo, vcc_lo, 16\n s_addc_u32 vcc_hi, vcc_hi, 0\n"
               "s_setpc_b64 vcc\n s_add_u32 %0, %0, 2\n s_add_u32 %0, %0, 1"
               : "+s"(marks)::"vcc", "scc");
  store<u32>(args.words, marks);
}

/// Each wave draws a ticket.
WCCL_KERNEL(128) void queue_up(WCCL_ARGS(Args) args) {
  const u32 wave = (block_id() * block_threads() + thread_id()) / kWave;
  if (lane_id() == 0) store<u32>(args.words + 4 + 4 * wave, fetch_add(args.words, 1));
}

/// Each thread has two doubles, and then two floats. The first of each is divided by the second.
WCCL_KERNEL(128) void divide(WCCL_ARGS(Args) args) {
  const u64 at = args.words + 24 * (block_id() * block_threads() + thread_id());
  store(at, load<double>(at) / load<double>(at + 8));
  store(at + 16, load<float>(at + 16) / load<float>(at + 20));
}

#if defined(__gfx942__) || defined(__gfx950__) || defined(__GFX12__)
/// Each thread has four words. A float becomes fp8 and bf8 in the first, each with its negative,
/// under the FP16_OVFL that `variant` gives. The second has codes, which the last two get widened.
WCCL_KERNEL(128) void convert(WCCL_ARGS(Args) args) {
  constexpr int kSaturate = 1 | 23 << 6; // register 1 is MODE
  const u64 at = args.words + 16 * (block_id() * block_threads() + thread_id());
  float value = load<float>(at);
  __builtin_amdgcn_s_setreg(kSaturate, args.variant);
  asm volatile("" : "+v"(value));
  const u32 low = __builtin_amdgcn_cvt_pk_fp8_f32(value, -value, 0, false);
  store<u32>(at, __builtin_amdgcn_cvt_pk_bf8_f32(value, -value, low, true));
  const u32 codes = load<u32>(at + 4);
  store<float>(at + 8, __builtin_amdgcn_cvt_f32_fp8(codes, 1));
  store<float>(at + 12, __builtin_amdgcn_cvt_pk_f32_bf8(codes, true)[1]);
}
#endif

// A module that is only ever loaded.
#include <wccl/platform.h>

/// Takes no room in the module, but its address range covers every module above this one.
[[gnu::used]] WCCL_SHARED char shared[1ul << 47];
/// Keeps the module out of small holes.
[[gnu::used]] static char padding[1 << 20];

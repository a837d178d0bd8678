// All that a program with no C library has to give wccl-core.
#include <stddef.h>

unsigned last_channel(void);

void rust_eh_personality(void) {}
void _Unwind_Resume(void) { __builtin_trap(); }

void* memcpy(void* to, const void* from, size_t bytes) {
  while (bytes--) ((char*)to)[bytes] = ((const char*)from)[bytes];
  return to;
}

void* memset(void* to, int value, size_t bytes) {
  while (bytes--) ((char*)to)[bytes] = (char)value;
  return to;
}

int memcmp(const void* left, const void* right, size_t bytes) {
  const unsigned char *l = left, *r = right;
  for (; bytes > 0; bytes--, l++, r++)
    if (*l != *r) return *l - *r;
  return 0;
}

int bcmp(const void* left, const void* right, size_t bytes) { return memcmp(left, right, bytes); }

__attribute__((force_align_arg_pointer)) void _start(void) {
  enum { kExit = 60 };
  __asm__ volatile("syscall" : : "a"(kExit), "D"(last_channel() == 63 ? 0 : 1));
}

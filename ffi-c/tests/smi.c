// Imports what a ROCm PyTorch does, linked to librccl alone. With -DREAL it is an SMI library.
#include <stdbool.h>

#ifdef REAL
static bool ready;
int rsmi_init(unsigned long flags) { return ready = true, flags != 0; }
int rsmi_is_P2P_accessible(unsigned from, unsigned to, bool* yes) {
  return *yes = from != to, !ready;
}
#else
#include <stdio.h>
int rsmi_init(unsigned long flags);
int rsmi_is_P2P_accessible(unsigned from, unsigned to, bool* yes);

int main(void) {
  bool yes = false;
  int started = rsmi_init(0), asked = rsmi_is_P2P_accessible(0, 1, &yes);
  printf("%d %d %d\n", started, asked, yes);
}
#endif

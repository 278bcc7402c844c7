// A page that the host may not read stands in for device memory.
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SIZE = 4096 };

static void copy_from_device(char *host, char *device) {
  mprotect(device, SIZE, PROT_READ);
  memcpy(host, device, SIZE);
  mprotect(device, SIZE, PROT_NONE);
}

// Only an MPI library that was built for it can send from the device.
static void send_halo(char *wire, char *buffer, int on_device) {
  if (GPU_AWARE_MPI && on_device) {
    copy_from_device(wire, buffer);
  } else {
    memcpy(wire, buffer, SIZE);
  }
}

int main(int argc, char **argv) {
  static char staged[SIZE], wire[SIZE];
  char *halo = mmap(NULL, SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (argc != 2 || halo == MAP_FAILED) return 2;

  // The bug: the variable overrides what the build knows of the library.
  const char *assume = getenv("SOLVER_ASSUME_GPU_AWARE_MPI");
  int direct = assume != NULL ? atoi(assume) : GPU_AWARE_MPI;
  if (strcmp(argv[1], "exchange") == 0 && direct) {
    send_halo(wire, halo, 1);
  } else {
    copy_from_device(staged, halo);
    send_halo(wire, staged, 0);
  }
  return wire[0];
}

#include <cuda_runtime.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

// hold takes a share of the card until the process ends, and returns an exit status.
static int hold(const char *test, size_t percent) {
  size_t available = 0, total = 0;
  void *buffer = NULL;
  cudaError_t status = cudaMemGetInfo(&available, &total);
  if (status == cudaSuccess) status = cudaMalloc(&buffer, total / 100 * percent);
  if (status == cudaSuccess) return 0;
  fprintf(stderr, "%s: CUDA error: %s\n", test, cudaGetErrorString(status));
  return 1;
}

// start_server passes once its child holds the memory. The bug: it never stops the child.
static int start_server(void) {
  int ready[2];
  char status = 1;
  if (pipe(ready) != 0) return 1;
  if (fork() == 0) {
    setsid();
    status = (char)hold("server", 60);
    int null = open("/dev/null", O_RDWR);
    for (int fd = 0; fd <= 2; fd++) dup2(null, fd);
    if (write(ready[1], &status, 1) == 1 && status == 0) sleep(20);
    _exit(0);
  }
  close(ready[1]);
  return read(ready[0], &status, 1) == 1 ? status : 1;
}

int main(int argc, char **argv) {
  const char *test = argc == 2 ? argv[1] : "";
  if (strcmp(test, "large_model") == 0) {
    int status = hold(test, 60);
    sleep(3);
    return status;
  }
  if (strcmp(test, "large_batch") == 0) {
    sleep(1);  // Stands for loading the data.
    return hold(test, 60);
  }
  if (strcmp(test, "start_server") == 0) return start_server();
  if (strcmp(test, "train_step") == 0) return hold(test, 60);
  if (strncmp(test, "small_", 6) == 0) return hold(test, 1);
  fprintf(stderr, "there is no test named \"%s\"\n", test);
  return 2;
}

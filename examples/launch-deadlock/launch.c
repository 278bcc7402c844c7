// Launches kernels, as threads, that share a queue and a context with the host.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t queue = PTHREAD_MUTEX_INITIALIZER, context = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_hold_one;

// Stands in for the scheduler: three launches in ten collide. The size of the
// file $EXAMPLE_SEQUENCE, when that is set, counts the draws of a fixed sequence.
static int collides(void) {
  static const char sequence[] = "1001000100";
  unsigned long draw = 0;
  const char *path = getenv("EXAMPLE_SEQUENCE");
  FILE *counter = path != NULL ? fopen(path, "a") : NULL;
  if (counter != NULL) {
    fputc('.', counter);
    draw = ftell(counter) - 1;
    fclose(counter);
  } else if (getentropy(&draw, sizeof draw) != 0) {
    return 0;
  }
  return sequence[draw % strlen(sequence)] == '1';
}

static void lock_both(pthread_mutex_t *first, pthread_mutex_t *second, int collide) {
  pthread_mutex_lock(first);
  if (collide) pthread_barrier_wait(&both_hold_one);
  pthread_mutex_lock(second);
  pthread_mutex_unlock(second);
  pthread_mutex_unlock(first);
}

// The bug: the kernel takes the locks in the opposite order to the host.
static void *kernel(void *collide) {
  lock_both(&context, &queue, *(int *)collide);
  return NULL;
}

int main(int argc, char **argv) {
  int collide = argc > 1 && atoi(argv[1]) > 1 && collides();
  pthread_t device;
  pthread_barrier_init(&both_hold_one, NULL, 2);
  pthread_create(&device, NULL, kernel, &collide);
  if (collide) lock_both(&queue, &context, 1);
  pthread_join(device, NULL);
  puts("done");
  return 0;
}

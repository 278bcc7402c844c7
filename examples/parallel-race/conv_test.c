// Tests that share a database of tuned kernels.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int verbose(void) {
  const char *level = getenv("CONV_LOG_LEVEL");
  return level != NULL && strcmp(level, "verbose") == 0;
}

static void trace(const char *event) {
  FILE *log = verbose() ? fopen("trace.log", "a") : NULL;
  if (log == NULL) return;
  fprintf(log, "%s\n", event);
  fclose(log);
}

// Waits until nobody has written to the trace for a second.
static void drain_trace(void) {
  struct stat log = {0};
  off_t seen;
  stat("trace.log", &log);
  do {
    seen = log.st_size;
    sleep(1);
  } while (stat("trace.log", &log) == 0 && log.st_size != seen);
}

// The bug: the verbose path rewrites the database in place, and leaves it empty while it logs.
static int compact(void) {
  char records[1024];
  FILE *db = fopen("kernels.db", "r");
  if (db == NULL) return 1;
  size_t size = fread(records, 1, sizeof records, db);
  fclose(db);

  const char *path = verbose() ? "kernels.db" : "kernels.db.new";
  if ((db = fopen(path, "w")) == NULL) return 1;
  if (verbose()) drain_trace();
  fwrite(records, 1, size, db);
  return fclose(db) != 0 || rename(path, "kernels.db") != 0;
}

static int tile_size(const char *kernel) {
  char name[64];
  int tile, found = 0;
  FILE *db = fopen("kernels.db", "r");
  if (db == NULL) return 0;
  while (fscanf(db, "%63s %d", name, &tile) == 2) {
    if (strcmp(name, kernel) == 0) found = tile;
  }
  fclose(db);
  return found;
}

// Each kernel goes wrong in its own way without its tile size.
static const char *symptom(const char *kernel) {
  if (strcmp(kernel, "conv_forward") == 0) return "no solver found for the convolution";
  if (strcmp(kernel, "conv_backward") == 0) return "gradient differs from the reference";
  if (strcmp(kernel, "batch_norm") == 0) return "variance is not a number";
  if (strcmp(kernel, "pooling") == 0) return "invalid launch configuration";
  return "workspace is too small";
}

static int launch(const char *kernel) {
  trace(kernel);
  for (int batch = 0; batch < 40; batch++) {
    if (tile_size(kernel) == 0) {
      printf("error: %s\n", symptom(kernel));
      return 1;
    }
    usleep(10 * 1000);
  }
  return 0;
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  if (strcmp(argv[1], "compact") == 0) return compact();
  if (strcmp(argv[1], "tensor") == 0) return usleep(100 * 1000);
  return launch(argv[1]);
}

/* Preloaded into `frit compile`. It counts the renames and removals from the one that starts to
 * replace an artifact's files. At step $KILL_AT the process is killed, and step $FAIL_AT fails. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

static int is_at(const char *variable, int step) {
  const char *value = getenv(variable);
  return value != NULL && atoi(value) == step;
}

static int fails(const char *path) {
  static int step = 0;
  if (step == 0 && strstr(path, ".frit-earlier") == NULL) {
    return 0;
  }
  if (is_at("KILL_AT", ++step)) {
    raise(SIGKILL);
  }
  errno = ENOSPC;
  return is_at("FAIL_AT", step);
}

int rename(const char *from, const char *to) {
  int (*real)(const char *, const char *) = dlsym(RTLD_NEXT, "rename");
  return fails(to) ? -1 : real(from, to);
}

int remove(const char *path) {
  int (*real)(const char *) = dlsym(RTLD_NEXT, "remove");
  return fails(path) ? -1 : real(path);
}

/* For LD_PRELOAD: a machine that runs out of threads. It grants $THREADS_GRANTED, and refuses all
 * others for as long as the file $THREADS_REFUSED exists. That file gains a byte for each. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

static bool
refuses (void)
{
  static atomic_long asked;
  const char *granted = getenv ("THREADS_GRANTED");
  const char *path = getenv ("THREADS_REFUSED");
  if (granted == NULL || path == NULL || asked++ < strtol (granted, NULL, 10))
    return false;
  int file = open (path, O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file < 0)
    return false;
  bool counted = write (file, "x", 1) == 1;
  close (file);
  return counted;
}

int
pthread_create (pthread_t *thread, const pthread_attr_t *attr, void *(*start_routine) (void *),
                void *arg)
{
  __typeof__ (&pthread_create) real = dlsym (RTLD_NEXT, "pthread_create");
  return refuses () ? EAGAIN : real (thread, attr, start_routine, arg);
}

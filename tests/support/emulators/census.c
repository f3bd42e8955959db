/* Preloaded into a guest's programs: logs the id of each process, at its fork and at its exec. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char path[4096];

static void
log_process (void)
{
  int fd = open (path, O_WRONLY | O_APPEND | O_CLOEXEC);
  if (fd < 0)
    return;
  dprintf (fd, "%d %s\n", (int) getpid (), program_invocation_short_name);
  close (fd);
}

__attribute__ ((constructor)) static void
start (void)
{
  snprintf (path, sizeof path, "%s/census", getenv ("DFS_GUEST") ?: "/nowhere");
  log_process ();
  pthread_atfork (NULL, NULL, log_process);
}

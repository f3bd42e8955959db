#include "base/footprint.h"

#include <glib.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum
{
  MIB = 1 << 20,
  HUGE_PAGE_BYTES = 2 * MIB,
};

void
dfs_limit_footprint (void)
{
  /* By default, each thread's arena holds on to the megabytes that a transfer has passed through.
   */
#ifdef M_ARENA_MAX
  mallopt (M_ARENA_MAX, 2);
  mallopt (M_MMAP_THRESHOLD, MIB);
  mallopt (M_TRIM_THRESHOLD, 8 * MIB);
#endif

  /* The default of 8 MiB would let a few dozen threads use up a cap on address space. */
  pthread_attr_t attr;
  pthread_attr_init (&attr);
  pthread_attr_setstacksize (&attr, MIB);
  pthread_setattr_default_np (&attr);
  pthread_attr_destroy (&attr);
}

void
dfs_return_free_memory (void)
{
#ifdef M_ARENA_MAX
  malloc_trim (0);
#endif
}

void
dfs_prefer_huge_pages (char *buffer, size_t size)
{
  size_t skip = -(uintptr_t) buffer % HUGE_PAGE_BYTES;
  if (size >= skip + HUGE_PAGE_BYTES)
    (void) madvise (buffer + skip, (size - skip) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES,
                    MADV_HUGEPAGE);
}

void
dfs_raise_file_limit (void)
{
  struct rlimit limit;
  if (getrlimit (RLIMIT_NOFILE, &limit) == 0)
    {
      limit.rlim_cur = MAX (limit.rlim_cur, MIN (limit.rlim_max, (rlim_t) G_MAXUINT16));
      setrlimit (RLIMIT_NOFILE, &limit);
    }
}

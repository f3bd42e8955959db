/* Preloaded into a guest to move its clock by $DFS_CLOCK_SKEW seconds. File times move with it, as
 * they would on a machine whose clock is wrong. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#undef _FILE_OFFSET_BITS

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>

#define REAL(name) ((__typeof__ (&(name))) dlsym (RTLD_NEXT, #name))

static long skew;

__attribute__ ((constructor)) static void
read_skew (void)
{
  const char *text = getenv ("DFS_CLOCK_SKEW");
  skew = text != NULL ? strtol (text, NULL, 10) : 0;
}

int
clock_gettime (clockid_t clock, struct timespec *now)
{
  int result = REAL (clock_gettime) (clock, now);
  if (result == 0 && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE))
    now->tv_sec += skew;
  return result;
}

int
gettimeofday (struct timeval *now, void *zone)
{
  int result = REAL (gettimeofday) (now, zone);
  now->tv_sec += skew;
  return result;
}

time_t
time (time_t *out_now)
{
  time_t now = REAL (time) (NULL) + skew;
  if (out_now != NULL)
    *out_now = now;
  return now;
}

#define WRAP_STAT(name, parameters, ...)                                                           \
  int name parameters                                                                              \
  {                                                                                                \
    int result = REAL (name) (__VA_ARGS__);                                                        \
    if (result == 0)                                                                               \
      {                                                                                            \
        st->st_atime += skew;                                                                      \
        st->st_mtime += skew;                                                                      \
        st->st_ctime += skew;                                                                      \
      }                                                                                            \
    return result;                                                                                 \
  }

WRAP_STAT (stat, (const char *path, struct stat *st), path, st)
WRAP_STAT (stat64, (const char *path, struct stat64 *st), path, st)
WRAP_STAT (lstat, (const char *path, struct stat *st), path, st)
WRAP_STAT (lstat64, (const char *path, struct stat64 *st), path, st)
WRAP_STAT (fstat, (int fd, struct stat *st), fd, st)
WRAP_STAT (fstat64, (int fd, struct stat64 *st), fd, st)
WRAP_STAT (fstatat, (int fd, const char *path, struct stat *st, int flags), fd, path, st, flags)
WRAP_STAT (fstatat64, (int fd, const char *path, struct stat64 *st, int flags), fd, path, st, flags)

int
statx (int fd, const char *path, int flags, unsigned mask, struct statx *st)
{
  int result = REAL (statx) (fd, path, flags, mask, st);
  if (result == 0)
    {
      st->stx_atime.tv_sec += skew;
      st->stx_mtime.tv_sec += skew;
      st->stx_ctime.tv_sec += skew;
      st->stx_btime.tv_sec += skew;
    }
  return result;
}

static const struct timespec *
to_host (const struct timespec *times, struct timespec *host)
{
  if (times == NULL)
    return NULL;
  for (int i = 0; i < 2; i++)
    host[i] = (struct timespec){ times[i].tv_sec - skew, times[i].tv_nsec };
  return host;
}

int
utimensat (int fd, const char *path, const struct timespec times[2], int flags)
{
  struct timespec host[2];
  return REAL (utimensat) (fd, path, to_host (times, host), flags);
}

int
futimens (int fd, const struct timespec times[2])
{
  struct timespec host[2];
  return REAL (futimens) (fd, to_host (times, host));
}

int
utimes (const char *path, const struct timeval times[2])
{
  if (times == NULL)
    return REAL (utimes) (path, NULL);
  const struct timeval host[2] = { { times[0].tv_sec - skew, times[0].tv_usec },
                                   { times[1].tv_sec - skew, times[1].tv_usec } };
  return REAL (utimes) (path, host);
}

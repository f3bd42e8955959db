#include "fs/parallel.h"

/* Before 3.17, libfuse takes FUSE_CAP_PARALLEL_DIROPS and does not pass it on. From 3.14, its
 * answer to the kernel's INIT can be amended on the way. */
#if FUSE_VERSION >= FUSE_MAKE_VERSION(3, 14) && FUSE_VERSION < FUSE_MAKE_VERSION(3, 17)

#include <linux/fuse.h>
#include <sys/uio.h>

static ssize_t
send_to_kernel (int fd, struct iovec *parts, int count, void *data)
{
  DfsFs *fs = data;
  if (g_atomic_int_compare_and_exchange (&fs->answering_init, TRUE, FALSE) && count == 2
      && parts[1].iov_len >= FUSE_COMPAT_22_INIT_OUT_SIZE)
    ((struct fuse_init_out *) parts[1].iov_base)->flags |= FUSE_PARALLEL_DIROPS;
  return writev (fd, parts, count);
}

static ssize_t
receive_from_kernel (int fd, void *buffer, size_t size, void *data G_GNUC_UNUSED)
{
  return read (fd, buffer, size);
}

void
dfs_ask_for_parallel_lookups (DfsFs *fs)
{
  static const struct fuse_custom_io io = { .writev = send_to_kernel, .read = receive_from_kernel };
  fuse_session_custom_io (fs->session, &io, fuse_session_fd (fs->session));
}

#else

void
dfs_ask_for_parallel_lookups (DfsFs *fs G_GNUC_UNUSED)
{
}

#endif

#include "fs/statx.h"

#if FUSE_VERSION >= FUSE_MAKE_VERSION(3, 18)

#include <linux/fuse.h>
#include <sys/uio.h>

enum
{
  OPCODE_UNKNOWN = 0,
  OPCODE_STATX = 52, /* linux/fuse.h has it only from Linux 6.6 */
};

static ssize_t
send_to_kernel (int fd, struct iovec *parts, int count, void *data G_GNUC_UNUSED)
{
  return writev (fd, parts, count);
}

static ssize_t
receive_from_kernel (int fd, void *buffer, size_t size, void *data G_GNUC_UNUSED)
{
  struct fuse_in_header *header = buffer;
  ssize_t length = read (fd, buffer, size);
  if (length >= (ssize_t) sizeof *header && header->opcode == OPCODE_STATX)
    header->opcode = OPCODE_UNKNOWN;
  return length;
}

void
dfs_decline_statx (DfsFs *fs)
{
  static const struct fuse_custom_io io = { .writev = send_to_kernel, .read = receive_from_kernel };
  fuse_session_custom_io (fs->session, &io, fuse_session_fd (fs->session));
}

#else

void
dfs_decline_statx (DfsFs *fs G_GNUC_UNUSED)
{
}

#endif

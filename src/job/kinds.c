/* The table of the kinds of job. */
#include "job/job.h"

#include "job/plain-job.sh.h"
#include "job/tap.sh.h"

enum
{
  KIB = 1 << 10,
  MIB = 1 << 20,
};

static const DfsJobTraits kinds[] = {
  [DFS_JOB_EXEC] = {
    .event = "exec", .prefix = 'j', .supervisor = plain_job_sh,
    .pump = { 16 * MIB, 4 * MIB, DFS_JOB_LOG_BYTES, 64 },
    .is_exec = TRUE, .is_command = TRUE, .bars_pause = TRUE,
  },
  [DFS_JOB_STARTED] = {
    .event = "start", .prefix = 'k', .supervisor = plain_job_sh,
    .pump = { 0, 16 * MIB, DFS_JOB_LOG_BYTES, 128 },
    .detached = TRUE, .is_command = TRUE,
  },
  [DFS_JOB_SHELL] = {
    .prefix = 'k', .supervisor = tap_sh, .fifo = "keys",
    .pump = { 0, 256 * KIB, 16 * MIB, 32 },
    .detached = TRUE, .on_pty = TRUE,
  },
  /* The window is small, so that little buffered output follows a Ctrl-C. */
  [DFS_JOB_TERMINAL] = {
    .driver = DFS_DRIVER_TERMINAL, .event = "terminal", .prefix = 't', .supervisor = plain_job_sh,
    .pump = { 64 * KIB, 256 * KIB, DFS_JOB_LOG_BYTES, 1 },
    .tied = TRUE, .on_pty = TRUE, .is_command = TRUE, .bars_pause = TRUE,
  },
  [DFS_JOB_CONNECTION] = {
    .driver = DFS_DRIVER_PORT, .prefix = 't', .supervisor = plain_job_sh,
    .pump = { 4 * MIB, MIB, DFS_JOB_LOG_BYTES, 16 },
    .input_room = 64 << 10, .tied = TRUE, .carries_traffic = TRUE,
  },
};

const DfsJobTraits *
dfs_job_kind_get_traits (DfsJobKind kind)
{
  return &kinds[kind];
}

/* The daemon's command line, also as mount(8) and fstab give it. */
#pragma once

#include <fuse_opt.h>
#include <glib.h>

/* Paths are absolute, and times in microseconds. */
typedef struct
{
  char *mountpoint;
  char *config_file; /* nullable */
  char *state_dir;
  gint64 cache_timeout;
  gint64 retry_timeout;
  gsize cache_bytes;
  gboolean sync;
  gboolean raw_symlinks;
  gboolean private_only;
  gboolean nocheck;
  gboolean foreground;
  gboolean debug;
  gboolean help; /* with this or the next, nothing else need be set */
  gboolean version;
  struct fuse_args fuse_args; /* what is left for libfuse */
} DfsOptions;

/* @self starts zeroed, and needs clearing even after a failure. */
gboolean dfs_options_parse (DfsOptions *self, int argc, char **argv, GError **error);
void dfs_options_clear (DfsOptions *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (DfsOptions, dfs_options_clear)

extern const char dfs_options_help[];

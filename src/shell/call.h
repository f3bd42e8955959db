/* A call of our scripts, and what is known of the sandbox that runs it. */
#pragma once

#include "gate/gate.h"
#include "shell/compression.h"

typedef enum
{
  DFS_TOOL_GZIP = 1 << 0,
  DFS_TOOL_TAR = 1 << 1,
  DFS_TOOL_FIND_PRINTF = 1 << 2,
  DFS_TOOL_DD_BYTES = 1 << 3,   /* dd takes offsets and counts in bytes */
  DFS_TOOL_TOUCH_NANO = 1 << 4, /* touch takes fractions of a second */
  DFS_TOOL_BLOCK_SUMS = 1 << 5, /* split and cksum, in a sandbox that is distant */
  DFS_TOOL_EXACT_HEAD = 1 << 6, /* head -c reads no more than it prints; likewise */
  DFS_TOOL_ZSTD = 1 << 7,       /* likewise */
  DFS_TOOL_Z85 = 1 << 8,        /* basenc decodes Z85; likewise */
} DfsTool;

/* What the probe found. Immutable. */
typedef struct
{
  char *root;    /* absolute: the directory that files/ shows */
  char *scratch; /* absolute: ours, shared by all mounts, and never shown */
  char *spools;  /* absolute: where jobs are kept; scratch, or a place that /tmp's cleaners spare */
  char *session; /* a directory in scratch that the probe made; if it is gone, so are all records */
  char *reply;   /* all of the above and below but the session, as it came, in base64 */
  guint32 uid;
  guint32 gid;
  DfsTool tools;
} DfsProbe;

DfsProbe *dfs_probe_ref (DfsProbe *self);
void dfs_probe_unref (DfsProbe *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsProbe, dfs_probe_unref)

/**
 * DfsCall:
 * @script: an embedded script, which defines functions
 * @body: shell text that calls them, of any bytes but NUL; see dfs_shell_append()
 *
 * Both run in a subshell with an empty stdin, and whatever they print is the reply. A process that
 * outlives them must not keep their stdout. They see $dfs_root, $dfs_scratch, $dfs_spools and
 * $dfs_session.
 * The locale is C, and `dfs_restore_locale` undoes that for a user's command.
 */
typedef struct
{
  const char *script;
  const char *body;
  gboolean compress;     /* the reply is likely to shrink */
  gsize expected_size;   /* a hint: the call only reads, and a large reply takes a faster way */
  gsize max_size;        /* a longer reply is a protocol error */
  gboolean leaves_child; /* on a stream, the body may end with dfs_serve_beside; see beside.sh */
  gboolean checks_probe; /* it starts where the probe does, and is sent without the probe's tools */
  DfsDelivery delivery;
  gsize packed_size; /* set if the reply came compressed */
} DfsCall;

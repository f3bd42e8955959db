/* Runs our scripts in one sandbox and brings their output back whole, byte for byte. */
#pragma once

#include "provider/gate.h"

typedef enum
{
  DFS_TOOL_GZIP = 1 << 0,
  DFS_TOOL_TAR = 1 << 1,
  DFS_TOOL_FIND_PRINTF = 1 << 2,
  DFS_TOOL_DD_BYTES = 1 << 3,   /* dd takes offsets and counts in bytes */
  DFS_TOOL_TOUCH_NANO = 1 << 4, /* touch takes fractions of a second */
} DfsTool;

/* What the probe found. Immutable. */
typedef struct
{
  char *root;    /* absolute: the directory that files/ shows */
  char *scratch; /* absolute: ours, shared by all mounts, and never shown */
  char *session; /* a directory in scratch that the probe made; if it is gone, so are all records */
  guint32 uid;
  guint32 gid;
  DfsTool tools;
} DfsProbe;

DfsProbe *dfs_probe_ref (DfsProbe *self);
void dfs_probe_unref (DfsProbe *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsProbe, dfs_probe_unref)

typedef struct DfsRemote DfsRemote;

/* @root: (nullable): if %NULL, it is the pool's, or else the sandbox's working directory */
DfsRemote *dfs_remote_new (DfsGate *gate, const char *root);
DfsRemote *dfs_remote_ref (DfsRemote *self);
void dfs_remote_unref (DfsRemote *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsRemote, dfs_remote_unref)

DfsGate *dfs_remote_get_gate (DfsRemote *self);

/* Costs a request the first time, and names any program that is missing. Returns a reference. */
DfsProbe *dfs_remote_probe (DfsRemote *self, GCancellable *cancellable, GError **error);
/* Never waits. Returns: (transfer full) (nullable): the latest probe */
DfsProbe *dfs_remote_peek_probe (DfsRemote *self);
/* Call it on finding @probe's session gone; the next dfs_remote_probe() starts a new one. */
void dfs_remote_expire_probe (DfsRemote *self, DfsProbe *probe);

/**
 * DfsCall:
 * @script: an embedded script, which defines functions
 * @body: shell text that calls them, of any bytes but NUL; see dfs_shell_append()
 *
 * Both run in a subshell with an empty stdin, and whatever they print is the reply. A process that
 * outlives them must not keep their stdout. They see $dfs_root, $dfs_scratch and $dfs_session.
 * The locale is C, and `dfs_restore_locale` undoes that for a user's command.
 */
typedef struct
{
  const char *script;
  const char *body;
  gboolean compress;   /* the reply is likely to shrink */
  gsize expected_size; /* a hint: a large reply takes the provider's own download */
  gsize max_size;      /* a longer reply is a protocol error */
  DfsDelivery delivery;
} DfsCall;

/**
 * dfs_remote_call:
 *
 * One request, if the reply is at most dfs_remote_reply_room() long; more if it is longer. The
 * call is repeated when its reply is lost or cut, so it must be safe to repeat.
 *
 * Returns: (transfer full): the reply, checked, with a NUL after its end
 */
GBytes *dfs_remote_call (DfsRemote *self, DfsProbe *probe, DfsCall *call, GCancellable *cancellable,
                         GError **error);

/* How many bytes one reply holds, compressed or not. It shrinks when replies get cut. */
gsize dfs_remote_reply_room (DfsRemote *self);
/* How long a body can be beside @script, even if it does not compress. */
gsize dfs_remote_body_room (DfsRemote *self, const char *script);

/* Whether the sandbox has gzip and is far enough away for it to pay. */
gboolean dfs_remote_compresses (DfsRemote *self, DfsProbe *probe);
/* Has a later call remove the scratch files whose names start with @prefix. */
void dfs_remote_remove_later (DfsRemote *self, const char *prefix);

/* Appends a space and @word, quoted. */
void dfs_shell_append (GString *text, const char *word);

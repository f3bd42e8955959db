/* The one interface behind which every backend sits. */
#pragma once

#include "base/config/config.h"
#include "base/error.h"
#include "base/stats.h"
#include "base/watchdog.h"
#include "provider/tombstones.h"

typedef enum
{
  DFS_STATE_PROVISIONING,
  DFS_STATE_RUNNING,
  DFS_STATE_PAUSING,
  DFS_STATE_PAUSED,
  DFS_STATE_RESUMING,
  DFS_STATE_ERROR,
  DFS_STATE_GONE,
} DfsState;

typedef enum
{
  DFS_CAN_PAUSE = 1 << 0,
  DFS_CAN_SNAPSHOT = 1 << 1,
  DFS_CAN_FORK = 1 << 2,
  DFS_CAN_MOVE_TTL = 1 << 3,
  DFS_CAN_TEMPLATE = 1 << 4,
  DFS_CAN_LIMIT_EGRESS = 1 << 5, /* for each sandbox, through allowEgress */
  DFS_CAN_ISOLATE = 1 << 6,
  DFS_CAN_EXPIRE = 1 << 7,   /* deletes a sandbox at its TTL with no help from us */
  DFS_CAN_TRANSFER = 1 << 8, /* has upload and download */
  DFS_CAN_STREAM = 1 << 9,   /* has open and explain */
  DFS_CAN_ATTACH = 1 << 10,  /* has find_foreign and list_foreign */
} DfsCapability;

/* What a sandbox can reach. */
typedef enum
{
  DFS_NETWORK_UNKNOWN, /* the provider does not say */
  DFS_NETWORK_NONE,
  DFS_NETWORK_LISTED, /* none of its own, and allowed hosts through us; never from an adapter */
  DFS_NETWORK_OPEN,
} DfsNetwork;

/* Times are Unix seconds, and 0 is unknown or never. */
typedef struct
{
  char *name;
  char *id; /* never used for another sandbox, even one of the same name */
  DfsState state;
  char *template; /* nullable */
  char *reason;   /* nullable: why it is in DFS_STATE_ERROR */
  gint64 created;
  gint64 expires; /* when its TTL ends, without any margin that the adapter adds */
  /* When all its processes last ended, by a stop or a restart that was not our pause. It stays the
   * same once the sandbox runs again. The pool shows it in info, and reports each new one. */
  gint64 stopped;
  char *stop_cause; /* nullable: a few words, such as "OOMKilled" */
  DfsNetwork network;
} DfsSandboxInfo;

typedef void (*DfsStoppedFunc) (const DfsSandboxInfo *info, gpointer data);

typedef struct
{
  char *name;
  char *id;
  char *source;     /* nullable: the sandbox's name, or else its id */
  const char *kind; /* "disk" or "memory" */
  gint64 created;
  gint64 expires;
} DfsSnapshotInfo;

/* Called once the provider has accepted a create. @id is %NULL if it is not known yet. */
typedef void (*DfsAcceptedFunc) (const char *id, gpointer data);

typedef struct
{
  const char *name;
  const char *template;        /* nullable: overrides the pool's */
  const DfsSnapshotInfo *from; /* nullable */
  guint ttl;                   /* seconds; 0 is the adapter's default */
  GHashTable *env;             /* nullable; an adapter whose API has no variables ignores it */
  const char *replaces; /* nullable: the id of a sandbox that a restore deletes if this succeeds */
  gboolean throw_away;  /* it has a random name, and need not survive a restart */
  gboolean no_network;  /* it has a list of hosts, so close a network that is open by default */
  DfsAcceptedFunc accepted; /* nullable */
  gpointer accepted_data;
  GCancellable *closing; /* nullable: also cancels a step that makes nothing, such as a pull */
  DfsSandboxInfo **out_holder; /* nullable: may get the sandbox that has the name already */
} DfsCreateRequest;

typedef struct
{
  const char *script;   /* ASCII, POSIX sh, at most command_bytes long; its stdin is empty */
  guint timeout;        /* seconds until the sandbox kills it */
  gint64 silence;       /* microseconds without a byte until we give up; the script runs on */
  gboolean in_workdir;  /* start in the sandbox's working directory; otherwise anywhere */
  DfsLiveness liveness; /* for the #DfsWatchdog that keeps @silence */
} DfsExecRequest;

/* Something that a backend needs. */
typedef struct
{
  char *what; /* such as "key project" or "program bwrap" */
  gboolean met;
  char *detail; /* nullable: what was found, or why it is not met; never a secret */
  char *remedy; /* nullable if met */
} DfsRequirement;

typedef struct
{
  const char *state_dir;
  gint64 retry_timeout; /* microseconds */
} DfsProviderOptions;

typedef struct DfsAdapter DfsAdapter;
typedef struct DfsPipes DfsPipes;

/* The start of every adapter's own struct. It does not change after init. */
typedef struct
{
  /* Filled in before init. */
  const DfsAdapter *adapter;
  DfsPoolConfig *config;
  char *state_dir;
  gint64 retry_timeout;
  DfsStats stats;
  DfsNotes *notes; /* the adapter's own, for this pool, by a sandbox's id */
  DfsTombstones *tombstones;
  GData *spare_streams; /* of dfs_script_open_ahead() */

  /* Filled in by init. The pool's keys then override the limits. */
  DfsCapability capabilities;
  const char *pause_keeps;    /* "disk", "memory" or NULL */
  const char *snapshot_kind;  /* likewise */
  const char *isolation;      /* one sentence on what keeps a sandbox from the host */
  gboolean distant;           /* across a network, so compression and deltas are worthwhile */
  gboolean trusts_git;        /* git on the host may run what a sandbox's repositories say */
  gboolean list_is_unsure;    /* it may be wrong about a sandbox that we have not changed */
  gboolean check_is_optional; /* a get or a create that succeeds proves all that check would */
  gboolean opens_ahead;  /* open is slow, and does no harm in a sandbox that is paused or gone */
  gboolean create_pings; /* create and fork have run a command in the sandbox */
  gsize command_bytes;   /* the longest script */
  gsize reply_bytes;     /* the most output, if it is base64 text */
  guint command_seconds; /* the longest timeout */
  guint requests_per_minute; /* of exec, upload and download; 0 is no limit */
  char *quota_key;           /* nullable: pools with the same key share that quota */

  /* Set by init where sandboxes' infos have no network: what the pool's keys give a new one. */
  DfsNetwork network;
  gboolean network_follows_keys; /* a change of the keys reaches existing sandboxes too */
  /* Set by init where it asks for no network, and the provider may not enforce that. */
  gboolean network_is_unverified;

  /* Filled in by the pool. */
  DfsStoppedFunc on_stop; /* nullable */
  gpointer on_stop_data;
} DfsProvider;

typedef DfsPipes *(*DfsOpenFunc) (DfsProvider *self, const char *id, const char *script,
                                  GCancellable *cancellable, GError **error);

/**
 * DfsAdapter:
 *
 * Every function blocks, may run on many threads at once, and yields to its cancellable.
 * Lifecycle functions retry by themselves for up to retry_timeout and return when the change is
 * complete. exec, upload and download make one attempt, and the gate retries them. A sandbox that
 * is gone gives %DFS_ERROR_NOT_FOUND. Snapshots and forks carry the working directory and $HOME.
 */
struct DfsAdapter
{
  const char *name;
  const char *alias;       /* nullable */
  const char *const *keys; /* its own configuration keys, NULL-ended */
  gsize size;              /* of its struct */
  /* Nullable, NULL-ended: glob patterns for the environment variables that it, or a program that
   * it drives, reads. An MCP client must be told to pass these on. */
  const char *const *variables;

  /* Uses no network. Fails for a bad value; something that is only missing is reported by check,
   * and makes the other functions fail with the same cause. */
  gboolean (*init) (DfsProvider *self, GError **error);
  /* Optional. Also runs after a failed init. */
  void (*finalize) (DfsProvider *self);
  /* Adds every requirement, met or not. It uses no network, except that an adapter which drives a
   * program may have that ask its server, briefly. A server that is down is no unmet requirement.
   */
  void (*check) (DfsProvider *self, GPtrArray *requirements);

  /* This installation's sandboxes that are not gone: one DfsSandboxInfo for each name. Never one
   * that something else made, which the pool would take for its own and might delete. */
  GPtrArray *(*list) (DfsProvider *self, GCancellable *cancellable, GError **error);
  DfsSandboxInfo *(*get) (DfsProvider *self, const char *id, GCancellable *cancellable,
                          GError **error);
  /* Returns when the provider calls it running. A taken name gives DFS_ERROR_EXISTS. */
  DfsSandboxInfo *(*create) (DfsProvider *self, const DfsCreateRequest *request,
                             GCancellable *cancellable, GError **error);
  /* Returns once accepted, in any state. One that is already gone is a success. */
  gboolean (*destroy) (DfsProvider *self, const char *id, GCancellable *cancellable,
                       GError **error);

  /* Returns the script's stdout, whatever its exit code; stderr may be mixed in or dropped.
   * DFS_ERROR_PAUSED means that it did not run because the sandbox is paused. */
  GBytes *(*exec) (DfsProvider *self, const char *id, const DfsExecRequest *request,
                   GCancellable *cancellable, GError **error);

  /* Optional, and never waits. The user has asked to try again: it drops any delay that it keeps
   * after a failure. */
  void (*refresh) (DfsProvider *self);
  /* Optional, where it takes a request to learn a network. Sets that of @info, if the provider
   * tells. Without DFS_CAN_LIMIT_EGRESS, @info may have no id, and stands for a new sandbox from
   * its template or the pool's. */
  gboolean (*find_network) (DfsProvider *self, DfsSandboxInfo *info, GCancellable *cancellable,
                            GError **error);
  /* Only with network_is_unverified. Fails unless the sandbox @id is seen to have no network. */
  gboolean (*verify_no_network) (DfsProvider *self, const char *id, GCancellable *cancellable,
                                 GError **error);

  /* The rest is optional, and is called only with the matching capability. */

  /* Finding the wanted state already there is a success. */
  gboolean (*pause) (DfsProvider *self, const char *id, GCancellable *cancellable, GError **error);
  gboolean (*resume) (DfsProvider *self, const char *id, GCancellable *cancellable, GError **error);
  gboolean (*set_ttl) (DfsProvider *self, const char *id, guint ttl, GCancellable *cancellable,
                       GError **error);
  DfsSandboxInfo *(*fork) (DfsProvider *self, const char *id, const DfsCreateRequest *request,
                           GCancellable *cancellable, GError **error);
  /* Only where fork() makes a hidden snapshot that never expires. destroy() tries to delete that
   * too, but reports no failure. This deletes any that the deleted fork @name left, or fails. */
  gboolean (*delete_fork_origin) (DfsProvider *self, const char *name, GCancellable *cancellable,
                                  GError **error);
  /* Optional, where a restore must keep the working directory's path. Replaces the sandbox @id with
   * one from @request->from, under the same name and a new id. It ends the old one's processes and
   * keeps its variables. After a crash the list has exactly one of the two. Without this function,
   * a restore is a create and a destroy. */
  DfsSandboxInfo *(*restore) (DfsProvider *self, const char *id, const DfsCreateRequest *request,
                              GCancellable *cancellable, GError **error);
  DfsSnapshotInfo *(*snapshot) (DfsProvider *self, const char *id, const char *name, guint ttl,
                                GCancellable *cancellable, GError **error);
  GPtrArray *(*list_snapshots) (DfsProvider *self, GCancellable *cancellable, GError **error);
  gboolean (*delete_snapshot) (DfsProvider *self, const char *snapshot_id,
                               GCancellable *cancellable, GError **error);

  /* Whole scratch files, by absolute path. A file's own failure is in DFS_ERRNO. */
  gboolean (*upload) (DfsProvider *self, const char *id, const char *path, GBytes *data,
                      gint64 silence, GCancellable *cancellable, GError **error);
  GBytes *(*download) (DfsProvider *self, const char *id, const char *path, gsize max_size,
                       gint64 silence, GCancellable *cancellable, GError **error);

  /* Starts `sh -c @script` in the sandbox's working directory, and does not wait for it. The
   * script is ASCII and under 16 KiB, and its streams carry any bytes unchanged. Processes that it
   * leaves must live on. Callers use dfs_script_open(), which tells whether it started. */
  DfsOpenFunc open;
  /* Optional. Likewise, with a terminal in the sandbox as the script's stdin and stdout. */
  DfsOpenFunc open_terminal;
  /* Sets @error to why a script that was opened never started, asking the provider at most once.
   * A transient cause is %DFS_ERROR_NOT_RUN. */
  void (*explain) (DfsProvider *self, const char *id, const char *stderr_text,
                   GCancellable *cancellable, GError **error);
  /* Optional, and never waits for a server. Fails as exec would, if streams that were opened
   * earlier must not be used now. */
  gboolean (*admit) (DfsProvider *self, const char *id, GCancellable *cancellable, GError **error);

  /* A sandbox that something else made, by what a user calls it. get, exec, open, pause, resume,
   * snapshot and fork take the result's id, also in a later mount. They never end that sandbox or
   * change its expiry, and destroy and set_ttl are never called for it. */
  DfsSandboxInfo *(*find_foreign) (DfsProvider *self, const char *given, GCancellable *cancellable,
                                   GError **error);
  /* The sandboxes that are not this pool's. Each name is what find_foreign takes, and each id what
   * it gives. */
  GPtrArray *(*list_foreign) (DfsProvider *self, GCancellable *cancellable, GError **error);
};

/* Returns: (transfer none): every adapter, %NULL-ended */
const DfsAdapter *const *dfs_adapters (void);

/* Fails with %DFS_ERROR_CONFIG for an unknown adapter, an unknown key or a bad value. */
DfsProvider *dfs_provider_new (DfsPoolConfig *config, const DfsProviderOptions *options,
                               GError **error);
/* Likewise, with the adapter already chosen. */
DfsProvider *dfs_provider_new_with_adapter (const DfsAdapter *adapter, DfsPoolConfig *config,
                                            const DfsProviderOptions *options, GError **error);
DfsProvider *dfs_provider_ref (DfsProvider *self);
void dfs_provider_unref (DfsProvider *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsProvider, dfs_provider_unref)

/* Returns: (transfer full): what the provider says about @id now, with that id. A sandbox that is
 * gone comes in %DFS_STATE_GONE, not as an error. */
DfsSandboxInfo *dfs_provider_ask (DfsProvider *self, const char *id, GCancellable *cancellable,
                                  GError **error);

/* For an adapter that finds @info->stopped outside list, as in explain. The pool then reports it at
 * once, and not only after its next list. Call it with no lock held. */
void dfs_provider_note_stop (DfsProvider *self, const DfsSandboxInfo *info);

/* Calls the adapter's refresh, if it has one. */
void dfs_provider_refresh (DfsProvider *self);

/* Returns: (transfer full) (element-type DfsRequirement): the result of the adapter's check */
GPtrArray *dfs_provider_check (DfsProvider *self);
/* Copies its strings. */
void dfs_requirements_add (GPtrArray *requirements, const char *what, gboolean met,
                           const char *detail, const char *remedy);

/* The word that a status file shows. */
const char *dfs_state_name (DfsState state);

DfsSandboxInfo *dfs_sandbox_info_copy (const DfsSandboxInfo *self);
void dfs_sandbox_info_free (DfsSandboxInfo *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsSandboxInfo, dfs_sandbox_info_free)

DfsSnapshotInfo *dfs_snapshot_info_copy (const DfsSnapshotInfo *self);
void dfs_snapshot_info_free (DfsSnapshotInfo *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsSnapshotInfo, dfs_snapshot_info_free)

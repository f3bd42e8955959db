/* One request from the kernel, and how it waits without holding a FUSE worker. */
#pragma once

#define FUSE_USE_VERSION 35
#include <fuse_lowlevel.h>

#include "base/task-group.h"
#include "fs/callers.h"
#include "fs/fs.h"

typedef struct DfsNodeTable DfsNodeTable;
typedef struct DfsEntryTable DfsEntryTable;
typedef struct DfsWatchers DfsWatchers;
typedef struct DfsEventReplay DfsEventReplay;
typedef struct DfsRemovals DfsRemovals;
typedef struct DfsWorkers DfsWorkers;

struct DfsFs
{
  /* Constant while requests are served. */
  struct fuse_session *session;
  DfsWorkers *workers;
  DfsPools *pools;
  DfsTaskGroup *tasks;
  DfsNodeTable *nodes;
  DfsEntryTable *entries;
  DfsWatchers *watchers;
  DfsEventReplay *event_replay;
  DfsRemovals *removals;
  char *mountpoint;
  dev_t device;
  char *state_dir;
  uid_t uid;
  gid_t gid;
  time_t started;

  gint answering_init; /* atomic: the next message to the kernel answers its INIT */
  gint takes_leases;   /* atomic: whether the kernel may keep names and attributes of files/ */
  DfsCallers callers;

  GMutex lock;        /* for the rest */
  GQueue handles;     /* of DfsHandle */
  GHashTable *parked; /* by serial number */
  gsize last_serial;
  gboolean notifying; /* whether the kernel may be told to drop its caches */
  guint notices;      /* how many such calls are under way */
  GCond notice_ended;
};

/* Each operation fills in what it has. */
typedef struct
{
  DfsFs *fs;
  fuse_req_t req;
  fuse_ino_t ino;     /* the node, or the directory of @name */
  fuse_ino_t new_dir; /* of a rename or a link */
  const char *name;
  const char *other_name; /* a rename's new name, or a symlink's target */
  const char *data;
  size_t size;
  off_t offset;
  mode_t mode;
  gboolean closing;           /* a flush, which a dying process sends too */
  gboolean plus;              /* a readdir that may look its entries up too */
  unsigned flags;             /* of access, fallocate, lseek, rename or setattr */
  struct stat attr;           /* of a setattr; a fallocate's end is its size */
  struct fuse_file_info file; /* fh is 0 unless the request is on an open file */
  guint64 target_fh;          /* of a copy_file_range, like the next */
  off_t target_offset;
} DfsRequest;

/**
 * DfsHandler:
 * @cancellable: %DFS_NO_WAIT on a FUSE worker, where nothing may block
 *
 * Either replies and returns %TRUE, or sets @error. After %DFS_ERROR_WOULD_BLOCK it runs again on
 * a thread of its own. The reply lets the kernel forget nodes and release handles, so it is last.
 */
typedef gboolean (*DfsHandler) (DfsRequest *request, GCancellable *cancellable, GError **error);

void dfs_request_run (DfsRequest *request, fuse_req_t req, DfsHandler handler);

/* Fails with an errno that needs no explanation. */
gboolean dfs_request_refuse (GError **error, int number);

/* These return %TRUE. A reply fails only when the mount is going, which releases everything. */
gboolean dfs_request_reply_ok (DfsRequest *request);
gboolean dfs_request_reply_attr (DfsRequest *request, struct stat *attr, double timeout);
gboolean dfs_request_reply_data (DfsRequest *request, const void *data, gsize size);
/* Replies with the part of @data that a read asks for. */
gboolean dfs_request_reply_range (DfsRequest *request, const char *data, gsize size);

/* Shows the mounting user as the owner. */
void dfs_request_set_owner (DfsRequest *request, struct stat *attr);

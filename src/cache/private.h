/* What the file operations in this folder share. tree/tree.h has the rule for the lock. */
#pragma once

#include "cache/cache.h"
#include "cache/fetch/lister.h"
#include "cache/fetch/version.h"
#include "cache/git/approvals.h"
#include "cache/tree/leases.h"

/* Kept by watch.c. */
typedef struct
{
  GCond wakeup;
  gboolean thread_runs;
  gboolean has_new;  /* watches, since it last looked */
  gint64 changed_at; /* monotonic */
} DfsWatching;

struct DfsCache
{
  /* Constant. */
  DfsTree *tree; /* it counts the cache's references */
  DfsBatchTransport *transport;
  DfsWriteback *writeback;
  DfsQueue *queue;
  DfsRefusals *refusals;
  DfsSource source;
  DfsLister *lister;
  DfsDownloader *downloader;
  DfsApprovals *approvals;
  gboolean sync;
  char *host_path; /* nullable: of files/ */
  const char *(*find_own_path) (const char *target, const char *pool, const char *sandbox);

  struct statvfs space;
  gint64 space_expires_at;
  DfsWatching watching;
  gboolean closed_with_all_landed;
};

struct DfsFile
{
  DfsNode *node;
  int flags;
  DfsAccess access;
  DfsReadPattern pattern;
  gboolean was_opened_cold;
  GBytes *judged;      /* nullable: what it serves; see guard.h, also for the next */
  GString *written;    /* nullable */
  GArray *data_ranges; /* nullable: of DfsRange, for the content and the last change that follow */
  guint64 ranges_content;
  guint64 ranges_seq;
};

static inline DfsCache *
dfs_cache_of (const DfsNode *node)
{
  return node->tree->options.owner;
}

/* Call it before changing the entries of @dir. */
gboolean dfs_dir_prepare (DfsNode *dir, GCancellable *cancellable, GError **error);
/* Makes an empty file, which the sandbox hears of when its dirty change is committed.
 * @flags: those of open(2) */
DfsNode *dfs_dir_add_file (DfsNode *dir, const char *name, mode_t mode, int flags, GError **error);
/* See dfs_refusals_check_claim(). */
gboolean dfs_node_check_claim (DfsNode *self, GError **error);
/* For a cache that has closed. Waits for the thread. */
void dfs_cache_end_watching (DfsCache *self);

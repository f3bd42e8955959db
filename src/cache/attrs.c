/* Reading and changing a node's attributes. */
#include <limits.h>
#include <unistd.h>

#include "cache/private.h"
#include "shell/listing.h"

void
dfs_node_peek (DfsNode *self, struct stat *out_stat)
{
  DFS_LOCK (&self->tree->lock);
  dfs_node_fill_stat (self, out_stat);
}

/* Listing a sandbox's directory stats files/, and that must work in any state and start nothing. */
static gboolean
refresh_any (DfsNode *self, GCancellable *cancellable, GError **error)
{
  if (self != self->tree->root)
    return dfs_lister_refresh_node (dfs_cache_of (self)->lister, self, cancellable, error);
  g_autoptr (GError) failure = NULL;
  if (!self->dir->listed
      || dfs_lister_refresh_dir (dfs_cache_of (self)->lister, self, cancellable, &failure))
    return TRUE;
  return !(dfs_error_is (failure, DFS_ERROR_WOULD_BLOCK) || dfs_error_is_cancelled (failure))
         || dfs_propagate (error, &failure);
}

gboolean
dfs_node_getattr (DfsNode *self, struct stat *out_stat, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&self->tree->lock);
  if (!refresh_any (self, cancellable, error))
    return FALSE;
  dfs_node_fill_stat (self, out_stat);
  if (self->lost)
    out_stat->st_nlink = 0;
  return TRUE;
}

gboolean
dfs_node_access (DfsNode *self, int mask, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&self->tree->lock);
  return refresh_any (self, cancellable, error) && dfs_node_permits (self, mask, error);
}

static gint64
to_nanoseconds (const struct timespec *time)
{
  if (time->tv_nsec == UTIME_NOW)
    return dfs_now ();
  return CLAMP (time->tv_sec, -DFS_MAX_SECONDS, DFS_MAX_SECONDS) * DFS_NANO + time->tv_nsec;
}

/* A rewrite that is not queued yet will carry the node's mode and time. Anything else is a change.
 */
static gboolean
change_attrs (DfsNode *self, const DfsAttrChange *change, GError **error)
{
  guint32 mode =
      change->mode != NULL ? (self->mode & S_IFMT) | (*change->mode & 07777) : self->mode;
  gint64 mtime = change->mtime != NULL ? to_nanoseconds (change->mtime) : self->mtime;
  gboolean carried = dfs_dirty_is_staged (self) && !dfs_cache_of (self)->sync;
  if (self->names != NULL || self == self->tree->root)
    {
      if (!carried && !dfs_dirty_commit (dfs_cache_of (self)->queue, self, error))
        return FALSE;
      g_autoptr (DfsPending) pending =
          carried ? NULL : dfs_pending_new (DFS_CHANGE_ATTRS, self, dfs_node_path (self));
      if (pending != NULL)
        {
          pending->change.flags |= (change->mode != NULL ? DFS_CHANGE_HAS_MODE : 0)
                                   | (change->mtime != NULL ? DFS_CHANGE_HAS_MTIME : 0);
          pending->change.mode = mode;
          pending->change.mtime = mtime;
          if (!dfs_queue_add (dfs_cache_of (self)->queue, &pending, error))
            return FALSE;
        }
    }
  self->mode = mode;
  self->mode_is_ours |= change->mode != NULL;
  self->mtime = mtime;
  self->ctime = dfs_now ();
  return TRUE;
}

static gboolean
may_change (DfsNode *self, DfsFile *file, const DfsAttrChange *change, GError **error)
{
  const DfsProbe *probe = self->tree->probe;
  if (self->lost)
    return dfs_fail_errno (error, ESTALE, "Changing a file that someone else removed");
  if (change->size != NULL && !S_ISREG (self->mode))
    return dfs_fail_errno (error, S_ISDIR (self->mode) ? EISDIR : EINVAL, "Truncating");
  if (change->mode != NULL && S_ISLNK (self->mode))
    return dfs_fail_errno (error, EOPNOTSUPP, "Setting a link's mode");
  if (change->size != NULL)
    return file != NULL || dfs_node_permits (self, W_OK, error);
  return probe->uid == 0 || probe->uid == self->base.uid
         || dfs_fail_errno (error, EPERM, "Changing another user's file");
}

gboolean
dfs_node_setattr (DfsNode *self, DfsFile *file, const DfsAttrChange *change, struct stat *out_stat,
                  GCancellable *cancellable, GError **error)
{
  DfsCache *cache = dfs_cache_of (self);
  DFS_LOCK (&cache->tree->lock);
  /* A truncation sets the time by itself. */
  gboolean has_attrs =
      change->mode != NULL
      || (change->mtime != NULL && (change->size == NULL || change->mtime->tv_nsec != UTIME_NOW));
  if (has_attrs || change->size != NULL)
    {
      if (!(self == self->tree->root ? dfs_lister_refresh_dir : dfs_lister_refresh_node) (
              cache->lister, self, cancellable, error)
          || !dfs_writeback_admit (cache->writeback, cancellable, error)
          || !may_change (self, file, change, error))
        return FALSE;
      /* Through a descriptor, data may follow; else nothing will close the file. */
      if (change->size != NULL
          && (!dfs_dirty_truncate (cache->queue, self, *change->size, error)
              || (file == NULL && !dfs_dirty_commit (cache->queue, self, error))))
        return FALSE;
      if (has_attrs && !change_attrs (self, change, error))
        return FALSE;
      g_autofree char *path = cache->sync ? dfs_node_path (self) : NULL;
      if (!dfs_writeback_confirm (cache->writeback, self, path, cancellable, error))
        return FALSE;
    }
  if (change->atime != NULL)
    self->atime = to_nanoseconds (change->atime);
  dfs_node_fill_stat (self, out_stat);
  return TRUE;
}

gboolean
dfs_node_statfs (DfsNode *self, struct statvfs *out_stat, GCancellable *cancellable, GError **error)
{
  DfsCache *cache = dfs_cache_of (self);
  DFS_LOCK (&cache->tree->lock);
  if (!dfs_source_check (&cache->source, error))
    return FALSE;
  if (g_get_monotonic_time () < cache->space_expires_at)
    {
      *out_stat = cache->space;
      return TRUE;
    }
  if (!dfs_may_wait (cancellable, error))
    return FALSE;

  g_mutex_unlock (&cache->tree->lock);
  g_autoptr (DfsProbe) probe = dfs_remote_probe (cache->source.remote, cancellable, error);
  gboolean ok = probe != NULL
                && dfs_stat_file_system (cache->source.remote, probe, out_stat, cancellable, error);
  g_mutex_lock (&cache->tree->lock);
  if (ok)
    {
      cache->space = *out_stat;
      cache->space_expires_at = g_get_monotonic_time () + dfs_source_get_timeout (&cache->source);
    }
  return ok;
}

char *
dfs_node_readlink (DfsNode *self, GError **error)
{
  DFS_LOCK (&self->tree->lock);
  if (!dfs_source_check (&dfs_cache_of (self)->source, error))
    return NULL;
  g_autofree char *shown = S_ISLNK (self->mode) ? dfs_node_show_target (self) : NULL;
  if (shown == NULL || strlen (shown) >= PATH_MAX)
    {
      dfs_fail_errno (error, shown == NULL ? EINVAL : ENAMETOOLONG, "Reading a link");
      return NULL;
    }
  return g_steal_pointer (&shown);
}

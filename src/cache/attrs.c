/* A node's attributes and permissions. */
#include <unistd.h>

#include "cache/private.h"

#define MAX_SECONDS (G_MAXINT64 / DFS_NANO - 1)

/* The sandbox's user may be in groups that we do not know of, so there the sandbox decides. */
static int
granted (DfsNode *self)
{
  const DfsProbe *probe = self->cache->probe;
  if (probe == NULL)
    return R_OK | W_OK | X_OK;
  if (probe->uid == 0)
    return R_OK | W_OK | (S_ISDIR (self->mode) || (self->mode & 0111) != 0 ? X_OK : 0);
  if (self->base.uid == probe->uid)
    return (int) (self->mode >> 6) & 7;
  return (int) ((self->mode >> 3) | (self->base.gid == probe->gid ? 0 : self->mode)) & 7;
}

gboolean
dfs_node_is_locked (DfsNode *self)
{
  return (granted (self) & W_OK) == 0;
}

gboolean
dfs_node_permits (DfsNode *self, int mask, GError **error)
{
  /* Run by root, tar and rsync fill the read-only directories that they have just made. */
  if (self->cache->uid == 0 && self->mode_is_ours)
    mask &= ~W_OK;
  return (granted (self) & mask) == mask || dfs_fail_errno (error, EACCES, "Using a file");
}

void
dfs_node_peek (DfsNode *self, struct stat *out_stat)
{
  DFS_LOCK (&self->cache->lock);
  dfs_node_fill_stat (self, out_stat);
}

/* Listing a sandbox's directory stats files/, and that must work in any state and start nothing. */
static gboolean
refresh_any (DfsNode *self, GCancellable *cancellable, GError **error)
{
  if (self != self->cache->root)
    return dfs_node_refresh (self, cancellable, error);
  g_autoptr (GError) failure = NULL;
  if (!self->dir->listed || dfs_dir_refresh (self, cancellable, &failure))
    return TRUE;
  return !(dfs_error_is (failure, DFS_ERROR_WOULD_BLOCK) || dfs_error_is_cancelled (failure))
         || dfs_propagate (error, &failure);
}

gboolean
dfs_node_getattr (DfsNode *self, struct stat *out_stat, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&self->cache->lock);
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
  DFS_LOCK (&self->cache->lock);
  return refresh_any (self, cancellable, error) && dfs_node_permits (self, mask, error);
}

static gint64
to_nanoseconds (const struct timespec *time)
{
  if (time->tv_nsec == UTIME_NOW)
    return dfs_now ();
  return CLAMP (time->tv_sec, -MAX_SECONDS, MAX_SECONDS) * DFS_NANO + time->tv_nsec;
}

/* A rewrite that is not queued yet will carry the node's mode and time. Anything else is a change.
 */
static gboolean
change_attrs (DfsNode *self, const DfsAttrChange *change, GError **error)
{
  guint32 mode =
      change->mode != NULL ? (self->mode & S_IFMT) | (*change->mode & 07777) : self->mode;
  gint64 mtime = change->mtime != NULL ? to_nanoseconds (change->mtime) : self->mtime;
  gboolean carried = dfs_node_is_staged (self) && !self->cache->options.sync;
  if (self->names != NULL || self == self->cache->root)
    {
      if (!carried && !dfs_node_commit (self, error))
        return FALSE;
      g_autoptr (DfsOp) op =
          carried ? NULL : dfs_op_new (DFS_CHANGE_ATTRS, self, dfs_node_path (self));
      if (op != NULL)
        {
          op->change.flags |= (change->mode != NULL ? DFS_CHANGE_HAS_MODE : 0)
                              | (change->mtime != NULL ? DFS_CHANGE_HAS_MTIME : 0);
          op->change.mode = mode;
          op->change.mtime = mtime;
          if (!dfs_queue_add (self->cache, &op, error))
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
  const DfsProbe *probe = self->cache->probe;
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
  DfsCache *cache = self->cache;
  DFS_LOCK (&cache->lock);
  /* A truncation sets the time by itself. */
  gboolean has_attrs =
      change->mode != NULL
      || (change->mtime != NULL && (change->size == NULL || change->mtime->tv_nsec != UTIME_NOW));
  if (has_attrs || change->size != NULL)
    {
      if (!dfs_queue_admit (cache, cancellable, error)
          || !(self == cache->root ? dfs_dir_refresh : dfs_node_refresh) (self, cancellable, error)
          || !may_change (self, file, change, error))
        return FALSE;
      /* Through a descriptor, data may follow; else nothing will close the file. */
      if (change->size != NULL
          && (!dfs_node_truncate (self, *change->size, error)
              || (file == NULL && !dfs_node_commit (self, error))))
        return FALSE;
      if (has_attrs && !change_attrs (self, change, error))
        return FALSE;
      g_autofree char *path = cache->options.sync ? dfs_node_path (self) : NULL;
      if (!dfs_queue_confirm (self, path, cancellable, error))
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
  DfsCache *cache = self->cache;
  DFS_LOCK (&cache->lock);
  if (!dfs_cache_check (cache, error))
    return FALSE;
  if (g_get_monotonic_time () < cache->space_expires_at)
    {
      *out_stat = cache->space;
      return TRUE;
    }
  if (cancellable == DFS_NO_WAIT)
    return dfs_may_wait (cancellable, error);

  g_mutex_unlock (&cache->lock);
  g_autoptr (DfsProbe) probe = dfs_remote_probe (cache->remote, cancellable, error);
  gboolean ok =
      probe != NULL && dfs_stat_file_system (cache->remote, probe, out_stat, cancellable, error);
  g_mutex_lock (&cache->lock);
  if (ok)
    {
      cache->space = *out_stat;
      cache->space_expires_at = g_get_monotonic_time () + dfs_cache_timeout (cache);
    }
  return ok;
}

#include "provider/lib/hosted/snapshots.h"

#include "provider/lib/cloud/fork.h"
#include "provider/lib/hosted/label.h"

/* The fields of a snapshot's label. The time is in microseconds, which makes the label unique. */
enum
{
  FIELD_NAME,
  FIELD_SOURCE,
  FIELD_TIME,
  N_FIELDS,
};

/* The name of a fork's origin, the hidden snapshot from which it is made. It is not a valid name,
 * so it is never listed. The source in its label is the name of the fork. */
#define FORK_NAME ".fork"
/* An origin that is younger than this may belong to a fork that another mount is still making. */
#define LONGEST_FORK_SECONDS 3600

static DfsSnapshotInfo *
parse_snapshot (DfsHosted *self, const char *id, const char *label)
{
  g_auto (GStrv) fields = dfs_label_parse (label, self->base.config->installation, N_FIELDS);
  gint64 time = 0;
  if (id == NULL || fields == NULL
      || !g_ascii_string_to_signed (fields[FIELD_TIME], 10, 0, G_MAXINT64, &time, NULL))
    return NULL;

  DfsSnapshotInfo *info = g_new0 (DfsSnapshotInfo, 1);
  info->name = g_strdup (fields[FIELD_NAME]);
  info->id = g_strdup (id);
  info->source = g_strdup (fields[FIELD_SOURCE]);
  info->kind = self->base.snapshot_kind;
  info->created = time / G_USEC_PER_SEC;
  return info;
}

void
dfs_hosted_add_snapshot (DfsHosted *self, const char *id, const char *label, GPtrArray *snapshots)
{
  g_autoptr (DfsSnapshotInfo) info = parse_snapshot (self, id, label);
  if (info != NULL)
    g_ptr_array_add (snapshots, g_steal_pointer (&info));
}

static GPtrArray *
find_snapshots (DfsHosted *self, GCancellable *cancellable, GError **error)
{
  g_autoptr (GPtrArray) all =
      g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_snapshot_info_free);
  if (!self->service->find_snapshots (self, all, cancellable, error))
    return NULL;
  return g_steal_pointer (&all);
}

static int
compare_snapshots (gconstpointer first, gconstpointer second)
{
  const DfsSnapshotInfo *a = *(DfsSnapshotInfo *const *) first;
  const DfsSnapshotInfo *b = *(DfsSnapshotInfo *const *) second;
  if (a->created != b->created)
    return a->created < b->created ? -1 : 1;
  return strcmp (a->id, b->id);
}

static gboolean
is_past_forking (const DfsSnapshotInfo *origin)
{
  return origin->created < dfs_real_time () / G_USEC_PER_SEC - LONGEST_FORK_SECONDS;
}

static void
remember_used (DfsHosted *self, const DfsSnapshotInfo *origin, const char *fork_id)
{
  DfsSnapshotInfo used = *origin;
  used.source = (char *) fork_id;
  DFS_LOCK (&self->lock);
  while (self->used_origins->len > 0 && is_past_forking (self->used_origins->pdata[0]))
    g_ptr_array_remove_index (self->used_origins, 0);
  g_ptr_array_add (self->used_origins, dfs_snapshot_info_copy (&used));
}

static gboolean
has_same_id (gconstpointer first, gconstpointer second)
{
  return g_str_equal (((const DfsSnapshotInfo *) first)->id,
                      ((const DfsSnapshotInfo *) second)->id);
}

static gboolean
is_used_origin (DfsHosted *self, const DfsSnapshotInfo *info)
{
  DFS_LOCK (&self->lock);
  return g_str_equal (info->name, FORK_NAME)
         && (is_past_forking (info)
             || g_ptr_array_find_with_equal_func (self->used_origins, info, has_same_id, NULL));
}

static gboolean
has_name (gconstpointer sandbox, gconstpointer name)
{
  return g_str_equal (((const DfsSandboxInfo *) sandbox)->name, name);
}

/* The list may not show a recent fork yet. */
static gboolean
may_have_fork (DfsHosted *self, const DfsSnapshotInfo *origin, GCancellable *cancellable)
{
  g_autofree char *id = NULL;
  guint i = 0;
  g_mutex_lock (&self->lock);
  if (g_ptr_array_find_with_equal_func (self->used_origins, origin, has_same_id, &i))
    id = g_strdup (((DfsSnapshotInfo *) self->used_origins->pdata[i])->source);
  g_mutex_unlock (&self->lock);
  if (id == NULL)
    return FALSE;
  g_autoptr (DfsSandboxInfo) info = dfs_provider_ask (&self->base, id, cancellable, NULL);
  return info == NULL || info->state != DFS_STATE_GONE;
}

/* Deletes the origins among @snapshots whose fork has expired, or was never made. */
static void
delete_unused_origins (DfsHosted *self, GPtrArray *snapshots, GCancellable *cancellable)
{
  g_autoptr (GPtrArray) origins = g_ptr_array_new ();
  for (guint i = 0; i < snapshots->len; i++)
    if (is_used_origin (self, snapshots->pdata[i]))
      g_ptr_array_add (origins, snapshots->pdata[i]);
  g_autoptr (GPtrArray) sandboxes =
      origins->len > 0 ? self->base.adapter->list (&self->base, cancellable, NULL) : NULL;
  for (guint i = 0; sandboxes != NULL && i < origins->len; i++)
    {
      const DfsSnapshotInfo *origin = origins->pdata[i];
      if (!g_ptr_array_find_with_equal_func (sandboxes, origin->source, has_name, NULL)
          && !may_have_fork (self, origin, cancellable))
        dfs_hosted_delete_snapshot (&self->base, origin->id, cancellable, NULL);
    }
}

GPtrArray *
dfs_hosted_list_snapshots (DfsProvider *provider, GCancellable *cancellable, GError **error)
{
  GPtrArray *snapshots = find_snapshots ((DfsHosted *) provider, cancellable, error);
  if (snapshots == NULL)
    return NULL;

  delete_unused_origins ((DfsHosted *) provider, snapshots, cancellable);
  g_ptr_array_sort (snapshots, compare_snapshots);
  g_autoptr (GHashTable) seen = g_hash_table_new (g_str_hash, g_str_equal);
  for (guint i = 0; i < snapshots->len;)
    {
      const DfsSnapshotInfo *info = snapshots->pdata[i];
      if (!dfs_name_is_valid (info->name) || g_hash_table_contains (seen, info->name))
        g_ptr_array_remove_index (snapshots, i);
      else
        i += g_hash_table_add (seen, info->name);
    }
  return snapshots;
}

gboolean
dfs_hosted_delete_snapshot (DfsProvider *provider, const char *snapshot_id,
                            GCancellable *cancellable, GError **error)
{
  DfsHosted *self = (DfsHosted *) provider;
  g_autoptr (GError) failure = NULL;
  if (dfs_hosted_delete (self, self->service->snapshot_path, snapshot_id, cancellable, &failure))
    return TRUE;
  if (!dfs_error_is (failure, DFS_ERROR_INVALID_STATE))
    return dfs_propagate (error, &failure);
  return dfs_fail (error, DFS_ERROR_INVALID_STATE,
                   "First delete the sandboxes that were made from it", "%s", failure->message);
}

static DfsSnapshotInfo *
take (DfsHosted *self, const char *id, const char *name, const char *source,
      GCancellable *cancellable, GError **error)
{
  g_autofree char *time = g_strdup_printf ("%" G_GINT64_FORMAT, dfs_real_time ());
  g_autofree char *label =
      dfs_label_new (self->base.config->installation, name, source, time, NULL);
  g_autofree char *snapshot_id = self->service->take_snapshot (self, id, label, cancellable, error);
  return snapshot_id != NULL ? parse_snapshot (self, snapshot_id, label) : NULL;
}

/* Fails if a snapshot other than @own_id, which may be %NULL, has @name. */
static gboolean
check_free (DfsHosted *self, const char *name, const char *own_id, GCancellable *cancellable,
            GError **error)
{
  g_autoptr (GPtrArray) all = find_snapshots (self, cancellable, error);
  for (guint i = 0; all != NULL && i < all->len; i++)
    {
      const DfsSnapshotInfo *info = all->pdata[i];
      if (g_str_equal (info->name, name) && g_strcmp0 (info->id, own_id) != 0)
        return dfs_hosted_fail_taken ("snapshot", name, error);
    }
  return all != NULL;
}

DfsSnapshotInfo *
dfs_hosted_snapshot (DfsProvider *provider, const char *id, const char *name, guint ttl,
                     GCancellable *cancellable, GError **error)
{
  DfsHosted *self = (DfsHosted *) provider;
  if (ttl != 0)
    {
      dfs_fail (error, DFS_ERROR_UNSUPPORTED, "Leave out ttl, and remove the snapshot yourself",
                "%s keeps a snapshot until it is deleted", self->service->title);
      return NULL;
    }
  if (!check_free (self, name, NULL, cancellable, error))
    return NULL;
  g_autoptr (DfsSandboxInfo) source = provider->adapter->get (provider, id, cancellable, error);
  if (source == NULL)
    return NULL;
  g_autoptr (DfsSnapshotInfo) info =
      take (self, id, name, *source->name != '\0' ? source->name : id, cancellable, error);
  if (info == NULL)
    return NULL;

  /* If there is a duplicate, its maker may have reported success already, so we delete ours. */
  g_autoptr (GError) failure = NULL;
  if (check_free (self, name, info->id, cancellable, &failure)
      || !dfs_error_is (failure, DFS_ERROR_EXISTS))
    return g_steal_pointer (&info);
  if (dfs_hosted_delete_snapshot (provider, info->id, cancellable, error))
    dfs_propagate (error, &failure);
  return NULL;
}

DfsSandboxInfo *
dfs_hosted_fork (DfsProvider *provider, const char *id, const DfsCreateRequest *request,
                 GCancellable *cancellable, GError **error)
{
  DfsHosted *self = (DfsHosted *) provider;
  g_autoptr (GPtrArray) snapshots = find_snapshots (self, cancellable, NULL);
  if (snapshots != NULL)
    delete_unused_origins (self, snapshots, cancellable);

  g_autoptr (DfsSnapshotInfo) origin =
      take (self, id, FORK_NAME, request->name, cancellable, error);
  if (origin == NULL)
    return NULL;
  /* E2B keeps the origin while the fork lives. It is deleted with the fork, or by a later clean-up.
   */
  DfsSandboxInfo *info = dfs_fork_from_snapshot (provider, origin, request, cancellable, error);
  remember_used (self, origin, info != NULL ? info->id : NULL);
  return info;
}

gboolean
dfs_hosted_delete_fork_origin (DfsProvider *provider, const char *name, GCancellable *cancellable,
                               GError **error)
{
  g_autoptr (GPtrArray) all = find_snapshots ((DfsHosted *) provider, cancellable, error);
  for (guint i = 0; all != NULL && i < all->len; i++)
    {
      const DfsSnapshotInfo *info = all->pdata[i];
      if (g_str_equal (info->name, FORK_NAME) && g_str_equal (info->source, name)
          && !dfs_hosted_delete_snapshot (provider, info->id, cancellable, error))
        return FALSE;
    }
  return all != NULL;
}

void
dfs_hosted_tag_origin (const DfsCreateRequest *request, json_object *tags)
{
  if (request->from != NULL && g_str_equal (request->from->name, FORK_NAME))
    dfs_json_set_string (tags, DFS_TAG_ORIGIN, request->from->id);
}

void
dfs_hosted_drop_origin (DfsHosted *self, json_object *tags, GCancellable *cancellable)
{
  const char *origin = dfs_json_get_string (tags, DFS_TAG_ORIGIN);
  if (origin != NULL)
    dfs_hosted_delete_snapshot (&self->base, origin, cancellable, NULL);
}

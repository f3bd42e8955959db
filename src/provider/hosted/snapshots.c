#include "provider/hosted/snapshots.h"

#include "provider/hosted/label.h"

/* The fields of a snapshot's label. The time is in microseconds, which makes the label unique. */
enum
{
  FIELD_NAME,
  FIELD_SOURCE,
  FIELD_TIME,
  N_FIELDS,
};

/* Not a valid name, so no snapshot that is taken for a fork is listed. */
#define FORK_NAME ".fork"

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
  if (info != NULL && dfs_name_is_valid (info->name))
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

GPtrArray *
dfs_hosted_list_snapshots (DfsProvider *provider, GCancellable *cancellable, GError **error)
{
  GPtrArray *snapshots = find_snapshots ((DfsHosted *) provider, cancellable, error);
  if (snapshots == NULL)
    return NULL;

  g_ptr_array_sort (snapshots, compare_snapshots);
  g_autoptr (GHashTable) seen = g_hash_table_new (g_str_hash, g_str_equal);
  for (guint i = 0; i < snapshots->len;)
    {
      const DfsSnapshotInfo *info = snapshots->pdata[i];
      if (g_hash_table_contains (seen, info->name))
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
  return dfs_hosted_delete (self, self->service->snapshot_path, snapshot_id, cancellable, error);
}

static DfsSnapshotInfo *
take (DfsHosted *self, const char *id, const char *name, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsSandboxInfo) source = self->base.adapter->get (&self->base, id, cancellable, error);
  if (source == NULL)
    return NULL;
  g_autofree char *time = g_strdup_printf ("%" G_GINT64_FORMAT, g_get_real_time ());
  g_autofree char *label =
      dfs_label_new (self->base.config->installation, name, source->name, time, NULL);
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
  g_autoptr (DfsSnapshotInfo) info = take (self, id, name, cancellable, error);
  if (info == NULL)
    return NULL;

  /* A rival may have reported success already, so whoever sees one gives way. */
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
  g_autoptr (DfsSnapshotInfo) origin =
      take ((DfsHosted *) provider, id, FORK_NAME, cancellable, error);
  if (origin == NULL)
    return NULL;

  DfsCreateRequest from_origin = *request;
  from_origin.from = origin;
  DfsSandboxInfo *info = provider->adapter->create (provider, &from_origin, cancellable, error);
  /* A service may refuse while the fork lives. Then dfs_hosted_drop_origin() does it. */
  dfs_hosted_delete_snapshot (provider, origin->id, cancellable, NULL);
  return info;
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

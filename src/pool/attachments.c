#include "pool/attachments.h"

DfsAttachment *
dfs_attachment_copy (const DfsAttachment *self)
{
  DfsAttachment *copy = g_new (DfsAttachment, 1);
  *copy = (DfsAttachment){ g_strdup (self->name), g_strdup (self->id), g_strdup (self->root) };
  return copy;
}

void
dfs_attachment_free (DfsAttachment *self)
{
  g_free (self->name);
  g_free (self->id);
  g_free (self->root);
  g_free (self);
}

static DfsAttachment *
parse (DfsProvider *provider, DfsSandboxRecord *record)
{
  json_object *attached = dfs_sandbox_record_get (record, DFS_MEMBER_ATTACHED);
  const DfsAttachment stored = { (char *) dfs_sandbox_record_get_name (record),
                                 (char *) dfs_sandbox_record_get_string (record, DFS_MEMBER_ID),
                                 (char *) dfs_json_get_string (attached, "root") };
  return attached != NULL && stored.id != NULL && *stored.id != '\0'
                 && (provider->capabilities & DFS_CAN_ATTACH) != 0
             ? dfs_attachment_copy (&stored)
             : NULL;
}

static DfsAttachment *
load (DfsProvider *provider, const char *name)
{
  g_autoptr (DfsSandboxRecord) record = dfs_sandbox_record_read (provider, name);
  return parse (provider, record);
}

GPtrArray *
dfs_attachments_list (DfsProvider *provider)
{
  GPtrArray *all = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_attachment_free);
  g_autoptr (GPtrArray) records = dfs_sandbox_records_read (provider);
  for (guint i = 0; i < records->len; i++)
    {
      DfsAttachment *attachment = parse (provider, records->pdata[i]);
      if (attachment != NULL)
        g_ptr_array_add (all, attachment);
    }
  return all;
}

gboolean
dfs_attachments_have_name (DfsProvider *provider, const char *name)
{
  g_autoptr (DfsAttachment) stored = load (provider, name);
  return stored != NULL;
}

gboolean
dfs_attachments_contain (DfsProvider *provider, const DfsAttachment *attachment)
{
  g_autoptr (DfsAttachment) stored = load (provider, attachment->name);
  return stored != NULL && g_str_equal (stored->id, attachment->id)
         && g_strcmp0 (stored->root, attachment->root) == 0;
}

DfsFd
dfs_attachments_lock (DfsProvider *provider, GCancellable *cancellable, GError **error)
{
  g_autofree char *folder = g_build_filename (provider->state_dir, "locks", "v2", NULL);
  return dfs_make_folder (folder, error) ? dfs_lock_folder (folder, cancellable, error) : -1;
}

gboolean
dfs_attachments_add (DfsProvider *provider, const DfsAttachment *attachment, GError **error)
{
  json_object *attached = json_object_new_object ();
  dfs_json_set_string (attached, "root", attachment->root);
  g_autoptr (DfsSandboxRecord) record = dfs_sandbox_record_edit (provider, attachment->name);
  dfs_sandbox_record_assign (record, attachment->id);
  dfs_sandbox_record_set (record, DFS_MEMBER_ATTACHED, attached);
  return dfs_sandbox_record_save (record, error);
}

gboolean
dfs_attachments_remove (DfsProvider *provider, const DfsAttachment *attachment,
                        GCancellable *cancellable, GError **error)
{
  g_auto (DfsFd) lock = dfs_attachments_lock (provider, cancellable, error);
  if (lock < 0)
    return FALSE;
  if (dfs_attachments_contain (provider, attachment))
    dfs_sandbox_record_forget (provider, attachment->name, attachment->id);
  return !dfs_attachments_contain (provider, attachment)
         || dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, "Check the state directory",
                      "Cannot remove the record of %s", attachment->name);
}

gboolean
dfs_attachments_mark_detached (DfsProvider *provider, const DfsAttachment *attachment,
                               GError **error)
{
  g_autoptr (DfsSandboxRecord) record = dfs_sandbox_record_edit (provider, attachment->name);
  dfs_sandbox_record_append (record, DFS_MEMBER_DETACHED_IDS, attachment->id);
  return dfs_sandbox_record_save (record, error);
}

gboolean
dfs_attachments_was_detached (DfsProvider *provider, const char *name, const char *id)
{
  g_autoptr (DfsSandboxRecord) record = dfs_sandbox_record_read (provider, name);
  return dfs_sandbox_record_lists (record, DFS_MEMBER_DETACHED_IDS, id);
}

void
dfs_attachments_prune_detached (DfsProvider *provider, GHashTable *kept_names)
{
  g_autoptr (GPtrArray) records = dfs_sandbox_records_read (provider);
  for (guint i = 0; i < records->len; i++)
    {
      const char *name = dfs_sandbox_record_get_name (records->pdata[i]);
      if (dfs_sandbox_record_get (records->pdata[i], DFS_MEMBER_DETACHED_IDS) == NULL
          || g_hash_table_contains (kept_names, name))
        continue;
      g_autoptr (DfsSandboxRecord) record = dfs_sandbox_record_edit (provider, name);
      dfs_sandbox_record_set (record, DFS_MEMBER_DETACHED_IDS, NULL);
      dfs_sandbox_record_save (record, NULL);
    }
}

#include "pool/attachments.h"

struct DfsAttachments
{
  DfsProvider *provider;
  DfsNotes *notes;
  DfsNotes *detached; /* by a hash of the id */
};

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

/* An id means nothing to another adapter that a pool of this name may have later. */
static DfsNotes *
open_notes (DfsProvider *provider, const char *kind)
{
  g_autofree char *subject =
      g_build_filename (kind, provider->adapter->name, provider->config->name, NULL);
  return dfs_notes_new (provider->state_dir, subject);
}

DfsAttachments *
dfs_attachments_new (DfsProvider *provider)
{
  DfsAttachments *self = g_new (DfsAttachments, 1);
  *self = (DfsAttachments){ provider, open_notes (provider, "attached"),
                            open_notes (provider, "detached") };
  return self;
}

void
dfs_attachments_free (DfsAttachments *self)
{
  dfs_notes_free (self->notes);
  dfs_notes_free (self->detached);
  g_free (self);
}

static DfsAttachment *
read_note (DfsAttachments *self, const char *name)
{
  if (!dfs_name_is_valid (name) || (self->provider->capabilities & DFS_CAN_ATTACH) == 0)
    return NULL;
  g_autoptr (json_object) note = dfs_notes_read (self->notes, name);
  const DfsAttachment noted = { (char *) name, (char *) dfs_json_get_string (note, "id"),
                                (char *) dfs_json_get_string (note, "root") };
  return noted.id != NULL && *noted.id != '\0' ? dfs_attachment_copy (&noted) : NULL;
}

GPtrArray *
dfs_attachments_list (DfsAttachments *self)
{
  GPtrArray *all = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_attachment_free);
  g_auto (GStrv) names = dfs_notes_list (self->notes);
  for (char **name = names; *name != NULL; name++)
    {
      DfsAttachment *attachment = read_note (self, *name);
      if (attachment != NULL)
        g_ptr_array_add (all, attachment);
    }
  return all;
}

gboolean
dfs_attachments_have_name (DfsAttachments *self, const char *name)
{
  g_autoptr (DfsAttachment) noted = read_note (self, name);
  return noted != NULL;
}

gboolean
dfs_attachments_contain (DfsAttachments *self, const DfsAttachment *attachment)
{
  g_autoptr (DfsAttachment) noted = read_note (self, attachment->name);
  return noted != NULL && g_str_equal (noted->id, attachment->id)
         && g_strcmp0 (noted->root, attachment->root) == 0;
}

DfsFd
dfs_attachments_lock (DfsAttachments *self, GCancellable *cancellable, GError **error)
{
  g_autofree char *folder = g_build_filename (self->provider->state_dir, "notes", "attached", NULL);
  return dfs_make_folder (folder, error) ? dfs_lock_folder (folder, cancellable, error) : -1;
}

gboolean
dfs_attachments_add (DfsAttachments *self, const DfsAttachment *attachment, GError **error)
{
  g_autoptr (json_object) note = json_object_new_object ();
  dfs_json_set_string (note, "id", attachment->id);
  dfs_json_set_string (note, "root", attachment->root);
  g_autoptr (GError) failure = NULL;
  return dfs_notes_write (self->notes, attachment->name, note, &failure)
         || dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, "Check the state directory",
                      "Cannot record the attachment: %s", failure->message);
}

gboolean
dfs_attachments_remove (DfsAttachments *self, const DfsAttachment *attachment,
                        GCancellable *cancellable, GError **error)
{
  g_auto (DfsFd) lock = dfs_attachments_lock (self, cancellable, error);
  if (lock < 0)
    return FALSE;
  if (dfs_attachments_contain (self, attachment))
    dfs_notes_remove (self->notes, attachment->name);
  return !dfs_attachments_contain (self, attachment)
         || dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, "Check the state directory",
                      "Cannot remove the record of %s", attachment->name);
}

static char *
hash_id (const char *id)
{
  return g_compute_checksum_for_string (G_CHECKSUM_SHA256, id, -1);
}

gboolean
dfs_attachments_mark_detached (DfsAttachments *self, const char *id, GError **error)
{
  g_autofree char *key = hash_id (id);
  g_autoptr (json_object) note = json_object_new_object ();
  dfs_json_set_string (note, "id", id);
  return dfs_notes_write (self->detached, key, note, error);
}

gboolean
dfs_attachments_was_detached (DfsAttachments *self, const char *id)
{
  g_autofree char *key = hash_id (id);
  g_autoptr (json_object) note = dfs_notes_read (self->detached, key);
  return note != NULL;
}

void
dfs_attachments_prune_detached (DfsAttachments *self, GHashTable *kept_ids)
{
  g_auto (GStrv) keys = dfs_notes_list (self->detached);
  for (char **key = keys; *key != NULL; key++)
    {
      g_autoptr (json_object) note = dfs_notes_read (self->detached, *key);
      const char *id = dfs_json_get_string (note, "id");
      if (id != NULL && !g_hash_table_contains (kept_ids, id))
        dfs_notes_remove (self->detached, *key);
    }
}

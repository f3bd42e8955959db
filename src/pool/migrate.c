#include "pool/migrate.h"

#include <glib/gstdio.h>

#include "gate/locks.h"
#include "pool/context.h"

static DfsNotes *
open_notes (DfsProvider *provider, const char *kind)
{
  g_autofree char *subject =
      g_str_equal (kind, "ttl")
          ? g_strdup (kind)
          : g_build_filename (kind, provider->adapter->name, provider->config->name, NULL);
  return dfs_notes_new (provider->state_dir, subject);
}

static char *
hash (const char *text)
{
  return g_compute_checksum_for_string (G_CHECKSUM_SHA256, text, -1);
}

static gboolean
says (json_object *note, const char *key, const char *value)
{
  return g_strcmp0 (dfs_json_get_string (note, key), value) == 0;
}

/* Sets @member from the note. The note is removed once the record has it. */
static void
move_field (DfsProvider *provider, const DfsSandboxInfo *info, const char *kind, const char *key,
            DfsMember member)
{
  g_autoptr (DfsNotes) notes = open_notes (provider, kind);
  g_autoptr (json_object) note = dfs_notes_read (notes, key);
  if (note == NULL)
    return;
  json_object *value = member == DFS_MEMBER_TTL_END
                           ? json_object_get (dfs_json_get (note, "expires", json_type_int))
                       : member == DFS_MEMBER_ORIGIN
                           ? json_object_get (dfs_json_get (note, "snapshot", json_type_string))
                       : dfs_json_get_int (note, "woken", 0) == -1 ? json_object_new_boolean (TRUE)
                                                                   : NULL;
  if (value == NULL || dfs_member_store (provider, info->name, info->id, member, value, NULL))
    dfs_notes_remove (notes, key);
}

static void
migrate_sandbox (DfsProvider *provider, const DfsSandboxInfo *info)
{
  if (info->state == DFS_STATE_GONE || !dfs_name_is_valid (info->name))
    return;
  g_autofree char *key = hash (info->id);
  g_autofree char *adapter_and_id = g_strconcat (provider->adapter->name, " ", info->id, NULL);
  g_autofree char *ttl_key = hash (adapter_and_id);

  /* The first form of a TTL was an empty file, with the end as its mtime. */
  g_autofree char *ttl = g_build_filename (provider->state_dir, "ttl", "v1", ttl_key, NULL);
  GStatBuf status;
  if (g_stat (ttl, &status) == 0
      && dfs_member_store (provider, info->name, info->id, DFS_MEMBER_TTL_END,
                           json_object_new_int64 (status.st_mtime), NULL))
    (void) g_unlink (ttl);
  move_field (provider, info, "ttl", ttl_key, DFS_MEMBER_TTL_END);
  move_field (provider, info, "origin", key, DFS_MEMBER_ORIGIN);
  move_field (provider, info, "idle", key, DFS_MEMBER_IDLE);

  g_autofree char *last_use =
      g_build_filename (provider->state_dir, "locks", "v1", "use", provider->adapter->name,
                        provider->config->name, key, NULL);
  g_auto (DfsFileLock) use = DFS_NO_LOCK;
  if (g_stat (last_use, &status) == 0 && g_unlink (last_use) == 0
      && dfs_file_lock_take (&use, provider, info->name, DFS_LOCK_USE, LOCK_EX, 0, NULL, NULL))
    dfs_use_set_time (use, DFS_SECONDS (status.st_mtime));
}

static gboolean
exists (DfsProvider *provider, const char *folder)
{
  g_autofree char *path = g_build_filename (provider->state_dir, folder, NULL);
  return g_file_test (path, G_FILE_TEST_IS_DIR);
}

gboolean
dfs_migrate_has_ttls (DfsProvider *provider)
{
  return exists (provider, "notes/ttl") || exists (provider, "ttl");
}

gboolean
dfs_migrate_sandboxes (DfsProvider *provider, GPtrArray *listed, GCancellable *cancellable,
                       GError **error)
{
  if (!dfs_migrate_has_ttls (provider) && !exists (provider, "locks/v1")
      && !exists (provider, "notes/idle") && !exists (provider, "notes/origin"))
    return TRUE;
  for (guint i = 0; i < listed->len; i++)
    migrate_sandbox (provider, listed->pdata[i]);

  g_autoptr (DfsNotes) notes = open_notes (provider, "ttl");
  g_auto (GStrv) keys = dfs_notes_list (notes);
  for (char **key = keys; *key != NULL; key++)
    {
      g_autoptr (json_object) note = dfs_notes_read (notes, *key);
      const char *id = dfs_json_get_string (note, "id");
      if (id == NULL || !says (note, "adapter", provider->adapter->name)
          || !says (note, "pool", provider->config->name)
          || !says (note, "installation", provider->config->installation))
        continue;
      g_autoptr (GError) failure = NULL;
      g_autoptr (DfsSandboxInfo) info = dfs_provider_ask (provider, id, cancellable, &failure);
      if (dfs_is_outage (failure))
        return dfs_propagate (error, &failure);
      if (info != NULL && info->state == DFS_STATE_GONE)
        dfs_notes_remove (notes, *key);
      else if (info != NULL)
        migrate_sandbox (provider, info);
    }
  (void) g_rmdir (dfs_notes_get_path (notes));
  return TRUE;
}

static gboolean
migrate_attachment (DfsProvider *provider, const char *name, json_object *note)
{
  const char *id = dfs_json_get_string (note, "id");
  if (id == NULL || !dfs_name_is_valid (name))
    return FALSE;
  json_object *attached = json_object_new_object ();
  dfs_json_set_string (attached, "root", dfs_json_get_string (note, "root"));
  return dfs_member_store (provider, name, id, DFS_MEMBER_ATTACHED, attached, NULL);
}

static gboolean
migrate_stand_in (DfsProvider *provider, const char *stand_in, json_object *note)
{
  const char *name = dfs_json_get_string (note, "name");
  if (name == NULL || !dfs_name_is_valid (name)
      || !says (note, "installation", provider->config->installation))
    return FALSE;
  g_autoptr (DfsSandboxRecord) record = dfs_sandbox_record_edit (provider, name);
  if (dfs_sandbox_record_get (record, DFS_MEMBER_STAND_INS) == NULL)
    dfs_sandbox_record_set (record, DFS_MEMBER_STAND_INS, json_object_new_object ());
  json_object *entry =
      dfs_json_add_object (dfs_sandbox_record_get (record, DFS_MEMBER_STAND_INS), stand_in);
  dfs_json_set_string (entry, "old", dfs_json_get_string (note, "old"));
  dfs_json_set_int (entry, "begun", dfs_json_get_int (note, "begun", 0));
  dfs_json_set_string (entry, "stage",
                       dfs_json_get_bool (note, "promoted")   ? "promoted"
                       : dfs_json_get_bool (note, "deleting") ? "replacing"
                                                              : "spare");
  return dfs_sandbox_record_save (record, NULL);
}

static void
migrate_each (DfsProvider *provider, const char *kind,
              gboolean (*migrate) (DfsProvider *provider, const char *key, json_object *note))
{
  g_autoptr (DfsNotes) notes = open_notes (provider, kind);
  g_auto (GStrv) keys = dfs_notes_list (notes);
  for (char **key = keys; *key != NULL; key++)
    {
      g_autoptr (json_object) note = dfs_notes_read (notes, *key);
      if (migrate (provider, *key, note))
        dfs_notes_remove (notes, *key);
    }
}

void
dfs_migrate_pool (DfsProvider *provider)
{
  migrate_each (provider, "attached", migrate_attachment);
  migrate_each (provider, "stand-in", migrate_stand_in);
}

void
dfs_migrate_detached (DfsProvider *provider, const char *name, const char *id)
{
  g_autoptr (DfsNotes) notes = open_notes (provider, "detached");
  g_autofree char *key = hash (id);
  g_autoptr (json_object) note = dfs_notes_read (notes, key);
  if (note == NULL || !dfs_name_is_valid (name))
    return;
  g_autoptr (DfsSandboxRecord) record = dfs_sandbox_record_edit (provider, name);
  dfs_sandbox_record_append (record, DFS_MEMBER_DETACHED_IDS, id);
  if (dfs_sandbox_record_save (record, NULL))
    dfs_notes_remove (notes, key);
}

#include "cache/git/approvals.h"

#include "base/json.h"
#include "base/report.h"
#include "cache/git/names.h"
#include "gate/record.h"
#include "shell/write/change.h"

/* Both stores are a JSON object from a path, escaped as in a URL, to an object whose keys are the
 * hashes. */
struct DfsApprovals
{
  DfsGate *gate;
  json_object *temporary;
};

DfsApprovals *
dfs_approvals_new (DfsGate *gate)
{
  DfsApprovals *self = g_new (DfsApprovals, 1);
  *self = (DfsApprovals){ gate, json_object_new_object () };
  return self;
}

void
dfs_approvals_free (DfsApprovals *self)
{
  json_object_put (self->temporary);
  g_free (self);
}

static char *
escape (const char *path)
{
  return g_uri_escape_string (path, "/", FALSE);
}

static char *
hash_of (const DfsSetting *setting)
{
  g_autofree char *text =
      g_strconcat (setting->key, setting->value != NULL ? "\n" : NULL, setting->value, NULL);
  return g_compute_checksum_for_string (G_CHECKSUM_SHA256, text, -1);
}

static json_object *
load (DfsApprovals *self)
{
  g_autofree char *id = dfs_gate_dup_id (self->gate);
  return dfs_member_load (dfs_gate_get_provider (self->gate), dfs_gate_get_name (self->gate), id,
                          DFS_MEMBER_GIT_SETTINGS)
             ?: json_object_new_object ();
}

static void
save (DfsApprovals *self, json_object *files)
{
  DfsProvider *provider = dfs_gate_get_provider (self->gate);
  const char *name = dfs_gate_get_name (self->gate);
  g_autofree char *id = dfs_gate_dup_id (self->gate);
  g_autoptr (GError) error = NULL;
  if (!dfs_member_store (provider, name, id, DFS_MEMBER_GIT_SETTINGS, json_object_get (files),
                         &error))
    dfs_report (provider->config->name, name, error);
}

static void
merge (json_object *files, const char *key, json_object *hashes)
{
  json_object *known =
      dfs_json_get (files, key, json_type_object) ?: dfs_json_add_object (files, key);
  json_object_iter hash;
  json_object_object_foreachC (hashes, hash) dfs_json_set_bool (known, hash.key, TRUE);
}

static void
add_hashes (DfsApprovals *self, const char *key, json_object *hashes)
{
  DfsGitName kind = dfs_git_classify (strrchr (key, '/') + 1);
  if (kind != DFS_NAME_GIT_CONFIG && kind != DFS_NAME_HG_CONFIG)
    {
      json_object_object_add (self->temporary, key, json_object_get (hashes));
      return;
    }
  g_autoptr (json_object) files = load (self);
  merge (files, key, hashes);
  save (self, files);
}

void
dfs_approvals_add (DfsApprovals *self, const char *path, GPtrArray *settings)
{
  g_autofree char *key = escape (path);
  g_autoptr (json_object) hashes = json_object_new_object ();
  for (guint i = 0; i < settings->len; i++)
    {
      g_autofree char *hash = hash_of (settings->pdata[i]);
      dfs_json_set_bool (hashes, hash, TRUE);
    }
  if (settings->len > 0)
    add_hashes (self, key, hashes);
  else
    json_object_object_del (self->temporary, key);
}

/* Returns whether any file was below @from. */
static gboolean
move_folder (json_object *files, const char *from, const char *to)
{
  g_autoptr (GPtrArray) keys = g_ptr_array_new_with_free_func (g_free);
  json_object_iter file;
  json_object_object_foreachC (files, file)
  {
    if (dfs_path_is_within (file.key, from) && json_object_is_type (file.val, json_type_object))
      g_ptr_array_add (keys, g_strdup (file.key));
  }
  for (guint i = 0; i < keys->len; i++)
    {
      const char *key = keys->pdata[i];
      g_autofree char *moved = g_strconcat (to, key + strlen (from), NULL);
      merge (files, moved, json_object_object_get (files, key));
      json_object_object_del (files, key);
    }
  return keys->len > 0;
}

void
dfs_approvals_move (DfsApprovals *self, const char *from, const char *to, gboolean is_dir)
{
  if (!is_dir && json_object_object_length (self->temporary) == 0)
    return;
  g_autofree char *old_key = escape (from);
  g_autofree char *new_key = escape (to);
  if (is_dir)
    {
      g_autoptr (json_object) files = load (self);
      if (move_folder (files, old_key, new_key))
        save (self, files);
      return;
    }
  g_autoptr (json_object) hashes =
      json_object_get (dfs_json_get (self->temporary, old_key, json_type_object));
  json_object_object_del (self->temporary, old_key);
  if (hashes != NULL)
    add_hashes (self, new_key, hashes);
}

const DfsSetting *
dfs_approvals_find_missing (DfsApprovals *self, const char *path, GPtrArray *settings)
{
  g_autofree char *key = escape (path);
  g_autoptr (json_object) files = settings->len > 0 ? load (self) : NULL;
  json_object *hashes = dfs_json_get (files, key, json_type_object);
  for (guint i = 0; i < settings->len; i++)
    {
      g_autofree char *hash = hash_of (settings->pdata[i]);
      if (!dfs_json_get_bool (hashes, hash))
        return settings->pdata[i];
    }
  return NULL;
}

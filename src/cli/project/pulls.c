#include "cli/project/pulls.h"

enum
{
  DIGEST_DIGITS = 12,
  MAX_BRANCHES = 16,
};

struct DfsPulls
{
  DfsSandbox *sandbox;
  json_object *member; /* nullable */
  const char *head;    /* nullable */
  GHashTable *digests;
};

DfsPulls *
dfs_pulls_load (DfsSandbox *sandbox, const char *push)
{
  DfsPulls *self = g_new0 (DfsPulls, 1);
  self->sandbox = sandbox;
  self->member = dfs_sandbox_load (sandbox, DFS_MEMBER_PULLED);
  self->digests = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  if (push == NULL || g_strcmp0 (dfs_json_get_string (self->member, "push"), push) != 0)
    return self;
  self->head = dfs_json_get_string (self->member, "head");
  const char *files = dfs_json_get_string (self->member, "files") ?: "";
  for (gsize at = 0, length = strlen (files); at < length; at += DIGEST_DIGITS)
    g_hash_table_add (self->digests, g_strndup (files + at, DIGEST_DIGITS));
  return self;
}

void
dfs_pulls_free (DfsPulls *self)
{
  json_object_put (self->member);
  g_hash_table_unref (self->digests);
  g_free (self);
}

static char *
make_digest (const char *path, const DfsProjectFile *file)
{
  g_autofree char *text = g_strdup_printf ("%o %s %s", file != NULL ? file->mode : 0,
                                           file != NULL ? file->sum : "", path);
  char *digest = g_compute_checksum_for_string (G_CHECKSUM_SHA256, text, -1);
  digest[DIGEST_DIGITS] = '\0';
  return digest;
}

gboolean
dfs_pulls_has_file (const DfsPulls *self, const char *path, const DfsProjectFile *file)
{
  if (g_hash_table_size (self->digests) == 0)
    return FALSE;
  g_autofree char *digest = make_digest (path, file);
  return g_hash_table_contains (self->digests, digest);
}

gboolean
dfs_pulls_has_head (const DfsPulls *self, const char *commit)
{
  return self->head != NULL && g_strcmp0 (self->head, commit) == 0;
}

gboolean
dfs_pulls_has_branch (const DfsPulls *self, const char *branch, const char *commit)
{
  g_autofree char *key = g_uri_escape_string (branch, "/", FALSE);
  json_object *branches = dfs_json_get (self->member, "branches", json_type_object);
  return g_strcmp0 (dfs_json_get_string (branches, key), commit) == 0;
}

gboolean
dfs_pulls_add (DfsPulls *self, const DfsInventory *inventory, GPtrArray *paths, const char *head,
               const char *branch, const char *commit, GError **error)
{
  g_autoptr (GString) files = g_string_new (NULL);
  for (guint i = 0; i < paths->len; i++)
    {
      g_autofree char *digest =
          make_digest (paths->pdata[i], g_hash_table_lookup (inventory->files, paths->pdata[i]));
      g_string_append (files, digest);
    }
  json_object *member = json_object_new_object ();
  dfs_json_set_string (member, "push", inventory->push);
  dfs_json_set_string (member, "head", head);
  dfs_json_set_string (member, "files", files->str);

  json_object *branches = dfs_json_add_object (member, "branches");
  g_autofree char *key = g_uri_escape_string (branch, "/", FALSE);
  dfs_json_set_string (branches, key, commit);
  json_object *earlier = dfs_json_get (self->member, "branches", json_type_object);
  if (earlier != NULL)
    {
      json_object_object_foreach (earlier, name, value)
      {
        if (!g_str_equal (name, key) && json_object_object_length (branches) < MAX_BRANCHES)
          json_object_object_add (branches, name, json_object_get (value));
      }
    }
  return dfs_sandbox_store (self->sandbox, DFS_MEMBER_PULLED, member, error);
}

gboolean
dfs_pulls_forget (DfsPulls *self, GError **error)
{
  return self->member == NULL || dfs_sandbox_store (self->sandbox, DFS_MEMBER_PULLED, NULL, error);
}

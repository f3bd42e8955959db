#include "cli/project/checkout.h"

#include "base/wait.h"

#define FOLDER ".differently~git/"
/* This file outranks the project's own, so that git writes each blob as it is. */
#define ATTRIBUTES "* -text -ident !eol !filter !working-tree-encoding\n"

enum
{
  /* Sending fewer bytes is quicker than the processes that give a group its time and mode. */
  MIN_GROUP_BYTES = 128 << 10,
};

/* Files with the same second and mode. */
typedef struct
{
  guint64 bytes;
  GString *paths; /* each with a NUL */
} Group;

static void
group_free (gpointer data)
{
  g_autofree Group *self = data;
  g_string_free (self->paths, TRUE);
}

static gboolean
equals_blob (const DfsRepository *repository, const char *place, off_t size, const char *id)
{
  g_autoptr (GChecksum) sum = dfs_git_begin_blob_id (repository->uses_sha256, (guint64) size);
  return dfs_checksum_add_file (sum, place, NULL) && g_str_equal (g_checksum_get_string (sum), id);
}

/* Returns: (transfer none) (nullable): the group of @path, unless it differs from its blob */
static Group *
join_group (GHashTable *groups, const DfsRepository *repository, const char *path,
            const DfsTreeItem *item)
{
  g_autofree char *place = g_build_filename (repository->work_tree, path, NULL);
  struct stat attr;
  if (item == NULL || !S_ISREG (item->mode) || lstat (place, &attr) != 0 || !S_ISREG (attr.st_mode)
      || attr.st_mtime < 0 || !equals_blob (repository, place, attr.st_size, item->id))
    return NULL;
  g_autofree char *name = g_strdup_printf (FOLDER "groups/%" G_GINT64_FORMAT ".%o",
                                           (gint64) attr.st_mtime, attr.st_mode & ACCESSPERMS);
  Group *group = g_hash_table_lookup (groups, name);
  if (group == NULL)
    {
      group = g_new (Group, 1);
      *group = (Group){ .paths = g_string_new (NULL) };
      g_hash_table_insert (groups, g_steal_pointer (&name), group);
    }
  group->bytes += (guint64) attr.st_size;
  g_string_append_printf (group->paths, "./%s%c", path, '\0');
  return group;
}

/* @entries: for update-index --index-info */
static gboolean
pack_repository (DfsPacker *packer, gboolean uses_sha256, const GString *entries, guint count,
                 GError **error)
{
  g_autofree char *number = g_strdup_printf ("%u\n", count);
  const char *const texts[][2] = {
    { FOLDER "HEAD", "ref: refs/heads/none\n" },
    { FOLDER "config", dfs_git_get_least_config (uses_sha256) },
    { FOLDER "refs/.keep", "" },
    { FOLDER "info/attributes", ATTRIBUTES },
    { FOLDER "count", number },
  };
  for (gsize i = 0; i < G_N_ELEMENTS (texts); i++)
    if (!dfs_packer_add_bytes (packer, texts[i][0], 0600, texts[i][1], strlen (texts[i][1]), error))
      return FALSE;
  return dfs_packer_add_bytes (packer, FOLDER "entries", 0600, entries->str, entries->len, error);
}

static gboolean
pack_groups (DfsPacker *packer, GHashTable *groups, GError **error)
{
  GHashTableIter iter;
  g_hash_table_iter_init (&iter, groups);
  for (gpointer name, value; g_hash_table_iter_next (&iter, &name, &value);)
    {
      const Group *group = value;
      if (group->bytes >= MIN_GROUP_BYTES
          && !dfs_packer_add_bytes (packer, name, 0600, group->paths->str, group->paths->len,
                                    error))
        return FALSE;
    }
  return TRUE;
}

static GHashTable *
list_base (DfsSource *source, GCancellable *cancellable)
{
  DFS_LOCK (&source->lock);
  return dfs_scratch_list_tree (source->scratch, source->manifest->base, cancellable, NULL);
}

GPtrArray *
dfs_checkout_pack (DfsSource *source, GPtrArray *paths, DfsPacker *packer,
                   GCancellable *cancellable, GError **error)
{
  g_autoptr (GHashTable) items = list_base (source, cancellable);
  g_autoptr (GHashTable) groups =
      g_hash_table_new_full (g_str_hash, g_str_equal, g_free, group_free);
  g_autofree Group **group_of = g_new0 (Group *, paths->len + 1);
  for (guint i = 0; items != NULL && i < paths->len; i++)
    {
      if (g_cancellable_set_error_if_cancelled (cancellable, error))
        return NULL;
      group_of[i] = join_group (groups, source->repository, paths->pdata[i],
                                g_hash_table_lookup (items, paths->pdata[i]));
    }

  g_autoptr (GPtrArray) rest = g_ptr_array_new ();
  g_autoptr (GString) entries = g_string_new (NULL);
  for (guint i = 0; i < paths->len; i++)
    if (group_of[i] != NULL && group_of[i]->bytes >= MIN_GROUP_BYTES)
      {
        const DfsTreeItem *item = g_hash_table_lookup (items, paths->pdata[i]);
        g_string_append_printf (entries, "100644 %s\t%s%c", item->id, (char *) paths->pdata[i],
                                '\0');
      }
    else
      g_ptr_array_add (rest, paths->pdata[i]);
  guint count = paths->len - rest->len;
  return count == 0
                 || (pack_repository (packer, source->repository->uses_sha256, entries, count,
                                      error)
                     && pack_groups (packer, groups, error))
             ? g_steal_pointer (&rest)
             : NULL;
}

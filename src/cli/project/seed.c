#include "cli/project/seed.h"

#include <glib/gstdio.h>

/* It keeps gc from repacking what the host has, and tells survey.sh which packs those are. */
#define KEEP_TEXT "differently push\n"

void
dfs_seed_free (DfsSeed *self)
{
  g_hash_table_unref (self->texts);
  g_hash_table_unref (self->files);
  g_ptr_array_unref (self->removals);
  g_free (self);
}

gboolean
dfs_seed_is_intact (const DfsManifest *last, const DfsInventory *inventory)
{
  g_autofree char *name = last != NULL ? g_strconcat (last->pack, ".pack", NULL) : NULL;
  return name != NULL && g_hash_table_contains (inventory->seeds, name);
}

/* Takes @text. */
static void
add_text (DfsSeed *self, const char *name, char *text)
{
  g_hash_table_insert (self->texts, g_strconcat (".git/", name, NULL), text);
}

static void
add_file (DfsSeed *self, const char *name, const DfsScratch *scratch, const char *source)
{
  g_hash_table_insert (self->files, g_strconcat (".git/", name, NULL),
                       g_build_filename (scratch->path, source, NULL));
}

/* @have: the commit that the sandbox has, or "". Returns: (transfer none): the pack's name */
static const char *
make_pack (DfsSource *source, const char *have, GCancellable *cancellable, GError **error)
{
  const char *known = g_hash_table_lookup (source->packs, have);
  if (known != NULL)
    return known;
  char *revisions =
      g_strconcat (source->manifest->base, *have != '\0' ? "\n^" : "", have, "\n", NULL);
  g_autofree char *start = g_build_filename (source->scratch->objects, "pack", "pack", NULL);
  DfsGitCall call = dfs_repository_call (source->repository, "pack the history");
  g_autoptr (GBytes) input = call.input = g_bytes_new_take (revisions, strlen (revisions));
  call.object_dir = source->scratch->objects;
  g_autofree char *hash =
      dfs_git_take_text (dfs_git_run (&call,
                                      DFS_GIT_ARGV ("-c", "pack.packSizeLimit=0", "pack-objects",
                                                    "-q", "--revs", "--delta-base-offset", start),
                                      cancellable, error));
  if (hash == NULL)
    return NULL;
  char *name = g_strconcat ("pack-", hash, NULL);
  g_hash_table_insert (source->packs, g_strdup (have), name);
  return name;
}

static gboolean
add_pack (DfsSeed *self, DfsSource *source, DfsManifest *next, const char *have,
          GCancellable *cancellable, GError **error)
{
  const char *name = make_pack (source, have, cancellable, error);
  if (name == NULL)
    return FALSE;
  dfs_manifest_set (&next->pack, name);
  static const char *const suffixes[] = { ".pack", ".idx" };
  for (gsize i = 0; i < G_N_ELEMENTS (suffixes); i++)
    {
      g_autofree char *path = g_strconcat ("objects/pack/", name, suffixes[i], NULL);
      add_file (self, path, source->scratch, path);
    }
  g_autofree char *keep = g_strconcat ("objects/pack/", name, ".keep", NULL);
  add_text (self, keep, g_strdup (KEEP_TEXT));
  return TRUE;
}

/* Returns: (transfer full): lines for --index-info that lead from the tree of @anchor to @base's */
static GBytes *
list_index_changes (const DfsGitCall *call, const char *anchor, const char *base,
                    GCancellable *cancellable, GError **error)
{
  if (g_str_equal (anchor, base))
    return g_bytes_new (NULL, 0);
  g_autoptr (GPtrArray) fields = dfs_git_take_fields (
      dfs_git_run (call, DFS_GIT_ARGV ("diff-tree", "-r", "-z", "--no-renames", anchor, base),
                   cancellable, error));
  if (fields == NULL)
    return NULL;
  GString *lines = g_string_new (NULL);
  for (guint i = 0; i + 1 < fields->len; i += 2)
    {
      /* ":MODE MODE ID ID STATUS", and then the path */
      g_auto (GStrv) words = g_strsplit (fields->pdata[i], " ", 5);
      g_string_append_printf (lines, "%s %s\t%s%c", words[1], words[3],
                              (char *) fields->pdata[i + 1], '\0');
    }
  return g_string_free_to_bytes (lines);
}

/* Writes the index @name as its difference from that of @anchor.
 * Returns: (transfer full): the name of the shared index that it refers to */
static char *
make_index (DfsSource *source, const char *name, const char *anchor, GCancellable *cancellable,
            GError **error)
{
  g_autofree char *path = g_build_filename (source->scratch->path, name, NULL);
  DfsGitCall call = dfs_scratch_call (source->scratch, "make the sandbox's index");
  call.remedy = NULL;
  call.index_file = path;
  call.work_tree = source->scratch->path;
  g_autoptr (GBytes) unwatched = g_bytes_new (source->unwatched->str, source->unwatched->len);
  g_autoptr (GBytes) changes =
      list_index_changes (&call, anchor, source->manifest->base, cancellable, error);
  if (changes == NULL)
    return NULL;
  const struct
  {
    const char *const *argv;
    GBytes *input; /* nullable; if it is empty, the step is needless */
  } steps[] = {
    { DFS_GIT_ARGV ("read-tree", anchor), NULL },
    { DFS_GIT_ARGV ("update-index", "--split-index"), NULL },
    { DFS_GIT_ARGV ("update-index", "-z", "--index-info"), changes },
    { DFS_GIT_ARGV ("update-index", "--skip-worktree", "-z", "--stdin"), unwatched },
  };
  g_unlink (path);
  for (gsize i = 0; i < G_N_ELEMENTS (steps); i++)
    {
      call.input = steps[i].input;
      if ((call.input == NULL || g_bytes_get_size (call.input) > 0)
          && !dfs_git_take_success (dfs_git_run (&call, steps[i].argv, cancellable, error)))
        return NULL;
    }
  g_autofree char *shared = dfs_git_take_text (
      dfs_git_run (&call, DFS_GIT_ARGV ("rev-parse", "--shared-index-path"), cancellable, error));
  return shared != NULL ? g_path_get_basename (shared) : NULL;
}

/* The index is split, so that a later push sends only the entries that differ. With no times in it,
 * the shared part of one commit is always the same file. */
static gboolean
add_index (DfsSeed *self, DfsSource *source, DfsManifest *next, const DfsInventory *inventory,
           GCancellable *cancellable, GError **error)
{
  g_autofree char *name = g_uuid_string_random ();
  g_autofree char *shared =
      *next->anchor != '\0' ? make_index (source, name, next->anchor, cancellable, NULL) : NULL;
  if (shared == NULL || !g_hash_table_contains (inventory->seeds, shared))
    {
      dfs_manifest_set (&next->anchor, next->base);
      g_free (shared);
      shared = make_index (source, name, next->anchor, cancellable, error);
      if (shared == NULL)
        return FALSE;
      add_file (self, shared, source->scratch, shared);
    }
  add_file (self, "index", source->scratch, name);
  return TRUE;
}

static void
append_escaped (GString *text, const char *raw, const char *special)
{
  for (; *raw != '\0'; raw++)
    {
      if (strchr (special, *raw) != NULL)
        g_string_append_c (text, '\\');
      g_string_append_c (text, *raw != '\n' ? *raw : '?');
    }
}

static char *
make_config (const DfsSource *source)
{
  gboolean uses_sha256 = source->repository->uses_sha256;
  GString *text = g_string_new (NULL);
  g_string_printf (text,
                   "[core]\n\trepositoryformatversion = %d\n\tfilemode = true\n\tbare = false\n"
                   "\tlogallrefupdates = true\n%s[user]\n\tname = \"",
                   uses_sha256, uses_sha256 ? "[extensions]\n\tobjectformat = sha256\n" : "");
  append_escaped (text, source->manifest->name, "\\\"");
  g_string_append (text, "\"\n\temail = \"");
  append_escaped (text, source->manifest->email, "\\\"");
  return g_string_free (g_string_append (text, "\"\n"), FALSE);
}

/* So that "git add -A" there commits neither an included secret nor the image's own files. */
static char *
make_excludes (const DfsManifest *next, const DfsInventory *inventory)
{
  GString *text = g_string_new (inventory->excludes->str);
  g_string_append (text, ".differently~*\n");
  g_autoptr (GPtrArray) paths = dfs_path_table_sort (next->files);
  for (guint i = 0; i < paths->len; i++)
    if (((DfsProjectFile *) g_hash_table_lookup (next->files, paths->pdata[i]))->role
        == DFS_FILE_INCLUDED)
      dfs_append_ignore_rule (text, paths->pdata[i]);
  return g_string_free (text, FALSE);
}

static void
add_refs (DfsSeed *self, const DfsManifest *next)
{
  static const char *const unfinished[] = { ".git/MERGE_HEAD", ".git/CHERRY_PICK_HEAD",
                                            ".git/REVERT_HEAD", ".git/rebase-merge",
                                            ".git/rebase-apply" };
  for (gsize i = 0; i < G_N_ELEMENTS (unfinished); i++)
    g_ptr_array_add (self->removals, g_strdup (unfinished[i]));
  char *id = g_strconcat (next->base, "\n", NULL);
  add_text (self, *next->branch != '\0' ? next->branch : "HEAD", id);
  if (*next->branch != '\0')
    add_text (self, "HEAD", g_strconcat ("ref: ", next->branch, "\n", NULL));
}

DfsSeed *
dfs_seed_new (DfsSource *source, DfsManifest *next, const DfsManifest *last,
              const DfsInventory *inventory, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsSeed) self = g_new (DfsSeed, 1);
  *self = (DfsSeed){ dfs_path_table_new (), dfs_path_table_new (),
                     g_ptr_array_new_with_free_func (g_free), inventory->has_git };
  if (inventory->odd_dot_git)
    g_ptr_array_add (self->removals, g_strdup (".git"));
  if (inventory->head == NULL)
    {
      add_text (self, "config", make_config (source));
      add_text (self, "info/exclude", make_excludes (next, inventory));
    }
  if (*next->shallow != '\0')
    add_text (self, "shallow", g_strdup (next->shallow));
  else if (last != NULL && *last->shallow != '\0')
    g_ptr_array_add (self->removals, g_strdup (".git/shallow"));
  add_refs (self, next);

  const char *have =
      dfs_seed_is_intact (last, inventory) && g_str_equal (last->shallow, next->shallow)
          ? last->base
          : "";
  return (g_str_equal (have, next->base) || add_pack (self, source, next, have, cancellable, error))
                 && (self->needs_index
                     || add_index (self, source, next, inventory, cancellable, error))
             ? g_steal_pointer (&self)
             : NULL;
}

gboolean
dfs_seed_pack (const DfsSeed *self, DfsPacker *packer, GError **error)
{
  /* git wants this folder even with a detached HEAD. */
  const DfsTreeEntry refs = { .kind = DFS_ENTRY_FOLDER,
                              .path = ".git/refs/heads",
                              .mode = 0755,
                              .mtime = g_get_real_time () * 1000 };
  if (!dfs_packer_add (packer, &refs, error))
    return FALSE;
  GHashTableIter iter;
  g_hash_table_iter_init (&iter, self->files);
  for (gpointer path, source; g_hash_table_iter_next (&iter, &path, &source);)
    if (!dfs_packer_add_from_disk (packer, path, source, error))
      return FALSE;
  g_hash_table_iter_init (&iter, self->texts);
  for (gpointer path, text; g_hash_table_iter_next (&iter, &path, &text);)
    if (!dfs_packer_add_bytes (packer, path, 0644, text, strlen (text), error))
      return FALSE;
  return TRUE;
}

#include "cli/project/manifest.h"

#define HEADER "differently push 1"
#define MANIFESTS "refs/differently/pushes/"
#define BASES "refs/differently/bases/"

enum
{
  MODE_DIGITS = 6,
  SUM_DIGITS = 32,
};

static const struct
{
  const char *key;
  glong offset;
} texts[] = {
  { "base", G_STRUCT_OFFSET (DfsManifest, base) },
  { "head", G_STRUCT_OFFSET (DfsManifest, head) },
  { "branch", G_STRUCT_OFFSET (DfsManifest, branch) },
  { "name", G_STRUCT_OFFSET (DfsManifest, name) },
  { "email", G_STRUCT_OFFSET (DfsManifest, email) },
  { "excludes", G_STRUCT_OFFSET (DfsManifest, excludes) },
  { "shallow", G_STRUCT_OFFSET (DfsManifest, shallow) },
  { "pack", G_STRUCT_OFFSET (DfsManifest, pack) },
  { "anchor", G_STRUCT_OFFSET (DfsManifest, anchor) },
};

static const char *const roles[DFS_N_FILE_ROLES] = { "file", "included", "found" };

#define TEXT(self, i) G_STRUCT_MEMBER (char *, self, texts[i].offset)

DfsManifest *
dfs_manifest_new (void)
{
  DfsManifest *self = g_new (DfsManifest, 1);
  for (gsize i = 0; i < G_N_ELEMENTS (texts); i++)
    TEXT (self, i) = g_strdup ("");
  self->files = dfs_path_table_new ();
  self->gitignores = dfs_path_table_new ();
  return self;
}

void
dfs_manifest_free (DfsManifest *self)
{
  for (gsize i = 0; i < G_N_ELEMENTS (texts); i++)
    g_free (TEXT (self, i));
  g_hash_table_unref (self->files);
  g_hash_table_unref (self->gitignores);
  g_free (self);
}

void
dfs_manifest_set (char **field, const char *text)
{
  g_autofree char *old = *field;
  *field = g_strdup (text ?: "");
}

DfsManifest *
dfs_manifest_copy (const DfsManifest *self)
{
  DfsManifest *copy = dfs_manifest_new ();
  for (gsize i = 0; i < G_N_ELEMENTS (texts); i++)
    dfs_manifest_set (&TEXT (copy, i), TEXT (self, i));
  GHashTableIter iter;
  g_hash_table_iter_init (&iter, self->files);
  for (gpointer path, file; g_hash_table_iter_next (&iter, &path, &file);)
    g_hash_table_insert (copy->files, g_strdup (path), dfs_project_file_copy (file));
  g_hash_table_unref (copy->gitignores);
  copy->gitignores = g_hash_table_ref (self->gitignores);
  return copy;
}

static void
append_record (GString *text, const char *kind, const char *name, const char *value)
{
  const char *fields[] = { kind, name, value };
  for (gsize i = 0; i < G_N_ELEMENTS (fields); i++)
    g_string_append_c (g_string_append (text, fields[i]), '\0');
}

static GBytes *
serialize (const DfsManifest *self)
{
  GString *text = g_string_new_len (HEADER, sizeof HEADER);
  for (gsize i = 0; i < G_N_ELEMENTS (texts); i++)
    append_record (text, "text", texts[i].key, TEXT (self, i));
  g_autoptr (GPtrArray) rules = dfs_path_table_sort (self->gitignores);
  for (guint i = 0; i < rules->len; i++)
    append_record (text, "rules", rules->pdata[i],
                   g_hash_table_lookup (self->gitignores, rules->pdata[i]));
  g_autoptr (GPtrArray) paths = dfs_path_table_sort (self->files);
  for (guint i = 0; i < paths->len; i++)
    {
      const DfsProjectFile *file = g_hash_table_lookup (self->files, paths->pdata[i]);
      g_autofree char *value = g_strdup_printf ("%06o %s", file->mode, file->sum);
      append_record (text, roles[file->role], paths->pdata[i], value);
    }
  return g_string_free_to_bytes (text);
}

char *
dfs_manifest_save (const DfsManifest *self, const DfsRepository *repository,
                   GCancellable *cancellable, GError **error)
{
  DfsGitCall call = dfs_repository_call (repository, "record the push");
  g_autoptr (GBytes) blob = call.input = serialize (self);
  g_autofree char *id = dfs_git_take_text (
      dfs_git_run (&call, DFS_GIT_ARGV ("hash-object", "-w", "--stdin"), cancellable, error));
  if (id == NULL)
    return NULL;
  char *lines = g_strdup_printf ("update " BASES "%s %s\nupdate " MANIFESTS "%s %s\n", self->base,
                                 self->base, id, id);
  g_autoptr (GBytes) updates = call.input = g_bytes_new_take (lines, strlen (lines));
  /* Another push of the same tree may hold the same refs for a moment. */
  return dfs_git_take_success (dfs_git_run (
             &call, DFS_GIT_ARGV ("-c", "core.filesRefLockTimeout=10000", "update-ref", "--stdin"),
             cancellable, error))
             ? g_steal_pointer (&id)
             : NULL;
}

static void
take_record (DfsManifest *self, const char *kind, const char *name, const char *value)
{
  DfsFileRole role = 0;
  while (role < DFS_N_FILE_ROLES && !g_str_equal (kind, roles[role]))
    role++;
  if (role < DFS_N_FILE_ROLES && strlen (value) == MODE_DIGITS + 1 + SUM_DIGITS)
    {
      DfsProjectFile *file =
          dfs_project_file_new (g_ascii_strtoull (value, NULL, 8), value + MODE_DIGITS + 1, NULL);
      file->role = role;
      g_hash_table_replace (self->files, g_strdup (name), file);
    }
  else if (g_str_equal (kind, "rules"))
    g_hash_table_replace (self->gitignores, g_strdup (name), g_strdup (value));
  else if (g_str_equal (kind, "text"))
    for (gsize i = 0; i < G_N_ELEMENTS (texts); i++)
      if (g_str_equal (name, texts[i].key))
        dfs_manifest_set (&TEXT (self, i), value);
}

DfsManifest *
dfs_manifest_load (const DfsRepository *repository, const char *id, GCancellable *cancellable,
                   GError **error)
{
  /* By its ref, since a pulled file with the same content would have the same id. */
  char *line = g_strconcat (MANIFESTS, id, "\n", NULL);
  DfsGitCall call = dfs_repository_call (repository, "read the record of the push");
  g_autoptr (GBytes) input = call.input = g_bytes_new_take (line, strlen (line));
  g_autoptr (GPtrArray) fields = dfs_git_take_fields (
      dfs_git_run (&call, DFS_GIT_ARGV ("cat-file", "--batch=%(objecttype)"), cancellable, error));
  if (fields == NULL)
    return NULL;
  g_autoptr (DfsManifest) self = dfs_manifest_new ();
  for (guint i = 1; i + 2 < fields->len; i += 3)
    take_record (self, fields->pdata[i], fields->pdata[i + 1], fields->pdata[i + 2]);
  if (fields->len == 0)
    dfs_fail (error, DFS_ERROR_NOT_FOUND,
              "Run this in the repository that was pushed, or fetch refs/differently/* from there",
              "The sandbox's files were not pushed from the repository in %s",
              repository->work_tree);
  else if (!g_str_equal (fields->pdata[0], "blob\n" HEADER) || !dfs_is_object_id (self->base))
    dfs_fail (error, DFS_ERROR_UNSUPPORTED, "Upgrade differentlyfs",
              MANIFESTS "%s is damaged or in a newer format", id);
  else
    return g_steal_pointer (&self);
  return NULL;
}

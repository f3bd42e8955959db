#include "cli/diff/repositories.h"

#include "base/report.h"
#include "shell/write/change.h"

enum
{
  MAX_LINKS = 40, /* as many as the kernel follows in one path */
};

typedef enum
{
  PART_HEAD = 1 << 0,
  PART_OBJECTS = 1 << 1,
  PART_REFS = 1 << 2,
  PART_COMMONDIR = 1 << 3,
} Part;

/* The old side with the patch applied. Paths are absolute, and "" is the top of the file system. */
typedef struct
{
  char *root;
  GHashTable *parts;    /* each folder to the Part values in it, before or after the patch */
  GHashTable *links;    /* each symlink to its target */
  GHashTable *pointers; /* likewise for .git files and commondirs */
  GHashTable *guarded;  /* each path that git would use, to the repository that uses it */
} Model;

static void
model_clear (Model *self)
{
  g_free (self->root);
  g_hash_table_unref (self->parts);
  g_hash_table_unref (self->links);
  g_hash_table_unref (self->pointers);
  g_hash_table_unref (self->guarded);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (Model, model_clear)

static GHashTable *
new_table (GDestroyNotify free_value)
{
  return g_hash_table_new_full (g_str_hash, g_str_equal, g_free, free_value);
}

static char *
to_text (GBytes *content)
{
  return g_strndup (g_bytes_get_data (content, NULL) ?: "", g_bytes_get_size (content));
}

static char *
parent_of (const char *path)
{
  return g_strndup (path, (strrchr (path, '/') ?: path) - path);
}

static const char *
find_repository (const Model *self, const char *path)
{
  return g_hash_table_lookup (self->guarded, path) ?: dfs_path_lookup_above (self->guarded, path);
}

static void
guard (Model *self, const char *path, const char *repository)
{
  if (!g_hash_table_contains (self->guarded, path))
    g_hash_table_insert (self->guarded, g_strdup (path), g_strdup (repository));
}

/* Moves @place along @way, as the kernel would.
 * @repository: (nullable): for which to guard the links on the way */
static void
walk (Model *self, GString *place, const char *way, const char *repository, guint *links)
{
  if (*way == '/')
    g_string_truncate (place, 0);
  g_auto (GStrv) names = g_strsplit (way, "/", -1);
  for (char **name = names; *name != NULL && place->len < 2 * (gsize) PATH_MAX; name++)
    {
      gsize length = place->len;
      if (g_str_equal (*name, ".."))
        g_string_truncate (place, (strrchr (place->str, '/') ?: place->str) - place->str);
      if (**name == '\0' || g_str_equal (*name, ".") || g_str_equal (*name, ".."))
        continue;
      g_string_append (g_string_append_c (place, '/'), *name);
      const char *target = g_hash_table_lookup (self->links, place->str);
      if (target == NULL || ++*links > MAX_LINKS)
        continue;
      if (repository != NULL)
        guard (self, place->str, repository);
      walk (self, g_string_truncate (place, length), target, repository, links);
    }
}

static char *
resolve (Model *self, const char *folder, const char *way, const char *repository)
{
  GString *place = g_string_new (folder);
  walk (self, place, way, repository, &(guint){ 0 });
  return g_string_free (place, FALSE);
}

static void
add_part (Model *self, const char *path, gboolean is_folder)
{
  static const char *const names[] = { "HEAD", "objects", "refs", "commondir" };
  const char *name = strrchr (path, '/') + 1;
  if (g_ascii_strcasecmp (name, ".git") == 0)
    guard (self, path, path);
  for (guint i = 0; i < G_N_ELEMENTS (names); i++)
    if (g_ascii_strcasecmp (name, names[i]) == 0
        && (!is_folder || ((1 << i) & (PART_OBJECTS | PART_REFS)) != 0))
      {
        char *folder = parent_of (path);
        Part parts = GPOINTER_TO_UINT (g_hash_table_lookup (self->parts, folder)) | (1 << i);
        g_hash_table_insert (self->parts, folder, GUINT_TO_POINTER (parts));
        if ((parts & PART_HEAD) != 0
            && ((parts & PART_COMMONDIR) != 0 || (~parts & (PART_OBJECTS | PART_REFS)) == 0))
          {
            g_autofree char *repository = parent_of (path);
            guard (self, repository, repository);
          }
      }
}

static char *
read_pointer (GBytes *content)
{
  g_autofree char *text = to_text (content);
  for (gsize end = strlen (text); end > 0 && strchr ("\r\n", text[end - 1]) != NULL;)
    text[--end] = '\0';
  return g_strdup (text + (g_str_has_prefix (text, "gitdir: ") ? strlen ("gitdir: ") : 0));
}

static void
add_finding (Model *self, const DfsFinding *finding)
{
  const char *path = finding->name;
  if (*path != '/')
    return;
  if (finding->kind == DFS_FINDING_ROOT && self->root == NULL)
    self->root = g_strdup (path[1] != '\0' ? path : "");
  else if (finding->kind == DFS_FINDING_GIT_FOLDER || finding->kind == DFS_FINDING_GIT_FILE)
    add_part (self, path, finding->kind == DFS_FINDING_GIT_FOLDER);
  else if (finding->kind == DFS_FINDING_LINK)
    g_hash_table_insert (self->links, g_strdup (path), to_text (finding->content));
  else if (finding->kind == DFS_FINDING_POINTER)
    g_hash_table_insert (self->pointers, g_strdup (path), read_pointer (finding->content));
}

/* Returns: (transfer full): where each of @paths lands. patch follows a link that was left out of
 * the comparison. */
static GPtrArray *
apply (Model *self, GPtrArray *paths, GHashTable *after)
{
  for (guint i = 0; i < paths->len; i++)
    {
      g_autofree char *path = g_strconcat (self->root, "/", paths->pdata[i], NULL);
      g_hash_table_remove (self->links, path);
    }
  GPtrArray *places = g_ptr_array_new_with_free_func (g_free);
  for (guint i = 0; i < paths->len; i++)
    {
      const char *path = paths->pdata[i];
      g_autofree char *way = parent_of (path);
      g_autofree char *folder = resolve (self, self->root, way, NULL);
      char *place = g_strconcat (folder, "/", path + strlen (way) + (*way != '\0'), NULL);
      g_ptr_array_add (places, place);
      const DfsDiffEntry *entry = g_hash_table_lookup (after, path);
      if (entry == NULL)
        continue;
      if (S_ISLNK (entry->mode))
        g_hash_table_insert (self->links, g_strdup (place), to_text (entry->content));
      add_part (self, place, FALSE);
      for (char *slash; (slash = strrchr (folder, '/')) != NULL; *slash = '\0')
        add_part (self, folder, TRUE);
    }
  return places;
}

static void
guard_targets (Model *self, GHashTable *targets)
{
  GHashTableIter iter;
  g_hash_table_iter_init (&iter, targets);
  for (gpointer path, target; g_hash_table_iter_next (&iter, &path, &target);)
    {
      const char *repository = find_repository (self, path);
      if (repository == NULL || *(char *) target == '\0')
        continue;
      g_autofree char *folder = parent_of (path);
      g_autofree char *place = resolve (self, folder, target, repository);
      guard (self, place, repository);
    }
}

static gboolean
refuse (const Model *self, const char *path, const char *repository, DfsCarrier carrier,
        GError **error)
{
  if (dfs_path_is_within (repository, self->root))
    repository =
        strlen (repository) > strlen (self->root) ? repository + strlen (self->root) + 1 : ".";
  g_autofree char *file = dfs_printable (path);
  g_autofree char *folder = dfs_printable (repository);
  gboolean is_patch = carrier == DFS_CARRIER_PATCH;
  g_autofree char *remedy = g_strconcat (
      is_patch ? "Leave that out with --exclude"
               : "Take that out of the sandbox's files and commits",
      ", or, if you trust the sandbox, {ctl trust-git} or set trustGit=true for its pool", NULL);
  return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, remedy,
                   "git would take the folder '%s' for a repository and run what it says, and the "
                   "%s would add to it or change it with '%s'",
                   folder, is_patch ? "patch" : "branch", file);
}

gboolean
dfs_diff_check_repositories (GPtrArray *findings, GPtrArray *paths, GHashTable *after,
                             DfsCarrier carrier, GError **error)
{
  g_auto (Model)
      self = { NULL, new_table (NULL), new_table (g_free), new_table (g_free), new_table (g_free) };
  for (guint i = 0; i < findings->len; i++)
    add_finding (&self, findings->pdata[i]);
  if (self.root == NULL)
    return dfs_fail (error, DFS_ERROR_PROTOCOL, "Try again",
                     "Cannot look for repositories in the first side");
  g_autoptr (GPtrArray) places = apply (&self, paths, after);
  /* A target may hold more links. */
  for (guint round = 0, known = 0; round < MAX_LINKS && known < g_hash_table_size (self.guarded);
       round++)
    {
      known = g_hash_table_size (self.guarded);
      guard_targets (&self, self.links);
      guard_targets (&self, self.pointers);
    }
  for (guint i = 0; i < places->len; i++)
    {
      const char *repository = find_repository (&self, places->pdata[i]);
      if (repository != NULL)
        return refuse (&self, paths->pdata[i], repository, carrier, error);
    }
  return TRUE;
}

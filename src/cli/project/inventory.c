#include "cli/project/inventory.h"

#include "base/report.h"
#include "base/sort.h"
#include "cli/diff/path.h"
#include "shell/write/change.h"

#define HEX_DIGITS "0123456789abcdef"
#define BRANCHES "refs/heads/"

enum
{
  SUM_DIGITS = 32,
  SHA1_DIGITS = 40,
  SHA256_DIGITS = 64,
  MAX_SYMBOLIC_REFS = 5, /* as in git */
  MAX_NAMED_PATHS = 5,
};

GHashTable *
dfs_path_table_new (void)
{
  return g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
}

GPtrArray *
dfs_path_table_sort (GHashTable *table)
{
  GPtrArray *paths = g_ptr_array_sized_new (g_hash_table_size (table));
  GHashTableIter iter;
  g_hash_table_iter_init (&iter, table);
  for (gpointer path; g_hash_table_iter_next (&iter, &path, NULL);)
    g_ptr_array_add (paths, path);
  dfs_sort_strings (paths);
  return paths;
}

static GHashTable *
new_set (void)
{
  return g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
}

GHashTable *
dfs_path_table_get_folders (GHashTable *table)
{
  GHashTable *folders = new_set ();
  GHashTableIter iter;
  g_hash_table_iter_init (&iter, table);
  for (gpointer key; g_hash_table_iter_next (&iter, &key, NULL);)
    {
      g_autofree char *path = g_strdup (key);
      for (char *slash; (slash = strrchr (path, '/')) != NULL;)
        {
          *slash = '\0';
          if (!g_hash_table_add (folders, g_strdup (path)))
            break;
        }
    }
  return folders;
}

char *
dfs_paths_summarize (GPtrArray *paths)
{
  GString *text = g_string_new (NULL);
  for (guint i = 0; i < MIN (paths->len, MAX_NAMED_PATHS); i++)
    {
      g_autofree char *name = dfs_printable (paths->pdata[i]);
      g_string_append_printf (text, "%s'%s'", i > 0 ? ", " : "", name);
    }
  if (paths->len > MAX_NAMED_PATHS)
    g_string_append_printf (text, " and %u more", paths->len - MAX_NAMED_PATHS);
  return g_string_free (text, FALSE);
}

void
dfs_append_ignore_rule (GString *rules, const char *path)
{
  g_string_append_c (rules, '/');
  for (; *path != '\0'; path++)
    {
      if (strchr ("\\*?[ ", *path) != NULL)
        g_string_append_c (rules, '\\');
      g_string_append_c (rules, *path != '\n' && *path != '\r' ? *path : '?');
    }
  g_string_append_c (rules, '\n');
}

DfsProjectFile *
dfs_project_file_new (guint mode, const char *sum, const char *target)
{
  gsize size = strlen (target ?: "") + 1;
  DfsProjectFile *self = g_malloc0 (sizeof *self + size);
  self->mode = mode;
  memcpy (self->sum, sum, SUM_DIGITS);
  memcpy (self->target, target ?: "", size);
  return self;
}

DfsProjectFile *
dfs_project_file_new_link (const char *target)
{
  g_autofree char *sum = g_compute_checksum_for_string (G_CHECKSUM_MD5, target, -1);
  return dfs_project_file_new (S_IFLNK, sum, target);
}

DfsProjectFile *
dfs_project_file_copy (const DfsProjectFile *self)
{
  return g_memdup2 (self, sizeof *self + strlen (self->target) + 1);
}

gboolean
dfs_project_file_equal (const DfsProjectFile *a, const DfsProjectFile *b)
{
  return a == NULL || b == NULL ? a == b : a->mode == b->mode && g_str_equal (a->sum, b->sum);
}

gboolean
dfs_is_object_id (const char *text)
{
  gsize length = strspn (text, HEX_DIGITS);
  return text[length] == '\0' && (length == SHA1_DIGITS || length == SHA256_DIGITS);
}

DfsInventory *
dfs_inventory_new (void)
{
  DfsInventory *self = g_new (DfsInventory, 1);
  *self = (DfsInventory){ .files = dfs_path_table_new (),
                          .executables = new_set (),
                          .skipped = new_set (),
                          .gitignores = dfs_path_table_new (),
                          .excludes = g_string_new (NULL),
                          .staged = new_set (),
                          .refs = dfs_path_table_new (),
                          .objects = g_ptr_array_new_with_free_func (g_free),
                          .seeds = new_set () };
  return self;
}

void
dfs_inventory_free (DfsInventory *self)
{
  g_free (self->project);
  g_free (self->push);
  g_hash_table_unref (self->files);
  g_hash_table_unref (self->executables);
  g_hash_table_unref (self->skipped);
  g_hash_table_unref (self->gitignores);
  g_string_free (self->excludes, TRUE);
  g_hash_table_unref (self->staged);
  g_free (self->head);
  g_hash_table_unref (self->refs);
  g_ptr_array_unref (self->objects);
  g_hash_table_unref (self->seeds);
  g_free (self);
}

static gboolean
refuse (const char *what, GError **error)
{
  g_autofree char *start = g_strndup (what, 200);
  g_autofree char *name = dfs_printable (start);
  return dfs_fail (error, DFS_ERROR_PROTOCOL, "Check that its find and md5sum are the real ones",
                   "The sandbox gave a list of files that no folder can have, at '%s'", name);
}

/* Returns: (nullable): @found without find's "./", unless it is unsafe */
static const char *
get_path (const char *found)
{
  return g_str_has_prefix (found, "./") && dfs_diff_path_is_safe (found + 2) ? found + 2 : NULL;
}

/* Takes @value. */
static gboolean
add (GHashTable *table, const char *found, gpointer value)
{
  const char *path = get_path (found);
  if (path != NULL)
    g_hash_table_replace (table, g_strdup (path), value);
  else
    g_free (value);
  return path != NULL;
}

/* @line: as md5sum prints it */
static gboolean
add_file (DfsInventory *self, const char *line)
{
  return strspn (line, HEX_DIGITS) == SUM_DIGITS && g_str_has_prefix (line + SUM_DIGITS, "  ")
         && add (self->files, line + SUM_DIGITS + 2,
                 dfs_project_file_new (S_IFREG | 0644, line, NULL));
}

static gboolean
take_marker (DfsInventory *self, const char *line, GError **error)
{
  g_auto (GStrv) words = g_strsplit (line, " ", 4);
  if (g_strv_length (words) != 3 || !g_str_equal (words[0], "1") || self->push != NULL
      || *words[1] == '\0' || strlen (words[1]) > SHA256_DIGITS
      || words[1][strspn (words[1], HEX_DIGITS)] != '\0' || !dfs_is_object_id (words[2]))
    return dfs_fail (error, DFS_ERROR_PROTOCOL, "Upgrade differentlyfs, or remove that file",
                     "The sandbox's ~/.differently~push is damaged or in a newer format");
  self->project = g_strdup (words[1]);
  self->push = g_strdup (words[2]);
  return TRUE;
}

/* A loose ref wins over a packed one. @line: "ID NAME" */
static void
add_packed_ref (DfsInventory *self, const char *line)
{
  const char *name = strchr (line, ' ');
  if (name != NULL && !g_hash_table_contains (self->refs, name + 1))
    g_hash_table_insert (self->refs, g_strdup (name + 1), g_strndup (line, name - line));
}

static void
add_object (DfsInventory *self, const char *path)
{
  static GRegex *form;
  if (g_once_init_enter (&form))
    g_once_init_leave (&form,
                       g_regex_new ("^\\.git/objects/([0-9a-f]{2}/[0-9a-f]{38}([0-9a-f]{24})?"
                                    "|pack/\\w[\\w-]*\\.pack)\\z",
                                    G_REGEX_RAW, 0, NULL));
  if (g_regex_match (form, path, 0, NULL))
    g_ptr_array_add (self->objects, g_strdup (path));
}

/* survey.sh explains the letters. @name: the text of the last N record */
static gboolean
take_record (DfsInventory *self, char letter, const char *text, const char *name)
{
  const char *path = get_path (text);
  switch (letter)
    {
    case 'F':
      return add_file (self, text);
    case 'L':
      return add (self->files, name, dfs_project_file_new_link (text));
    case 'G':
      return add (self->gitignores, name, g_strdup (text));
    case 'O':
    case 'B':
      if (path != NULL)
        g_hash_table_add (self->skipped, g_strconcat (path, letter == 'O' ? "/" : "", NULL));
      return path != NULL;
    case 'X':
      if (path != NULL)
        g_hash_table_add (self->executables, g_strdup (path));
      return path != NULL;
    case 'I':
      g_string_append (self->excludes, text);
      return TRUE;
    case 'T':
      self->has_git = TRUE;
      return TRUE;
    case 'D':
      self->odd_dot_git = TRUE;
      return TRUE;
    case 'U':
      self->is_unfinished = TRUE;
      return TRUE;
    case 'H':
      g_free (self->head);
      self->head = g_strdup (text);
      return TRUE;
    case 'R':
      g_hash_table_replace (self->refs, g_strdup (name), g_strdup (text));
      return TRUE;
    case 'P':
      add_packed_ref (self, text);
      return TRUE;
    case 'J':
      add_object (self, text);
      return TRUE;
    case 'K':
      g_hash_table_add (self->seeds, g_strdup (text));
      return TRUE;
    default:
      return letter == 'N';
    }
}

static gboolean
finish (DfsInventory *self, const char *complaints, GError **error)
{
  if (*complaints != '\0')
    {
      g_autofree char *cause = dfs_printable (complaints);
      return dfs_fail (error, DFS_ERROR_SANDBOX_FAILED,
                       "Make it readable or add it to .gitignore there, and try again",
                       "Cannot read all of the sandbox's files: %s", cause);
    }
  GHashTableIter iter;
  g_hash_table_iter_init (&iter, self->files);
  for (gpointer path, value; g_hash_table_iter_next (&iter, &path, &value);)
    {
      DfsProjectFile *file = value;
      if (dfs_path_lookup_above (self->files, path) != NULL)
        return refuse (path, error);
      if (S_ISREG (file->mode) && g_hash_table_contains (self->executables, path))
        file->mode = S_IFREG | 0755;
    }
  return TRUE;
}

/* Returns %FALSE at the end of the list. */
static gboolean
add_staged (DfsInventory *self, const char *path)
{
  if (dfs_diff_path_is_safe (path))
    g_hash_table_add (self->staged, g_strdup (path));
  return *path != '\0';
}

gboolean
dfs_inventory_parse (DfsInventory *self, GBytes *reply, GError **error)
{
  gsize size;
  const char *at = g_bytes_get_data (reply, &size);
  const char *name = "";
  gboolean in_index = FALSE;
  for (const char *end; size > 0; size -= end + 1 - at, at = end + 1)
    {
      gboolean is_line = !in_index && !g_ascii_isupper (*at);
      end = memchr (at, is_line ? '\n' : '\0', size);
      if (end == NULL)
        break;
      g_autofree char *line = is_line ? g_strndup (at, end - at) : NULL;
      if (in_index)
        in_index = add_staged (self, at);
      else if (*at == 'S')
        in_index = TRUE;
      else if (*at == 'E')
        return finish (self, at + 1, error);
      else if (*at == 'M' && !take_marker (self, at + 1, error))
        return FALSE;
      else if (*at != 'M'
               && !(is_line ? add_file (self, line) : take_record (self, *at, at + 1, name)))
        return refuse (is_line ? line : strchr ("LG", *at) != NULL ? name : at + 1, error);
      else if (*at == 'N')
        name = at + 1;
    }
  return refuse ("its end", error);
}

gboolean
dfs_inventory_resolve (const DfsInventory *self, const char *ref, const char **out_id,
                       GError **error)
{
  const char *text = g_str_equal (ref, "HEAD") ? self->head : g_hash_table_lookup (self->refs, ref);
  for (guint i = 0; i < MAX_SYMBOLIC_REFS && text != NULL
                    && g_str_has_prefix (text, "ref: " BRANCHES) && strstr (text, "..") == NULL;
       i++)
    {
      ref = text + strlen ("ref: ");
      text = g_hash_table_lookup (self->refs, ref);
    }
  *out_id = text;
  if (text == NULL || dfs_is_object_id (text))
    return TRUE;
  g_autofree char *start = g_strndup (text, 100);
  g_autofree char *content = dfs_printable (start);
  g_autofree char *name = dfs_printable (ref);
  return dfs_fail (error, DFS_ERROR_PROTOCOL,
                   "Repair it, or remove the sandbox's .git to get the files without the commits",
                   "The sandbox's ref %s holds '%s', which is no commit or branch", name, content);
}

#include "shell/read/listing.h"

#include <limits.h>
#include <sys/stat.h>

#include "shell/probe.h"

#include "shell/read/listing.sh.h"

G_STATIC_ASSERT (sizeof listing_sh <= DFS_PATH_SCRIPT_BYTES);

enum
{
  MAX_REPLY_BYTES = 68 * 1024 * 1024,
  MAX_DIRS = 200000,
};

typedef struct
{
  DfsListing *listing;
  GPtrArray *paths;
  char section;         /* the note that began the current section, or NUL between sections */
  GHashTable *expected; /* the directories that this section may fill */
  GHashTable *seen;     /* the paths in this section */
  GPtrArray *deeper;    /* the directories that the next level lists */
  DfsDirListing *last;  /* the one that was being filled */
  guint next_path;      /* the first that no section of changes has covered */
  gboolean has_root;
  gboolean has_changes;
} Parser;

static void
dir_free (gpointer data)
{
  DfsDirListing *self = data;
  g_hash_table_unref (self->entries);
  g_free (self);
}

void
dfs_listing_free (DfsListing *self)
{
  g_hash_table_unref (self->dirs);
  g_free (self);
}

static DfsDirListing *
add_dir (DfsListing *listing, const char *path)
{
  DfsDirListing *dir = g_hash_table_lookup (listing->dirs, path);
  if (dir == NULL)
    {
      dir = g_new0 (DfsDirListing, 1);
      dir->entries = g_hash_table_new_full (g_str_hash, g_str_equal, NULL, g_free);
      g_hash_table_insert (listing->dirs, g_strdup (path), dir);
    }
  return dir;
}

/* Returns the index after the last path that it took. */
static guint
expect_paths (Parser *self, guint first, guint64 count)
{
  guint i = first;
  for (; i < self->paths->len && i - first < count; i++)
    g_hash_table_add (self->expected, add_dir (self->listing, self->paths->pdata[i]));
  return i;
}

static void
expect_next_levels (Parser *self, guint64 levels)
{
  for (guint i = 0; i < self->deeper->len; i++)
    {
      DfsDirListing *dir = self->deeper->pdata[i];
      dir->levels_below = CLAMP (levels, 1, PATH_MAX) - 1;
      g_hash_table_add (self->expected, dir);
    }
  g_ptr_array_set_size (self->deeper, 0);
}

static gboolean
is_speculative (const Parser *self)
{
  return self->section == 'B' || self->section == 'D';
}

/* @status is find's, or -1 if the section is cut. With 1, find could not read some directory, so an
 * empty one may be unreadable, unless the script has checked its permissions. */
static void
end_section (Parser *self, int status)
{
  GHashTableIter iter;
  gpointer key;
  g_hash_table_iter_init (&iter, self->expected);
  gboolean ended = status == 0 || status == 1;
  while (g_hash_table_iter_next (&iter, &key, NULL))
    {
      DfsDirListing *dir = key;
      gboolean filled = g_hash_table_size (dir->entries) > 0
                        && (ended || (self->section == 'B' && dir != self->last));
      if (dir->state != DFS_DIR_UNKNOWN)
        continue;
      if (self->section == 'U' && ended)
        dir->state = DFS_DIR_CHANGES;
      else if (is_speculative (self) ? status == 0 || filled : ended)
        dir->state = DFS_DIR_WHOLE;
    }
  self->has_changes |= self->section == 'U' && ended;
  g_hash_table_remove_all (self->expected);
  g_hash_table_remove_all (self->seen);
  self->section = '\0';
}

static gboolean
take_count (Parser *self, const char *text, GError **error)
{
  char *path;
  guint64 count = g_ascii_strtoull (text, &path, 10);
  DfsDirListing *dir = *path == ' ' ? g_hash_table_lookup (self->listing->dirs, path + 1) : NULL;
  if (dir == NULL)
    return dfs_fail_malformed (error, "a count of something that was not asked for");
  dir->counted = TRUE;
  dir->unchanged = count;
  return TRUE;
}

static gboolean
take_note (Parser *self, char note, const char *text, GError **error)
{
  if (note == 'K')
    return take_count (self, text, error);
  DfsDirListing *dir = g_hash_table_lookup (self->listing->dirs, text);
  if (note == 'Z')
    {
      end_section (self, g_str_equal (text, "0") ? 0 : g_str_equal (text, "1") ? 1 : -1);
      return TRUE;
    }
  if ((note == 'G' || note == 'A') && dir != NULL)
    {
      dir->state = note == 'G' ? DFS_DIR_GONE : DFS_DIR_DENIED;
      return TRUE;
    }

  if (note == 'C' && dir != NULL)
    g_hash_table_add (self->expected, dir);
  else if (g_hash_table_size (self->expected) > 0 || strchr ("IUBD", note) == NULL)
    return dfs_fail_malformed (error, "a listing of something that was not asked for");
  else if (note == 'U')
    self->next_path = expect_paths (self, self->next_path, g_ascii_strtoull (text, NULL, 10));
  else if (note == 'B' && g_str_equal (text, "1"))
    expect_paths (self, 1, self->paths->len);
  else if (note == 'B' || note == 'D')
    expect_next_levels (self, note == 'D' ? g_ascii_strtoull (text, NULL, 10) : 1);
  self->section = note;
  return TRUE;
}

static void
take_own_record (Parser *self, const DfsEntry *entry)
{
  DfsDirListing *dir = g_hash_table_lookup (self->listing->dirs, entry->path);
  if (dir != NULL)
    dir->dev = entry->attrs.dev;
  if (g_str_equal (entry->path, ".") && S_ISDIR (entry->attrs.mode))
    {
      self->listing->root = entry->attrs;
      self->has_root = TRUE;
    }
}

static gboolean
take_entry (Parser *self, DfsEntry **inout_entry, GError **error)
{
  DfsEntry *entry = *inout_entry;
  char *slash = strrchr (entry->path, '/');
  if (slash == NULL)
    return dfs_fail_malformed (error, "a listing with an entry that is in no directory");
  char *name = slash + 1;
  *slash = '\0';
  DfsDirListing *dir = g_hash_table_lookup (self->listing->dirs, entry->path);
  gboolean hidden = strstr (entry->path, "/" DFS_RESERVED_PREFIX) != NULL
                    || g_str_has_prefix (name, DFS_RESERVED_PREFIX);
  *slash = '/';

  if (*name == '\0' || g_str_equal (name, ".") || g_str_equal (name, "..")
      || strlen (name) > NAME_MAX)
    return dfs_fail_malformed (error, "a listing with an impossible name");
  /* A speculative section may meet a directory that is newer than the listing of its parent. */
  if (hidden || (is_speculative (self) && !g_hash_table_contains (self->expected, dir)))
    return TRUE;
  if (!g_hash_table_contains (self->expected, dir))
    return dfs_fail_malformed (error, "a listing with an entry from outside the directory");
  if (!g_hash_table_add (self->seen, g_strdup (entry->path)))
    return dfs_fail_malformed (error, "a listing with the same name twice");
  if (g_hash_table_size (dir->entries) >= DFS_MAX_DIR_ENTRIES
      || g_hash_table_size (self->listing->dirs) > MAX_DIRS + self->paths->len)
    return dfs_fail (error, DFS_ERROR_PROTOCOL, "Split it up with an exec",
                     "A directory exceeds the limit of %d entries or %d directories",
                     DFS_MAX_DIR_ENTRIES, MAX_DIRS);

  /* find stays on one file system, so a mount point only looks empty. */
  if (S_ISDIR (entry->attrs.mode) && entry->attrs.dev == dir->dev)
    {
      DfsDirListing *child = add_dir (self->listing, entry->path);
      child->dev = dir->dev;
      if (self->section == 'D' && dir->levels_below > 0)
        {
          child->levels_below = dir->levels_below - 1;
          g_hash_table_add (self->expected, child);
        }
      else
        g_ptr_array_add (self->deeper, child);
    }
  self->last = dir;
  g_hash_table_replace (dir->entries, name, g_steal_pointer (inout_entry));
  return TRUE;
}

DfsListing *
dfs_listing_parse (GBytes *reply, GPtrArray *paths, gboolean changes, GError **error)
{
  g_autoptr (DfsListing) listing = g_new0 (DfsListing, 1);
  listing->dirs = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, dir_free);
  for (guint i = 0; i < paths->len; i++)
    add_dir (listing, paths->pdata[i]);

  g_autoptr (GHashTable) expected = g_hash_table_new (NULL, NULL);
  g_autoptr (GHashTable) seen = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr (GPtrArray) deeper = g_ptr_array_new ();
  Parser self = {
    .listing = listing, .paths = paths, .expected = expected, .seen = seen, .deeper = deeper
  };
  g_auto (DfsRecords) records = { 0 };
  dfs_records_init (&records, g_bytes_get_data (reply, NULL), g_bytes_get_size (reply));

  g_autoptr (GError) failure = NULL;
  while (failure == NULL && dfs_records_next (&records, &failure))
    if (records.entry == NULL)
      take_note (&self, records.note, records.text, &failure);
    else if (self.section == 'I')
      take_own_record (&self, records.entry);
    else
      take_entry (&self, &records.entry, &failure);
  end_section (&self, -1);
  listing->clock = records.clock;

  gboolean answered = changes ? self.has_changes
                              : add_dir (listing, paths->pdata[0])->state == DFS_DIR_WHOLE
                                    || add_dir (listing, paths->pdata[0])->state >= DFS_DIR_GONE;
  if (failure == NULL && (!self.has_root || !answered))
    dfs_fail_malformed (&failure, "an incomplete listing");
  if (failure != NULL)
    {
      dfs_propagate (error, &failure);
      return NULL;
    }
  return g_steal_pointer (&listing);
}

static DfsListing *
list (DfsRemote *remote, DfsProbe *probe, GPtrArray *paths, gboolean changes, const char *body,
      DfsDeliveryMode mode, GCancellable *cancellable, GError **error)
{
  DfsCall call = { .script = listing_sh,
                   .body = body,
                   .compress = TRUE,
                   .max_size = MAX_REPLY_BYTES,
                   .delivery.mode = mode };
  g_autoptr (GBytes) reply = dfs_remote_call (remote, probe, &call, cancellable, error);
  return reply != NULL ? dfs_listing_parse (reply, paths, changes, error) : NULL;
}

DfsListing *
dfs_list_tree (DfsRemote *remote, DfsProbe *probe, GPtrArray *paths, gsize budget,
               DfsDeliveryMode mode, GCancellable *cancellable, GError **error)
{
  g_autoptr (GString) body = dfs_records_body (probe);
  g_string_append_printf (body, "dfs_list %zu", budget);
  for (guint i = 0; i < paths->len; i++)
    dfs_shell_append (body, paths->pdata[i]);
  return list (remote, probe, paths, FALSE, body->str, mode, cancellable, error);
}

DfsListing *
dfs_list_changes (DfsRemote *remote, DfsProbe *probe, DfsChangeQuery *query, gint64 since,
                  DfsDeliveryMode mode, GCancellable *cancellable, GError **error)
{
  g_autoptr (GString) body = dfs_records_body (probe);
  /* Some file systems keep only whole seconds. */
  dfs_change_query_write (query, MAX (since / DFS_NANO - 1, 0), body);
  return list (remote, probe, dfs_change_query_get_paths (query), TRUE, body->str, mode,
               cancellable, error);
}

gboolean
dfs_stat_file_system (DfsRemote *remote, DfsProbe *probe, struct statvfs *out_stat,
                      GCancellable *cancellable, GError **error)
{
  DfsCall call = { .body = "stat -f -c '%S %b %f %a %c %d' \"$dfs_root\"", .max_size = 256 };
  g_autoptr (GBytes) reply = dfs_remote_call (remote, probe, &call, cancellable, error);
  if (reply == NULL)
    return FALSE;

  guint64 values[6];
  const char *at = g_bytes_get_data (reply, NULL);
  for (gsize i = 0; i < G_N_ELEMENTS (values); i++)
    {
      char *end;
      values[i] = g_ascii_strtoull (at, &end, 10);
      if (end == at)
        return dfs_fail_malformed (error, "no figures for its file system");
      at = end;
    }
  *out_stat = (struct statvfs){ .f_bsize = values[0],
                                .f_frsize = values[0],
                                .f_blocks = values[1],
                                .f_bfree = values[2],
                                .f_bavail = values[3],
                                .f_files = values[4],
                                .f_ffree = values[5],
                                .f_favail = values[5],
                                .f_namemax = NAME_MAX };
  return TRUE;
}

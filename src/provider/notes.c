#include "provider/notes.h"

#include <glib/gstdio.h>

#include "base/config/files.h"
#include "base/error.h"

#define NOTE_VERSION 1
#define SUFFIX ".json"

struct DfsNotes
{
  char *folder;
};

DfsNotes *
dfs_notes_new (const char *state_dir, const char *subject)
{
  DfsNotes *self = g_new (DfsNotes, 1);
  self->folder = g_build_filename (state_dir, "notes", subject, NULL);
  return self;
}

void
dfs_notes_free (DfsNotes *self)
{
  g_free (self->folder);
  g_free (self);
}

static char *
path_of (DfsNotes *self, const char *key)
{
  return g_strconcat (self->folder, "/", key, SUFFIX, NULL);
}

gboolean
dfs_notes_write (DfsNotes *self, const char *key, json_object *note, GError **error)
{
  g_autofree char *path = path_of (self, key);
  if (!dfs_make_folder (self->folder, error))
    return FALSE;
  dfs_json_set_int (note, "version", NOTE_VERSION);
  return g_file_set_contents_full (path, dfs_json_text (note), -1, G_FILE_SET_CONTENTS_CONSISTENT,
                                   0600, error);
}

const char *
dfs_notes_get_path (DfsNotes *self)
{
  return self->folder;
}

static json_object *
parse_file (const char *path)
{
  g_autofree char *text = NULL;
  gsize length = 0;
  return g_file_get_contents (path, &text, &length, NULL) ? dfs_json_parse (text, length) : NULL;
}

gboolean
dfs_notes_check_version (DfsNotes *self, const char *key, GError **error)
{
  g_autofree char *path = path_of (self, key);
  g_autoptr (json_object) note = parse_file (path);
  return dfs_json_get_int (note, "version", 0) <= NOTE_VERSION
         || dfs_fail (error, DFS_ERROR_UNSUPPORTED, "Upgrade this one",
                      "A newer differentlyfs wrote %s", path);
}

json_object *
dfs_notes_read (DfsNotes *self, const char *key)
{
  g_autofree char *path = path_of (self, key);
  g_autoptr (json_object) note = parse_file (path);
  gint64 version = dfs_json_get_int (note, "version", 0);
  static gint warned;
  if (version > NOTE_VERSION && g_atomic_int_compare_and_exchange (&warned, FALSE, TRUE))
    g_message ("Ignoring %s, which a newer differentlyfs wrote. Upgrade this one.", path);
  return version == NOTE_VERSION ? g_steal_pointer (&note) : NULL;
}

void
dfs_notes_remove (DfsNotes *self, const char *key)
{
  g_autofree char *path = path_of (self, key);
  (void) g_unlink (path);
}

GStrv
dfs_notes_list (DfsNotes *self)
{
  g_autoptr (GDir) dir = g_dir_open (self->folder, 0, NULL);
  GPtrArray *keys = g_ptr_array_new ();
  for (const char *name; dir != NULL && (name = g_dir_read_name (dir)) != NULL;)
    if (g_str_has_suffix (name, SUFFIX))
      g_ptr_array_add (keys, g_strndup (name, strlen (name) - strlen (SUFFIX)));
  g_ptr_array_add (keys, NULL);
  return (GStrv) g_ptr_array_free (keys, FALSE);
}

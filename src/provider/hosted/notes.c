#include "provider/hosted/notes.h"

#include <errno.h>
#include <glib/gstdio.h>

#define NOTE_VERSION 1
#define SUFFIX ".json"

static char *
folder_of (DfsProvider *provider)
{
  return g_build_filename (provider->state_dir, "notes", provider->adapter->name,
                           provider->config->name, NULL);
}

static char *
path_of (DfsProvider *provider, const char *id)
{
  g_autofree char *folder = folder_of (provider);
  return g_strconcat (folder, "/", id, SUFFIX, NULL);
}

gboolean
dfs_notes_write (DfsProvider *provider, const char *id, json_object *note, GError **error)
{
  g_autofree char *folder = folder_of (provider);
  g_autofree char *path = path_of (provider, id);
  if (g_mkdir_with_parents (folder, 0700) != 0)
    return dfs_fail_errno (error, errno, "Cannot make %s", folder);
  dfs_json_set_int (note, "version", NOTE_VERSION);
  return g_file_set_contents_full (path, dfs_json_text (note), -1, G_FILE_SET_CONTENTS_CONSISTENT,
                                   0600, error);
}

json_object *
dfs_notes_read (DfsProvider *provider, const char *id)
{
  g_autofree char *path = path_of (provider, id);
  g_autofree char *text = NULL;
  gsize length = 0;
  if (!g_file_get_contents (path, &text, &length, NULL))
    return NULL;

  g_autoptr (json_object) note = dfs_json_parse (text, length);
  gint64 version = dfs_json_get_int (note, "version", 0);
  if (version > NOTE_VERSION)
    g_message ("Ignoring %s, which a newer differentlyfs wrote. Upgrade this one.", path);
  return version == NOTE_VERSION ? g_steal_pointer (&note) : NULL;
}

void
dfs_notes_remove (DfsProvider *provider, const char *id)
{
  g_autofree char *path = path_of (provider, id);
  (void) g_unlink (path);
}

GStrv
dfs_notes_list (DfsProvider *provider)
{
  g_autofree char *folder = folder_of (provider);
  g_autoptr (GDir) dir = g_dir_open (folder, 0, NULL);
  GPtrArray *ids = g_ptr_array_new ();
  for (const char *name; dir != NULL && (name = g_dir_read_name (dir)) != NULL;)
    if (g_str_has_suffix (name, SUFFIX))
      g_ptr_array_add (ids, g_strndup (name, strlen (name) - strlen (SUFFIX)));
  g_ptr_array_add (ids, NULL);
  return (GStrv) g_ptr_array_free (ids, FALSE);
}

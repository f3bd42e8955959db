#include "pool/ttls.h"

#include <glib/gstdio.h>

#include "base/clock.h"
#include "base/report.h"

enum
{
  KEPT_SECONDS = 30 * 24 * 3600, /* past its end, for a sandbox that went with nothing mounted */
};

struct DfsTtls
{
  DfsProvider *provider;
  DfsNotes *notes;
};

DfsTtls *
dfs_ttls_new (DfsProvider *provider)
{
  DfsTtls *self = g_new (DfsTtls, 1);
  *self = (DfsTtls){ provider, dfs_notes_new (provider->state_dir, "ttl") };
  return self;
}

void
dfs_ttls_free (DfsTtls *self)
{
  dfs_notes_free (self->notes);
  g_free (self);
}

/* The pool's name is no part of it, so that a TTL holds when its pool is renamed. */
static char *
key_of (DfsTtls *self, const char *id)
{
  g_autofree char *text = g_strconcat (self->provider->adapter->name, " ", id, NULL);
  return g_compute_checksum_for_string (G_CHECKSUM_SHA256, text, -1);
}

static gint64
read_end (DfsTtls *self, const char *key)
{
  g_autoptr (json_object) note = dfs_notes_read (self->notes, key);
  return dfs_json_get_int (note, "expires", 0);
}

static gboolean
write_end (DfsTtls *self, const char *key, json_object *note, gint64 end)
{
  dfs_json_set_int (note, "expires", end);
  g_autoptr (GError) failure = NULL;
  if (dfs_notes_write (self->notes, key, note, &failure))
    return TRUE;
  g_prefix_error (&failure, "Cannot record a TTL: ");
  dfs_report (self->provider->config->name, NULL, failure);
  return FALSE;
}

/* The first format was an empty file under the same key, with the end as its mtime. */
static void
convert_empty_files (DfsTtls *self)
{
  g_autofree char *top = g_build_filename (self->provider->state_dir, "ttl", NULL);
  g_autofree char *folder = g_build_filename (top, "v1", NULL);
  g_autoptr (GDir) dir = g_dir_open (folder, 0, NULL);
  if (dir == NULL)
    return;
  for (const char *key; (key = g_dir_read_name (dir)) != NULL;)
    {
      g_autofree char *path = g_build_filename (folder, key, NULL);
      g_autoptr (json_object) note = json_object_new_object ();
      GStatBuf status;
      if (g_stat (path, &status) == 0
          && (read_end (self, key) != 0 || write_end (self, key, note, status.st_mtime)))
        (void) g_unlink (path);
    }
  (void) g_rmdir (folder);
  (void) g_rmdir (top);
}

void
dfs_ttls_tidy (DfsTtls *self)
{
  convert_empty_files (self);
  g_auto (GStrv) keys = dfs_notes_list (self->notes);
  for (char **key = keys; *key != NULL; key++)
    {
      gint64 end = read_end (self, *key);
      if (end != 0 && end < dfs_real_time () / G_USEC_PER_SEC - KEPT_SECONDS)
        dfs_notes_remove (self->notes, *key);
    }
}

void
dfs_ttls_remember (DfsTtls *self, const char *id, guint ttl)
{
  const DfsProvider *provider = self->provider;
  g_autofree char *key = key_of (self, id);
  g_autoptr (json_object) note = json_object_new_object ();
  dfs_json_set_string (note, "id", id);
  dfs_json_set_string (note, "adapter", provider->adapter->name);
  dfs_json_set_string (note, "pool", provider->config->name);
  dfs_json_set_string (note, "installation", provider->config->installation);
  write_end (self, key, note, dfs_real_time () / G_USEC_PER_SEC + ttl);
}

void
dfs_ttls_forget (DfsTtls *self, const char *id)
{
  g_autofree char *key = key_of (self, id);
  dfs_notes_remove (self->notes, key);
}

gint64
dfs_ttls_get_end (DfsTtls *self, const char *id)
{
  g_autofree char *key = key_of (self, id);
  return read_end (self, key);
}

static gboolean
says (json_object *note, const char *key, const char *value)
{
  return g_strcmp0 (dfs_json_get_string (note, key), value) == 0;
}

GStrv
dfs_ttls_list (DfsTtls *self)
{
  const DfsProvider *provider = self->provider;
  g_autoptr (GStrvBuilder) ids = g_strv_builder_new ();
  g_auto (GStrv) keys = dfs_notes_list (self->notes);
  for (char **key = keys; *key != NULL; key++)
    {
      g_autoptr (json_object) note = dfs_notes_read (self->notes, *key);
      const char *id = dfs_json_get_string (note, "id");
      if (id != NULL && says (note, "adapter", provider->adapter->name)
          && says (note, "pool", provider->config->name)
          && says (note, "installation", provider->config->installation))
        g_strv_builder_add (ids, id);
    }
  return g_strv_builder_end (ids);
}

#include "base/config/installation.h"

#include "base/config/config.h"
#include "base/config/files.h"

#define FORMAT_VERSION "1"

enum
{
  MAX_LENGTH = 18,
  HASH_LENGTH = 8,
};

gboolean
dfs_installation_is_valid (const char *name)
{
  return dfs_name_is_valid (name) && strlen (name) <= MAX_LENGTH;
}

/* Names at the providers contain this, so the recipe must never change. */
static char *
derive (void)
{
  g_autofree char *both = g_strconcat (g_get_user_name (), "@", g_get_host_name (), NULL);
  g_autofree char *hash = g_compute_checksum_for_string (G_CHECKSUM_SHA256, both, -1);
  GString *name = g_string_new (NULL);
  for (const char *at = g_get_user_name (); *at != '\0'; at++)
    if (g_ascii_isalnum (*at) && name->len < MAX_LENGTH - HASH_LENGTH - 1)
      g_string_append_c (name, g_ascii_tolower (*at));
  if (name->len > 0)
    g_string_append_c (name, '-');
  g_string_append_len (name, hash, HASH_LENGTH);
  return g_string_free (name, FALSE);
}

/* Machines that share a home directory each have a file of their own. */
static char *
dup_path (void)
{
  g_autofree char *machine = NULL;
  g_file_get_contents ("/etc/machine-id", &machine, NULL, NULL);
  g_autofree char *text = g_strconcat ("differently ", machine, NULL);
  g_autofree char *hash = g_compute_checksum_for_string (G_CHECKSUM_SHA256, text, -1);
  g_autofree char *state_dir = dfs_config_default_state_dir ();
  return g_strdup_printf ("%s/installation/%.16s", state_dir, hash);
}

/* Returns: (transfer full) (nullable): the second word, which every version has */
static char *
read_kept (const char *path)
{
  g_autofree char *text = NULL;
  if (!g_file_get_contents (path, &text, NULL, NULL))
    return NULL;
  g_auto (GStrv) words = g_strsplit_set (text, " \n", 3);
  return g_strv_length (words) > 1 && dfs_installation_is_valid (words[1]) ? g_strdup (words[1])
                                                                           : NULL;
}

char *
dfs_installation_dup_default (void)
{
  g_autofree char *path = dup_path ();
  return read_kept (path) ?: derive ();
}

void
dfs_installation_keep_default (const char *name)
{
  g_autofree char *path = dup_path ();
  g_autofree char *kept = read_kept (path);
  g_autofree char *folder = g_path_get_dirname (path);
  g_autofree char *line = g_strconcat (FORMAT_VERSION " ", name, "\n", NULL);
  if (kept == NULL && dfs_make_folder (folder, NULL))
    dfs_replace_file (path, line, strlen (line), 0600, NULL);
}

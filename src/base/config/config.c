/* Finds the configuration file and turns its sections into pools. */
#include "base/config/config.h"

#include "base/config/gateways.h"
#include "base/config/installation.h"
#include "base/config/keys.h"
#include "base/config/yaml-mistakes.h"
#include "base/config/yaml-syntax.h"
#include "base/error.h"

#include <errno.h>
#include <sys/stat.h>

#define SYSTEM_DIR "/etc/differently"
#define FORMAT_VERSION "1"

static gboolean
is_absent (const char *path)
{
  struct stat status;
  return lstat (path, &status) != 0 && (errno == ENOENT || errno == ENOTDIR || errno == EACCES);
}

void
dfs_config_free (DfsConfig *self)
{
  g_free (self->file);
  g_free (self->installation);
  g_ptr_array_unref (self->gateways);
  g_ptr_array_unref (self->pools);
  g_free (self);
}

DfsPoolConfig *
dfs_config_find_pool (const DfsConfig *self, const char *name)
{
  for (guint i = 0; i < self->pools->len; i++)
    if (g_str_equal (((DfsPoolConfig *) self->pools->pdata[i])->name, name))
      return self->pools->pdata[i];
  return NULL;
}

static DfsConfig *
config_new (const char *file)
{
  DfsConfig *self = g_new0 (DfsConfig, 1);
  self->file = g_strdup (file);
  self->installation = dfs_installation_dup_default ();
  self->gateways = dfs_gateways_new ();
  self->pools = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_pool_config_unref);
  return self;
}

static DfsPoolConfig *
add_pool (DfsConfig *self, const char *name, const char *adapter)
{
  DfsPoolConfig *pool = dfs_pool_config_new (self->installation, name, adapter);
  g_ptr_array_unref (pool->gateways);
  pool->gateways = g_ptr_array_ref (self->gateways);
  g_ptr_array_add (self->pools, pool);
  return pool;
}

static void
add_built_in (DfsConfig *self, const char *adapter)
{
  add_pool (self, adapter, adapter);
}

/* A heading and the settings under it. */
typedef struct
{
  const DfsConfigLine *heading;
  DfsConfigLine **settings;
  guint count;
} Section;

static gboolean
next_section (GPtrArray *lines, guint *inout_index, Section *section)
{
  if (*inout_index >= lines->len)
    return FALSE;
  DfsConfigLine **all = (DfsConfigLine **) lines->pdata;
  *section = (Section){ all[*inout_index], all + *inout_index + 1, 0 };
  while (++*inout_index < lines->len && all[*inout_index]->section == NULL)
    section->count++;
  return TRUE;
}

static gboolean
is_general (const Section *section)
{
  return g_ascii_strcasecmp (section->heading->section, "differently") == 0;
}

/* Returns the line on which @name was seen before, or 0. */
static guint
note_name (GHashTable *seen, const char *name, const DfsConfigLine *line)
{
  guint earlier = GPOINTER_TO_UINT (g_hash_table_lookup (seen, name));
  g_hash_table_insert (seen, g_strdup (name), GUINT_TO_POINTER (line->number));
  return earlier;
}

static gboolean
read_general (DfsConfig *self, const DfsConfigLine *line, GHashTable *seen, GError **error)
{
  g_autofree char *key = dfs_config_fold_key (line->key);
  g_autofree char *where =
      g_strdup_printf ("%s, line %u, %skey %s", self->file, line->number,
                       dfs_config_is_yaml (self->file) ? "" : "[differently], ", line->key);
  if (note_name (seen, key, line) != 0)
    return dfs_fail (error, DFS_ERROR_CONFIG, "Keep one of them", "%s: it is set twice", where);
  if (g_str_equal (key, "version"))
    return g_str_equal (line->value, FORMAT_VERSION)
           || dfs_fail (error, DFS_ERROR_CONFIG, "Upgrade differentlyfs if the file is newer",
                        "%s: the file has version '%s', and this release reads version %s", where,
                        line->value, FORMAT_VERSION);
  if (!g_str_equal (key, "installation"))
    return dfs_fail (error, DFS_ERROR_CONFIG,
                     "This section takes installation and version; put a pool's keys under "
                     "[pool NAME]",
                     "%s: unknown key", where);
  if (!dfs_installation_is_valid (line->value))
    return dfs_fail (error, DFS_ERROR_CONFIG,
                     "Use 1 to 18 letters, digits, '.', '_' and '-', with a letter or digit first",
                     "%s: '%s' is not a valid name", where, line->value);
  g_free (self->installation);
  self->installation = g_strdup (line->value);
  return TRUE;
}

static gboolean
read_settings (DfsPoolConfig *pool, const Section *section, GError **error)
{
  for (guint i = 0; i < section->count; i++)
    {
      const DfsConfigLine *line = section->settings[i];
      g_autofree char *key = dfs_config_fold_key (line->key);
      guint earlier = note_name (pool->lines, key, line);
      if (earlier != 0)
        return dfs_pool_config_fail (pool, line->key, error, "Keep one of them",
                                     "it is set twice, on lines %u and %u", earlier, line->number);
      if (!dfs_pool_config_set (pool, line->key, line->value, error))
        return FALSE;
    }

  if (pool->adapter == NULL)
    return dfs_pool_config_fail (pool, "adapter", error,
                                 "Add a line such as adapter=local; 'differently check' lists the "
                                 "adapters",
                                 "it is missing");
  if (g_hash_table_contains (pool->lines, "trust"))
    return TRUE;
  pool->trust = DFS_TRUST_PRIVATE;
  return g_str_equal (pool->adapter, "local")
         || dfs_pool_config_fail (pool, "trust", error,
                                  "Add trust=external if others run the sandboxes, or "
                                  "trust=private if they stay on your own infrastructure",
                                  "it is missing");
}

/* Reads a pool or a gateway. @seen has "pool NAME" or "gateway NAME" for each earlier one. */
static gboolean
read_named (DfsConfig *self, const Section *section, GHashTable *seen, GError **error)
{
  const DfsConfigLine *heading = section->heading;
  g_auto (GStrv) parts = g_regex_split_simple ("^(pool|gateway)\\s+([\"']?)(.*)\\2$",
                                               heading->section, G_REGEX_CASELESS, 0);
  if (g_strv_length (parts) < 4)
    return dfs_fail (error, DFS_ERROR_CONFIG, "Write [pool NAME], [gateway NAME] or [differently]",
                     "%s, line %u: unknown section [%s]", self->file, heading->number,
                     heading->section);
  gboolean is_pool = g_ascii_strcasecmp (parts[1], "pool") == 0;
  const char *kind = is_pool ? "pool" : "gateway";
  const char *name = parts[3];
  if (!dfs_name_is_valid (name))
    return dfs_fail (error, DFS_ERROR_CONFIG,
                     "Use 1 to 40 letters, digits, '.', '_' and '-', with a letter or digit first",
                     "%s, line %u: '%s' is not a valid name for a %s", self->file, heading->number,
                     name, kind);
  g_autofree char *title = g_strjoin (" ", kind, name, NULL);
  guint earlier = note_name (seen, title, heading);
  if (earlier != 0)
    return dfs_fail (error, DFS_ERROR_CONFIG,
                     !is_pool ? "Give each gateway a name of its own"
                     : dfs_config_is_yaml (self->file)
                         ? "Give each pool a name of its own"
                         : "Give each pool one [pool NAME] section with a name of its own",
                     "%s: duplicate %s: it is defined twice, on lines %u and %u", self->file, title,
                     earlier, heading->number);
  if (!is_pool)
    return dfs_gateways_define (self->gateways, self->file, name, heading, section->settings,
                                section->count, error);

  DfsPoolConfig *pool = add_pool (self, name, NULL);
  pool->file = g_strdup (self->file);
  pool->line = heading->number;
  return read_settings (pool, section, error);
}

static gboolean
read_sections (DfsConfig *self, GPtrArray *lines, GError **error)
{
  const DfsConfigLine *first = lines->len > 0 ? lines->pdata[0] : NULL;
  if (first != NULL && first->section == NULL)
    return dfs_fail (error, DFS_ERROR_CONFIG, DFS_CONFIG_EXAMPLE,
                     "%s, line %u: a key comes before any section", self->file, first->number);

  /* [differently] may come last, but its version and installation apply to every pool. */
  Section section;
  g_autoptr (GHashTable) seen = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  for (guint index = 0; next_section (lines, &index, &section);)
    for (guint i = 0; is_general (&section) && i < section.count; i++)
      if (!read_general (self, section.settings[i], seen, error))
        return FALSE;

  g_hash_table_remove_all (seen);
  for (guint index = 0; next_section (lines, &index, &section);)
    if (!is_general (&section) && !read_named (self, &section, seen, error))
      return FALSE;
  if (!g_hash_table_contains (seen, "pool local"))
    add_built_in (self, "local");
  return TRUE;
}

DfsConfig *
dfs_config_parse (const char *file, const char *text, gsize length, GError **error)
{
  g_autoptr (DfsConfig) self = config_new (file ?: "pools.conf");
  g_autoptr (GPtrArray) lines =
      (dfs_config_is_yaml (self->file) ? dfs_config_split_yaml
                                       : dfs_config_split) (self->file, text, length, error);
  if (lines != NULL && read_sections (self, lines, error))
    return g_steal_pointer (&self);
  g_autofree char *yaml =
      dfs_config_is_yaml (self->file) ? dfs_config_decode (self->file, text, length, NULL) : NULL;
  if (yaml != NULL)
    dfs_yaml_blame_line (self->file, yaml, error);
  return NULL;
}

static DfsConfig *
config_from_environment (void)
{
  DfsConfig *self = config_new (NULL);
  add_built_in (self, "local");
  if (*(g_getenv ("E2B_API_KEY") ?: "") != '\0')
    add_built_in (self, "e2b");
  if (*(g_getenv ("DAYTONA_API_KEY") ?: "") != '\0')
    add_built_in (self, "daytona");
  return self;
}

/* Returns: (transfer full) (nullable) */
static char *
find_in (const char *folder)
{
  g_autofree char *ini = g_build_filename (folder, "pools.conf", NULL);
  g_autofree char *yaml = g_build_filename (folder, "pools.yaml", NULL);
  if (is_absent (ini))
    return is_absent (yaml) ? NULL : g_steal_pointer (&yaml);
  if (!is_absent (yaml))
    g_warning (
        "%s has both pools.conf and pools.yaml. Only pools.conf was read; remove one of them.",
        folder);
  return g_steal_pointer (&ini);
}

char *
dfs_config_find_file (void)
{
  g_autofree char *users = dfs_config_default_file ();
  g_autofree char *folder = g_path_get_dirname (users);
  return find_in (folder) ?: find_in (SYSTEM_DIR);
}

static DfsConfig *
load (const char *file, GError **error)
{
  g_autofree char *found = file == NULL ? dfs_config_find_file () : NULL;
  file = file ?: found;
  if (file == NULL)
    return config_from_environment ();

  g_autofree char *absolute = g_canonicalize_filename (file, NULL);
  g_autoptr (GBytes) text = dfs_config_read (absolute, error);
  if (text == NULL)
    return NULL;
  return dfs_config_parse (absolute, g_bytes_get_data (text, NULL), g_bytes_get_size (text), error);
}

DfsConfig *
dfs_config_load (const char *file, GError **error)
{
  DfsConfig *self = load (file, error);
  g_autofree char *fallback = dfs_installation_dup_default ();
  if (self != NULL && g_str_equal (self->installation, fallback))
    dfs_installation_keep_default (fallback);
  return self;
}

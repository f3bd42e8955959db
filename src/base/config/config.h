/* The pools of a configuration file. */
#pragma once

#include <glib.h>

typedef enum
{
  DFS_TRUST_PRIVATE,
  DFS_TRUST_EXTERNAL,
} DfsTrust;

/* Immutable once loaded. A number that is not set is 0. */
typedef struct
{
  char *file;        /* for messages; NULL for a pool that no file defines */
  guint line;        /* likewise: of its heading */
  GHashTable *lines; /* and of each key, in lower case */
  char *installation;
  char *name;
  char *adapter;
  DfsTrust trust;
  guint max_concurrency;
  guint ttl;
  char *root;
  GHashTable *env; /* variable name to value */
  guint exec_timeout;
  guint idle_pause;
  guint max_output_chars;
  char *credentials_file; /* from credentials.file, or the file of credentials.secret */
  guint requests_per_minute;
  guint max_command_bytes;
  guint max_reply_bytes;
  GPtrArray *gateways; /* of DfsGateway: all that are defined, whether the pool names them or not */
  GHashTable *extra;   /* every other key, in lower case, to its value: the adapter's */
} DfsPoolConfig;

typedef struct
{
  char *file; /* NULL if none was found */
  char *installation;
  GPtrArray *gateways;
  GPtrArray *pools; /* of DfsPoolConfig, in the file's order */
} DfsConfig;

/* Returns: (transfer full) (nullable): the file in the default places */
char *dfs_config_find_file (void);
/* @file: (nullable): %NULL searches the default places, where having no file is fine */
DfsConfig *dfs_config_load (const char *file, GError **error);
/* As dfs_config_load(), from memory; @file only names the text in messages. */
DfsConfig *dfs_config_parse (const char *file, const char *text, gsize length, GError **error);
void dfs_config_free (DfsConfig *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsConfig, dfs_config_free)
/* Returns: (transfer none) (nullable) */
DfsPoolConfig *dfs_config_find_pool (const DfsConfig *self, const char *name);

/* A pool with no keys, such as `differently check` tries for an adapter that is not configured. */
DfsPoolConfig *dfs_pool_config_new (const char *installation, const char *name,
                                    const char *adapter);
DfsPoolConfig *dfs_pool_config_ref (DfsPoolConfig *self);
void dfs_pool_config_unref (DfsPoolConfig *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsPoolConfig, dfs_pool_config_unref)

gboolean dfs_pool_config_equal (const DfsPoolConfig *a, const DfsPoolConfig *b);

/* An adapter's key, in any letter case. Returns %NULL if it is absent or empty. */
const char *dfs_pool_config_get (const DfsPoolConfig *self, const char *key);
/* Likewise, as a new absolute path: ~/ is the home, and a relative one starts beside the file. */
char *dfs_pool_config_dup_path (const DfsPoolConfig *self, const char *key);
/* Leaves @inout_value alone if the key is absent. */
gboolean dfs_pool_config_get_bool (const DfsPoolConfig *self, const char *key,
                                   gboolean *inout_value, GError **error);
/* Fails for a key that is not in @known, a %NULL-ended list, and suggests the nearest. */
gboolean dfs_pool_config_check_keys (const DfsPoolConfig *self, const char *const *known,
                                     GError **error);
/* Sets %DFS_ERROR_CONFIG with the file, the pool and @key before the cause. Returns %FALSE. */
gboolean dfs_pool_config_fail (const DfsPoolConfig *self, const char *key, GError **error,
                               const char *remedy, const char *format, ...) G_GNUC_PRINTF (5, 6);

/* [A-Za-z0-9][A-Za-z0-9._-]{0,39}: the rule for pools, sandboxes, snapshots and secrets. */
gboolean dfs_name_is_valid (const char *name);
gboolean dfs_variable_name_is_valid (const char *name);

/* Each returns a new string. */
/* ~/ is the home, and a relative @path starts beside the configuration @file, which is nullable. */
char *dfs_config_resolve_path (const char *file, const char *path);
char *dfs_config_default_file (void);
char *dfs_config_default_state_dir (void);
char *dfs_config_secret_file (const char *name);

/* What the subcommands share: their description, their options and their way of failing. */
#pragma once

#include "pool/pools.h"

enum
{
  DFS_EXIT_USAGE = 2,
  DFS_EXIT_NOT_RUN = 125, /* our own failure in exec and run, apart from the command's codes */
};

typedef struct DfsCommand DfsCommand;

struct DfsCommand
{
  const char *name; /* one word or several */
  const char *synopsis;
  const char *summary;
  const char *examples;
  gboolean wraps; /* its first word that is no option starts another command */
  /* Returns the exit code. @args starts with the last word of the name. */
  int (*main) (const DfsCommand *self, char **args);
};

extern const DfsCommand dfs_command_cp;
extern const DfsCommand dfs_command_audit, dfs_command_push, dfs_command_pull;
extern const DfsCommand dfs_command_check, dfs_command_ls, dfs_command_attach, dfs_command_detach,
    dfs_command_exec, dfs_command_shell, dfs_command_unmount, dfs_command_run, dfs_command_mcp,
    dfs_command_secret_put, dfs_command_pool_add, dfs_command_pool_list, dfs_command_pool_remove,
    dfs_command_gcp_setup, dfs_command_create, dfs_command_rm, dfs_command_ctl, dfs_command_diff;
extern const DfsCommand dfs_command_info, dfs_command_jobs, dfs_command_logs, dfs_command_reload,
    dfs_command_pool_set;

/* The options that every command takes, before or after its name. */
typedef struct
{
  char *config_file;
  char *state_dir;
  gboolean debug;
  _Atomic gboolean reports; /* print what a mount would list in errors, since no call returns it */
} DfsCommonOptions;

extern DfsCommonOptions dfs_common_options;
extern const GOptionEntry dfs_common_entries[];

/**
 * dfs_command_parse:
 * @entries: (nullable): its own options, which hide common ones of the same name
 *
 * Exits after --help.
 *
 * Returns: (transfer full): from @least to @most words; or %NULL, having said what is wrong
 */
GStrv dfs_command_parse (const DfsCommand *self, char **args, const GOptionEntry *entries,
                         guint least, guint most);

/* These check an option's text, which is %NULL if it was left out, and say what is wrong with it.
 */
gboolean dfs_command_take_duration (const DfsCommand *self, const char *option, const char *text,
                                    double *out_seconds);
gboolean dfs_command_take_seconds (const DfsCommand *self, const char *option, const char *text,
                                   guint *out_seconds);
gboolean dfs_command_check_name (const DfsCommand *self, const char *name);
/* Shortens POOL/NAME or POOL/@NAME in @word to NAME. POOL must be @inout_pool, or becomes it. */
gboolean dfs_command_take_name (const DfsCommand *self, char *word, gboolean is_snapshot,
                                char **inout_pool);
/* Returns: (transfer full): name to value */
GHashTable *dfs_command_take_env (const DfsCommand *self, char **assignments);
GOptionEntry dfs_env_option (GStrv *assignments);

/* The options of each command that makes a sandbox. */
typedef struct
{
  char *from;
  char *template;
  char *ttl_text;
  guint ttl;
} DfsOrigin;

#define DFS_ORIGIN_OPTIONS(origin)                                                                 \
  { "from",                                                                                        \
    0,                                                                                             \
    0,                                                                                             \
    G_OPTION_ARG_FILENAME,                                                                         \
    &(origin)->from,                                                                               \
    "Start a new sandbox from this snapshot",                                                      \
    "SNAPSHOT" },                                                                                  \
      { "template",                                                                                \
        0,                                                                                         \
        0,                                                                                         \
        G_OPTION_ARG_FILENAME,                                                                     \
        &(origin)->template,                                                                       \
        "Start it from this template or image",                                                    \
        "T" },                                                                                     \
  {                                                                                                \
    "ttl", 0, 0, G_OPTION_ARG_FILENAME, &(origin)->ttl_text, "Let it expire after this long", "D"  \
  }

/* Sets its ttl, or says what is wrong. */
gboolean dfs_command_take_origin (const DfsCommand *self, DfsOrigin *origin);
/* Applies dfs_command_take_name() to its snapshot and to the sandbox @name, which is nullable, and
 * then requires a pool. */
gboolean dfs_command_take_pool (const DfsCommand *self, char **inout_pool, DfsOrigin *origin,
                                char *name);
void dfs_origin_clear (DfsOrigin *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC (DfsOrigin, dfs_origin_clear)

/* Likewise, for a #DfsNetworkOptions. */
#define DFS_LIST_OPTION(name, list, help, value)                                                   \
  {                                                                                                \
    name, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, list, help "; may be repeated", value                 \
  }
#define DFS_NETWORK_OPTIONS(network)                                                               \
  DFS_LIST_OPTION ("allow-host", &(network)->allow_hosts,                                          \
                   "Let it reach this host, and close the rest of its network", "HOST"),           \
      DFS_LIST_OPTION ("gateway", &(network)->gateways,                                            \
                       "Let it use this API, whose key stays on this machine", "NAME"),            \
      DFS_LIST_OPTION ("reverse", &(network)->reverses,                                            \
                       "Let its PORT lead to this machine's port LOCAL", "PORT[:LOCAL]")

/* Says what is wrong with the command line. Returns %DFS_EXIT_USAGE. */
int dfs_command_misused (const DfsCommand *self, const char *format, ...) G_GNUC_PRINTF (2, 3);

/* Prints a line on stderr, after the program's name. */
void dfs_say (const char *format, ...) G_GNUC_PRINTF (1, 2);
/* Prints the cause and the remedy, unless the user interrupted. Returns EXIT_FAILURE. */
int dfs_complain (const GError *error);

/* Returns: (transfer full): the state directory, as given or by default */
char *dfs_command_dup_state_dir (void);
/* Returns: (transfer full): the pool @name alone, checked */
DfsPools *dfs_command_open_pool (const char *name, DfsIntent intent, GError **error);

/* Calls @func for all @items side by side, so that one slow pool holds up no other. */
void dfs_for_each_at_once (GPtrArray *items, GThreadFunc func);

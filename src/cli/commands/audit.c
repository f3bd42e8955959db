/* differently audit. */
#include "base/wait.h"
#include "cli/target.h"
#include "pool/audit/line.h"
#include "pool/audit/reader.h"

#include <stdio.h>

#define FOLLOW_INTERVAL DFS_MILLISECONDS (200)

static int
print_events (DfsAuditReader *reader, gboolean as_json, gboolean follow)
{
  do
    {
      g_autoptr (GError) error = NULL;
      g_autoptr (GPtrArray) lines = dfs_audit_reader_next (reader, &error);
      if (lines == NULL)
        return dfs_complain (error);
      for (guint i = 0; i < lines->len; i++)
        {
          g_autofree char *text = dfs_audit_line_render (lines->pdata[i], as_json);
          if (text != NULL)
            puts (text);
        }
    }
  while (follow && fflush (stdout) == 0 && dfs_sleep (FOLLOW_INTERVAL, NULL, NULL));
  return EXIT_SUCCESS;
}

/* The log outlives a pool, so a name that the configuration lacks is only pointed out. */
static void
warn_of_unknown_pool (const char *name)
{
  g_autoptr (DfsConfig) config = dfs_config_load (dfs_common_options.config_file, NULL);
  if (config != NULL && dfs_config_find_pool (config, name) == NULL)
    dfs_say ("There is no pool '%s' now. 'differently audit' shows the events of all pools.", name);
}

static int
audit_main (const DfsCommand *self, char **args)
{
  gboolean follow = FALSE;
  gboolean as_json = FALSE;
  g_autofree char *since = NULL;
  const GOptionEntry entries[] = {
    { "follow", 'f', 0, G_OPTION_ARG_NONE, &follow, "Go on printing new events", NULL },
    { "since", 0, 0, G_OPTION_ARG_FILENAME, &since, "Leave out what is older than this", "D" },
    { "json", 0, 0, G_OPTION_ARG_NONE, &as_json, "Print a JSON object for each event", NULL },
    G_OPTION_ENTRY_NULL,
  };
  g_auto (GStrv) words = dfs_command_parse (self, args, entries, 0, 1);
  g_auto (DfsTarget) target = { 0 };
  double seconds = 0;
  if (words == NULL || !dfs_command_take_duration (self, "--since", since, &seconds)
      || (words[0] != NULL
          && !dfs_target_parse (&target, self, words[0], DFS_TARGET_POOL | DFS_TARGET_SANDBOX)))
    return DFS_EXIT_USAGE;
  if (target.pool_name != NULL)
    warn_of_unknown_pool (target.pool_name);

  gint64 now = dfs_real_time ();
  gint64 age = (gint64) MIN (seconds * G_USEC_PER_SEC, (double) now);
  const DfsAuditQuery query = { target.pool_name, target.name,
                                .since = since != NULL ? now - age : 0 };
  g_autofree char *state_dir = dfs_command_dup_state_dir ();
  g_autoptr (DfsAuditReader) reader = dfs_audit_reader_new (state_dir, &query);
  return print_events (reader, as_json, follow);
}

const DfsCommand dfs_command_audit = {
  .name = "audit",
  .synopsis = "[POOL[/NAME]] [-f] [--since D] [--json]",
  .summary = "Show what ran in sandboxes, and what they connected to",
  .examples = "  differently audit docker --since 1h\n"
              "  differently audit -f gcp/job1\n"
              "  differently audit --json | jq -r 'select(.event == \"exec\") | .command'\n",
  .main = audit_main,
};

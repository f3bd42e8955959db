/* serve-proxy FOLDER [PASSWORD]: serves the socket on stdin as the proxy of a sandbox, and prints
 * each event. FOLDER has pools.conf, and "hosts" with a rule on each line. */
#include <stdio.h>

#include "base/config/config.h"
#include "base/json.h"
#include "network/proxy/proxy.h"

static GStrv
dup_hosts (gpointer config G_GNUC_UNUSED)
{
  g_autofree char *text = NULL;
  g_assert_true (g_file_get_contents ("hosts", &text, NULL, NULL));
  return g_strsplit (text, "\n", -1);
}

static const DfsGateway *
find_gateway (gpointer config, const char *name, char **out_placeholder, GError **error)
{
  *out_placeholder = g_strdup ("placeholder");
  return dfs_gateways_find (((DfsConfig *) config)->gateways, name, error);
}

static void
note (gpointer config G_GNUC_UNUSED, const DfsProxyEvent *event)
{
  g_autoptr (json_object) line = json_object_new_object ();
  dfs_json_set_bool (line, "allowed", event->allowed);
  dfs_json_set_int (line, "status", event->status);
  dfs_json_set_string (line, "path", event->path);
  dfs_json_set_string (line, "error", event->failure != NULL ? event->failure->message : NULL);
  puts (dfs_json_text (line));
}

int
main (int argc, char **argv)
{
  g_assert_true (argc >= 2 && chdir (argv[1]) == 0);
  g_autoptr (DfsConfig) config = dfs_config_load ("pools.conf", NULL);
  g_assert_nonnull (config);
  const DfsProxyPolicy policy = { .sandbox = "pool/box",
                                  .password = argv[2],
                                  .port = 1,
                                  .dup_hosts = dup_hosts,
                                  .find_gateway = find_gateway,
                                  .note = note,
                                  .data = config };
  dfs_proxy_serve (&policy, STDIN_FILENO, NULL);
  return 0;
}

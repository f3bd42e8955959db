#include "job/relay/port.h"

#include "job/tied.h"

#include "job/relay/port.sh.h"

gboolean
dfs_port_check (DfsRunner *runner, guint port, guint64 listener, gboolean *out_has_relay,
                GCancellable *cancellable, GError **error)
{
  g_autofree char *body =
      g_strdup_printf ("dfs_check_port %04X %" G_GUINT64_FORMAT, port, listener);
  g_autofree char *word = dfs_runner_call (runner, port_sh, NULL, body, cancellable, error);
  if (word == NULL)
    return FALSE;
  if (g_str_equal (word, "loop"))
    return dfs_fail (
        error, DFS_ERROR_INVALID_REQUEST, "Connect to it as it is, or give another LOCAL",
        "The sandbox shares this machine's network, so its port %u is this machine's", port);
  if (g_str_equal (word, "none"))
    return dfs_fail (
        error, DFS_ERROR_UNSUPPORTED,
        "Install python3, perl, node, socat, nc or bash there, or use a template with one",
        "The sandbox has no program that can connect to a port");
  *out_has_relay = g_str_equal (word, "relay");
  return *out_has_relay || g_str_equal (word, "ok") || dfs_runner_fail (word, error);
}

gboolean
dfs_port_connect (DfsRunner *runner, DfsJob *job, GCancellable *cancellable, GError **error)
{
  g_autoptr (DfsProbe) probe = dfs_remote_probe (runner->remote, cancellable, error);
  if (probe == NULL)
    return FALSE;
  g_autoptr (GString) script = dfs_tied_begin_script (job, probe, port_sh);
  g_string_append_printf (script, "dfs_connect %u %04X", job->spec.port, job->spec.port);
  return dfs_tied_run (runner, job, script->str, cancellable, error);
}

#include "provider/adapters/kubernetes/stream.h"

#include "base/wait.h"
#include "provider/adapters/kubernetes/enter.sh.h"
#include "provider/adapters/kubernetes/kubectl.h"
#include "provider/adapters/kubernetes/pod.h"
#include "provider/adapters/kubernetes/pods.h"

#define LEAST_SILENCE DFS_SECONDS (10)

enum
{
  MARK_DIGITS = 16,
  MAX_GREETING_BYTES = 65536,
};

gint64
dfs_kube_get_silence (DfsProvider *provider)
{
  return MAX (provider->retry_timeout / 3, LEAST_SILENCE);
}

/* For a failure before the script was told to go on. */
static void
fail_not_run (GError **error, GError **failure)
{
  if (dfs_error_is (*failure, DFS_ERROR_OUTCOME_UNKNOWN))
    dfs_fail (error, DFS_ERROR_NOT_RUN, "Check the pod with 'kubectl exec'", "%s",
              (*failure)->message);
  else
    dfs_propagate (error, failure);
}

/* An exec goes to whichever pod has the name now. Our pods report their UID. An attached pod is the
 * right one if its UID still exists after the shell has started. */
static gboolean
check_identity (DfsKube *self, const char *id, const char *uid, GBytes *greeting,
                GCancellable *cancellable, GError **error)
{
  g_autofree char *claim = g_strconcat ("<", uid, NULL);
  if (g_str_has_suffix (g_bytes_get_data (greeting, NULL), claim))
    return TRUE;
  g_autoptr (DfsSandboxInfo) info = dfs_kube_look (self, id, TRUE, cancellable, error);
  return info != NULL;
}

static DfsPipes *
open_script (DfsProvider *provider, const char *id, const char *script, gboolean terminal,
             GCancellable *cancellable, GError **error)
{
  DfsKube *self = (DfsKube *) provider;
  g_autoptr (DfsPodId) parts = dfs_pod_id_parse (id, error);
  if (parts == NULL || !dfs_kube_choose_cluster (self, cancellable, error))
    return NULL;
  g_autofree char *mark = dfs_random_id (MARK_DIGITS);
  g_autofree char *container = g_strconcat ("--container=", parts->container, NULL);
  const char *words[] = { "exec",    "--stdin",  terminal ? "--tty" : "--tty=false",
                          container, parts->pod, "--",
                          "sh",      "-c",       enter_sh,
                          "sh",      mark,       script,
                          NULL };
  g_autoptr (DfsPipes) pipes = dfs_driver_open (&self->driver, words, terminal, error);
  if (pipes == NULL)
    return NULL;

  g_autofree char *end = g_strconcat (">", mark, NULL);
  DfsWatchdog watchdog = dfs_watchdog_start (dfs_kube_get_silence (provider), (DfsLiveness){ 0 });
  DfsExchange hello = { .until = end, .max_size = MAX_GREETING_BYTES, .watchdog = &watchdog };
  DfsExchange go_on = { "\n", 1, .max_size = G_MAXSIZE };
  g_autoptr (GError) failure = NULL;
  g_autoptr (GBytes) greeting = dfs_pipes_exchange (pipes, &hello, cancellable, &failure);
  g_autoptr (GBytes) sent =
      greeting != NULL && check_identity (self, id, parts->uid, greeting, cancellable, &failure)
          ? dfs_pipes_exchange (pipes, &go_on, cancellable, &failure)
          : NULL;
  /* If the pipes have ended, the caller notices and calls explain. */
  if (sent != NULL || dfs_pipes_have_ended (pipes))
    return g_steal_pointer (&pipes);
  dfs_pipes_kill (pipes);
  fail_not_run (error, &failure);
  return NULL;
}

DfsPipes *
dfs_kube_open (DfsProvider *provider, const char *id, const char *script, GCancellable *cancellable,
               GError **error)
{
  return open_script (provider, id, script, FALSE, cancellable, error);
}

DfsPipes *
dfs_kube_open_terminal (DfsProvider *provider, const char *id, const char *script,
                        GCancellable *cancellable, GError **error)
{
  return open_script (provider, id, script, TRUE, cancellable, error);
}

void
dfs_kube_explain (DfsProvider *provider, const char *id, const char *stderr_text,
                  GCancellable *cancellable, GError **error)
{
  DfsKube *self = (DfsKube *) provider;
  g_autoptr (GError) failure = NULL;
  g_autoptr (DfsSandboxInfo) info = dfs_kube_look (self, id, TRUE, cancellable, &failure);
  if (info != NULL)
    dfs_provider_note_stop (provider, info);
  if (info == NULL || !dfs_kube_check_running (info, &failure))
    {
      fail_not_run (error, &failure);
      return;
    }
  if (strstr (stderr_text, "executable file") != NULL && strstr (stderr_text, "not found") != NULL)
    {
      dfs_fail (error, DFS_ERROR_SANDBOX_FAILED, "Use an image with sh and the common tools",
                "Sandbox %s has no sh", info->name);
      return;
    }
  /* The pod runs, so only a refusal is final. Any other error means that its node is unreachable or
   * that the pod is ending. */
  dfs_kubectl.classify_failure (&self->driver, stderr_text, &failure);
  if (dfs_error_is (failure, DFS_ERROR_DENIED) || dfs_error_is (failure, DFS_ERROR_THROTTLED))
    dfs_propagate (error, &failure);
  else
    dfs_fail (error, DFS_ERROR_NOT_RUN, "Check the pod with 'kubectl exec'", "%s",
              failure->message);
}

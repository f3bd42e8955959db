#include "provider/adapters/kubernetes/kubectl.h"

#include "base/wait.h"

#define OWN_NAMESPACE_FILE "/var/run/secrets/kubernetes.io/serviceaccount/namespace"
#define CHOOSE_CLUSTER "Set the pool's kubeconfig and context, or give kubectl a current context"
#define LOG_IN "Log in to the cluster again, so that 'kubectl get pods' works"
#define CHECK_CLUSTER "Check the cluster and the network with 'kubectl get pods'"
#define CORRECT_POD "Correct the pool's keys or its podTemplate"
#define CHECK_KUBECTL "Use kubectl 1.29 or later, and remove that default from ~/.kube/kuberc"

/* The first pattern that matches decides. */
static const struct
{
  const char *pattern;
  DfsError code;
  const char *remedy;
} verdicts[] = {
  { "(NotFound): pods \"", DFS_ERROR_NOT_FOUND, NULL },
  { "(NotFound): networkpolicies", DFS_ERROR_NOT_FOUND, NULL },
  { "(Conflict): *UID in the precondition", DFS_ERROR_NOT_FOUND, NULL },
  { "(NotFound): namespaces \"", DFS_ERROR_CONFIG, "Create it, or set the pool's namespace" },
  { "(AlreadyExists)", DFS_ERROR_EXISTS, NULL },
  { "(Forbidden)*exceeded quota", DFS_ERROR_CAPACITY, NULL },
  { "(Forbidden)*serviceaccount \"default\" not found", DFS_ERROR_NOT_RUN, CHECK_CLUSTER },
  { "is forbidden: User *cannot ", DFS_ERROR_DENIED, DFS_KUBE_GRANT_ROLE },
  { "(Forbidden)", DFS_ERROR_INVALID_REQUEST, CORRECT_POD },
  { "(BadRequest)", DFS_ERROR_INVALID_REQUEST, CORRECT_POD },
  { " is invalid", DFS_ERROR_INVALID_REQUEST, CORRECT_POD },
  { "denied the request", DFS_ERROR_INVALID_REQUEST, CORRECT_POD },
  { "You must be logged in", DFS_ERROR_DENIED, LOG_IN },
  { "getting credentials", DFS_ERROR_DENIED, LOG_IN },
  { "Please enter Username", DFS_ERROR_DENIED, LOG_IN },
  { "x509: ", DFS_ERROR_CONFIG, "Correct the cluster's certificate in the kubeconfig" },
  { "Error in configuration", DFS_ERROR_CONFIG, CHOOSE_CLUSTER },
  { "error loading config file", DFS_ERROR_CONFIG, CHOOSE_CLUSTER },
  { "unknown flag", DFS_ERROR_CONFIG, CHECK_KUBECTL },
  { "error: *--raw", DFS_ERROR_CONFIG, CHECK_KUBECTL },
  { "(TooManyRequests)", DFS_ERROR_THROTTLED, NULL },
  { "The connection to the server *was refused", DFS_ERROR_NOT_RUN, CHECK_CLUSTER },
  { "dial tcp", DFS_ERROR_NOT_RUN, CHECK_CLUSTER },
  { "", DFS_ERROR_OUTCOME_UNKNOWN, CHECK_CLUSTER },
};

/* Returns: (transfer full): @stderr_text on one line, less kubectl's log and warnings */
static char *
summarize_stderr (const char *stderr_text)
{
  g_auto (GStrv) lines = g_strsplit (stderr_text, "\n", -1);
  GString *text = g_string_new (NULL);
  for (char **line = lines; *line != NULL; line++)
    if (*g_strstrip (*line) != '\0'
        && !g_regex_match_simple ("^([EWI]\\d{4} |Warning: )", *line, 0, 0))
      g_string_append_printf (text, "%s%s", text->len > 0 ? " " : "", *line);
  if (g_str_has_suffix (text->str, "."))
    g_string_truncate (text, text->len - 1);
  if (text->len == 0)
    g_string_append (text, "it failed and gave no reason");
  return g_string_free (text, FALSE);
}

static void
classify_failure (DfsDriver *driver G_GNUC_UNUSED, const char *stderr_text, GError **error)
{
  g_autofree char *text = summarize_stderr (stderr_text);
  for (gsize i = 0; i < G_N_ELEMENTS (verdicts); i++)
    {
      g_autofree char *pattern = g_strconcat ("*", verdicts[i].pattern, "*", NULL);
      if (g_pattern_match_simple (pattern, text))
        {
          dfs_fail (error, verdicts[i].code, verdicts[i].remedy, "kubectl: %s", text);
          return;
        }
    }
}

const DfsProgram dfs_kubectl = {
  .names = (const char *const[]){ "kubectl", NULL },
  .remedy = "Install kubectl, or set the key binary",
  .classify_failure = classify_failure,
};

gboolean
dfs_kube_name_is_valid (const char *name, gboolean dots)
{
  return name != NULL
         && g_regex_match_simple (dots ? "^[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?\\z"
                                       : "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?\\z",
                                  name, G_REGEX_RAW, 0);
}

static json_object *
find_entry (json_object *config, const char *list, const char *member, const char *name)
{
  json_object *entries = dfs_json_get (config, list, json_type_array);
  for (gsize i = 0; name != NULL && i < dfs_json_length (entries); i++)
    {
      json_object *entry = json_object_array_get_idx (entries, i);
      if (g_strcmp0 (dfs_json_get_string (entry, "name"), name) == 0)
        return dfs_json_get (entry, member, json_type_object);
    }
  return NULL;
}

static gboolean
choose_cluster (DfsKube *self, const char *server, const char *context, const char *namespace,
                GError **error)
{
  namespace = dfs_pool_config_get (self->driver.parent.config, "namespace") ?: namespace;
  if (!dfs_kube_name_is_valid (namespace, FALSE))
    return dfs_fail (error, DFS_ERROR_CONFIG, "Set the pool's namespace",
                     "'%s' is not the name of a namespace", namespace);
  if (context != NULL)
    dfs_driver_add_option (&self->driver, "--context=%s", context);
  dfs_driver_add_option (&self->driver, "--namespace=%s", namespace);
  self->server = g_strdup (server);
  self->context = g_strdup (context);
  self->namespace = g_strdup (namespace);
  return TRUE;
}

void
dfs_kube_remember_cluster (DfsKube *self)
{
  DFS_LOCK (&self->lock);
  if (self->is_remembered || self->context == NULL)
    return;
  const DfsProvider *provider = &self->driver.parent;
  g_autoptr (json_object) note = json_object_new_object ();
  dfs_json_set_string (note, "kubeconfig", dfs_pool_config_get (provider->config, "kubeconfig"));
  dfs_json_set_string (note, "context", self->context);
  dfs_json_set_string (note, "namespace", self->namespace);
  self->is_remembered = dfs_notes_write (provider->notes, self->scope, note, NULL);
}

/* Returns: (transfer full) (nullable): where the pool's pods are, unless its keys have moved it */
static json_object *
recall_cluster (DfsKube *self)
{
  const DfsProvider *provider = &self->driver.parent;
  g_autoptr (json_object) note = dfs_notes_read (provider->notes, self->scope);
  const char *context = dfs_pool_config_get (provider->config, "context");
  if (g_strcmp0 (dfs_json_get_string (note, "kubeconfig"),
                 dfs_pool_config_get (provider->config, "kubeconfig"))
          != 0
      || (context != NULL && g_strcmp0 (dfs_json_get_string (note, "context"), context) != 0))
    return NULL;
  return g_steal_pointer (&note);
}

/* Where it finds no cluster, kubectl would try localhost:8080. It never gets that far. */
static gboolean
read_kubeconfig (DfsKube *self, json_object *config, GError **error)
{
  const DfsPoolConfig *pool = self->driver.parent.config;
  g_autoptr (json_object) note = recall_cluster (self);
  const char *name = dfs_pool_config_get (pool, "context") ?: dfs_json_get_string (note, "context")
                     ?: dfs_json_get_string (config, "current-context");
  if (name == NULL || *name == '\0')
    {
      /* In a pod, kubectl uses that pod's service account. */
      const char *host = g_environ_getenv (self->driver.envp, "KUBERNETES_SERVICE_HOST");
      g_autofree char *own = NULL;
      if (host != NULL && dfs_pool_config_get (pool, "kubeconfig") == NULL
          && g_file_get_contents (OWN_NAMESPACE_FILE, &own, NULL, NULL))
        return choose_cluster (self, host, NULL, g_strstrip (own), error);
      return dfs_fail (error, DFS_ERROR_CONFIG, CHOOSE_CLUSTER, "kubectl has no current context");
    }

  json_object *context = find_entry (config, "contexts", "context", name);
  json_object *cluster =
      find_entry (config, "clusters", "cluster", dfs_json_get_string (context, "cluster"));
  const char *server = dfs_json_get_string (cluster, "server");
  if (context == NULL && note != NULL)
    return dfs_fail (error, DFS_ERROR_CONFIG, "Bring that context back, or set the pool's context",
                     "kubectl has no context '%s', where the pool's pods were made", name);
  if (server == NULL || *server == '\0')
    return dfs_fail (error, DFS_ERROR_CONFIG, CHOOSE_CLUSTER, "kubectl has no %s '%s'",
                     context == NULL ? "context" : "server for the context", name);
  const char *namespace =
      dfs_json_get_string (note, "namespace") ?: dfs_json_get_string (context, "namespace");
  return choose_cluster (self, server, name, namespace ?: "default", error);
}

gboolean
dfs_kube_choose_cluster (DfsKube *self, GCancellable *cancellable, GError **error)
{
  DFS_LOCK (&self->lock);
  if (self->namespace != NULL)
    return TRUE;
  DfsDriverCall call = { .words = (const char *[]){ "config", "view", "--output=json", NULL } };
  g_autoptr (GError) failure = NULL;
  g_autofree char *text = dfs_driver_try (&self->driver, &call, cancellable, &failure);
  if (text == NULL)
    return dfs_error_is_cancelled (failure) || dfs_error_is (failure, DFS_ERROR_CONFIG)
               ? dfs_propagate (error, &failure)
               : dfs_fail (error, DFS_ERROR_CONFIG, CHOOSE_CLUSTER, "%s", failure->message);
  g_autoptr (json_object) config = dfs_json_parse (text, strlen (text));
  return read_kubeconfig (self, config, error);
}

/* With --raw, kubectl makes just this request: no discovery, no schema and no paging. */
char *
dfs_kube_send (DfsKube *self, const DfsKubeRequest *request, GCancellable *cancellable,
               GError **error)
{
  if (!dfs_kube_choose_cluster (self, cancellable, error))
    return NULL;
  g_autofree char *path = g_strdup_printf (
      "--raw=/%s/namespaces/%s/%s%s%s%s%s",
      request->of_policies ? "apis/networking.k8s.io/v1" : "api/v1", self->namespace,
      request->of_policies ? "networkpolicies" : "pods", request->name != NULL ? "/" : "",
      request->name ?: "", request->query != NULL ? "?" : "", request->query ?: "");
  gboolean has_body = request->body != NULL;
  /* These override the defaults in the user's kuberc, which kubectl would refuse beside --raw. That
   * file is not switched off, since it may also restrict credential plugins. */
  const char *words[] = { request->verb,
                          path,
                          "--output=",
                          has_body ? "--filename=-" : NULL,
                          g_str_equal (request->verb, "delete") ? "--interactive=false" : NULL,
                          NULL };
  DfsDriverCall call = {
    .words = words,
    .input = has_body ? dfs_json_text (request->body) : NULL,
    .timeout = request->timeout,
    .repeatable = TRUE,
  };
  return (request->once ? dfs_driver_try : dfs_driver_run) (&self->driver, &call, cancellable,
                                                            error);
}

json_object *
dfs_kube_ask (DfsKube *self, const DfsKubeRequest *request, GCancellable *cancellable,
              GError **error)
{
  g_autofree char *text = dfs_kube_send (self, request, cancellable, error);
  if (text == NULL)
    return NULL;
  g_autoptr (json_object) pod = dfs_json_parse (text, strlen (text));
  if (dfs_json_get_string (dfs_json_get (pod, "metadata", json_type_object), "uid") != NULL)
    return g_steal_pointer (&pod);
  dfs_fail (error, DFS_ERROR_PROTOCOL, CHECK_CLUSTER, "kubectl's reply is not a pod");
  return NULL;
}

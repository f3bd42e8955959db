/* Calls of kubectl, and what its error messages mean. */
#pragma once

#include "provider/adapters/kubernetes/kubernetes.h"

#define DFS_KUBE_GRANT_ROLE                                                                        \
  "Ask for the role in doc/providers/kubernetes.md, or choose another namespace"

extern const DfsProgram dfs_kubectl;

/* Whether @name suits a namespace or a container, or with @dots a pod or a runtime class. */
gboolean dfs_kube_name_is_valid (const char *name, gboolean dots);

/* Must come before any call. Reads the kubeconfig with no network, and from then on keeps to its
 * context and namespace, so that `kubectl config use-context` does not move a mounted pool. */
gboolean dfs_kube_choose_cluster (DfsKube *self, GCancellable *cancellable, GError **error);
/* For a pool that has pods: later processes choose the same, unless its keys say otherwise. */
void dfs_kube_remember_cluster (DfsKube *self);

/* A request about the namespace's pods or network policies. Each is harmless to repeat. */
typedef struct
{
  const char *verb;  /* "get", "create" or "delete" */
  const char *name;  /* nullable */
  const char *query; /* nullable; already escaped */
  json_object *body; /* nullable */
  gboolean once;     /* makes a single attempt */
  gboolean of_policies;
  guint timeout; /* as in a #DfsDriverCall */
} DfsKubeRequest;

/* Returns: (transfer full): the reply's text */
char *dfs_kube_send (DfsKube *self, const DfsKubeRequest *request, GCancellable *cancellable,
                     GError **error);
/* Returns: (transfer full): the pod that it replies with */
json_object *dfs_kube_ask (DfsKube *self, const DfsKubeRequest *request, GCancellable *cancellable,
                           GError **error);

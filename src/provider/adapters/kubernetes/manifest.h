/* The pod that a sandbox is made as. */
#pragma once

#include "provider/adapters/kubernetes/kubernetes.h"

#define DFS_KUBE_SET_IMAGE "Set image to one with sh and the common tools, such as debian:12"

typedef struct
{
  const char *name;
  const char *image; /* nullable: overrides the pool's */
  guint ttl;
  gboolean is_copy; /* it waits for its files */
} DfsPodPlan;

/* Uses no network. Returns: (transfer full): the pool's podTemplate, with our parts added */
json_object *dfs_kube_build_manifest (DfsKube *self, const DfsPodPlan *plan,
                                      GCancellable *cancellable, GError **error);

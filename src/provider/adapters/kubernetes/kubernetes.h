/* Sandboxes as pods, through the user's kubectl. */
#pragma once

#include "provider/lib/process/driver.h"
#include "provider/lib/store/store.h"

typedef struct
{
  DfsDriver driver;
  DfsStore snapshots;
  char *scope; /* the label that this pool's pods have, and no others */

  /* The pool's keys, all nullable. */
  const char *image;
  const char *runtime_class;
  const char *cpus;
  char *memory;
  char *disk;
  char *pod_template;

  gboolean allow_egress;

  GMutex lock;     /* until the cluster is chosen; after that, none of this changes */
  char *namespace; /* NULL until then */
  char *context;   /* NULL in a pod */
  char *server;
  gboolean is_remembered; /* lock; the state directory has the context and the namespace */
} DfsKube;

extern const DfsAdapter dfs_adapter_kubernetes;

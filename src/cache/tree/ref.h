/* What code outside the cache knows of a node. A pointer is aligned to 8 bytes, names one file for
 * life, and keeps its cache alive. */
#pragma once

#include <glib.h>

typedef struct DfsNode DfsNode;

/* Ways to make the kernel forget, and to have it tell watchers. */
typedef struct
{
  /* Drops the node's data, and has dirty mapped pages sent. Called with no lock held; may block. */
  void (*drop_data) (DfsNode *node, gpointer data);
  /* Never blocks, and is called with the cache's lock held. */
  void (*drop_attrs) (DfsNode *node, gpointer data);
  /* Has the name looked up again. Called with no lock held; may wait for calls in @dir. */
  void (*expire_name) (DfsNode *dir, const char *name, gpointer data);
  /* There are events to take. Never blocks, and is called with the cache's lock held. */
  void (*tell_of_events) (gpointer data);
} DfsKernelHooks;

typedef enum
{
  DFS_EVENT_MADE,
  DFS_EVENT_WRITTEN,
  DFS_EVENT_MODE_CHANGED,
  DFS_EVENT_REMOVED,
} DfsEventKind;

/* A change by someone else. It references its nodes. */
typedef struct
{
  DfsEventKind kind;
  DfsNode *dir;
  DfsNode *node;
  char *name;
} DfsEvent;

DfsNode *dfs_node_ref (DfsNode *self);
void dfs_node_unref (DfsNode *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC (DfsNode, dfs_node_unref)

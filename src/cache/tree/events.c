#include "cache/tree/events.h"

enum
{
  MAX_EVENTS = 100000,
};

gboolean
dfs_node_is_watched (DfsNode *self)
{
  return g_hash_table_contains (self->tree->watched, self);
}

static void
event_clear (gpointer data)
{
  DfsEvent *self = data;
  dfs_node_unref (self->dir);
  dfs_node_unref (self->node);
  g_free (self->name);
}

static void
add_event (DfsNode *dir, const char *name, DfsNode *node, DfsEventKind kind)
{
  DfsTree *tree = dir->tree;
  if (tree->events == NULL)
    {
      tree->events = g_array_new (FALSE, FALSE, sizeof (DfsEvent));
      g_array_set_clear_func (tree->events, event_clear);
      tree->options.kernel->tell_of_events (tree->options.kernel_data);
    }
  if (tree->events->len == MAX_EVENTS)
    return;
  DfsEvent event = { kind, dfs_node_ref (dir), dfs_node_ref (node), g_strdup (name) };
  g_array_append_val (tree->events, event);
  if (tree->events->len < MAX_EVENTS)
    return;
  g_autoptr (GError) error = NULL;
  dfs_fail (&error, DFS_ERROR_SANDBOX_FAILED, "Have the watching program read the files again",
            "More than %d files changed at once, and watchers are not told of the rest",
            MAX_EVENTS);
  dfs_tree_report (tree, error);
}

/* It keeps changes in directories with no watch too, since we learn of a new watch a little late.
 */
void
dfs_dir_note_event (DfsNode *dir, const char *name, DfsNode *node, DfsEventKind kind)
{
  const DfsDir *state = dir->dir;
  gboolean is_news =
      state->news == DFS_NEWS_ALL
      || (state->news == DFS_NEWS_IF_KNOWN && (state->listed || state->asked_at != 0));
  if (g_hash_table_size (dir->tree->watched) > 0 && !dir->tree->closed && is_news)
    add_event (dir, name, node, kind);
}

void
dfs_node_note_event (DfsNode *self, DfsEventKind kind)
{
  for (GSList *link = self->names; link != NULL; link = link->next)
    {
      const DfsName *name = link->data;
      dfs_dir_note_event (name->dir, name->name, self, kind);
    }
}

void
dfs_dir_note_contents (DfsNode *dir)
{
  dir->dir->is_new_until = 0;
  dir->dir->news = DFS_NEWS_ALL;
  GHashTableIter iter;
  gpointer name;
  g_hash_table_iter_init (&iter, dir->dir->names);
  while (g_hash_table_iter_next (&iter, NULL, &name))
    dfs_dir_note_event (dir, ((DfsName *) name)->name, ((DfsName *) name)->node, DFS_EVENT_MADE);
}

GArray *
dfs_tree_take_events (DfsTree *self)
{
  return g_steal_pointer (&self->events);
}

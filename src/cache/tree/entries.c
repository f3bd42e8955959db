/* The names in directories, and the paths that they make. */
#include "cache/git/names.h"
#include "cache/tree/events.h"
#include "cache/tree/leases.h"
#include "cache/tree/order.h"

DfsNode *
dfs_dir_find (DfsNode *dir, const char *name)
{
  DfsName *found = g_hash_table_lookup (dir->dir->names, name);
  return found != NULL ? found->node : NULL;
}

GPtrArray *
dfs_dir_names (DfsNode *dir)
{
  GPtrArray *names = g_ptr_array_sized_new (g_hash_table_size (dir->dir->names));
  GHashTableIter iter;
  gpointer name;
  g_hash_table_iter_init (&iter, dir->dir->names);
  while (g_hash_table_iter_next (&iter, NULL, &name))
    g_ptr_array_add (names, name);
  return names;
}

GPtrArray *
dfs_dir_names_in_order (DfsNode *dir)
{
  GPtrArray *names = dfs_dir_names (dir);
  g_ptr_array_sort (names, dfs_name_compare_numbers);
  return names;
}

static void
note_git_dir (DfsNode *dir, const char *name)
{
  DfsGitName kind = dir->tree->git_dirs != NULL ? dfs_git_classify (name) : DFS_NAME_ORDINARY;
  g_autofree char *path =
      kind == DFS_NAME_HEAD || kind == DFS_NAME_STORE ? dfs_node_path (dir) : NULL;
  if (path != NULL)
    dfs_git_dirs_add (dir->tree->git_dirs, path);
}

void
dfs_dir_attach (DfsNode *dir, const char *name, DfsNode *node)
{
  DFS_ASSERT_LOCKED (&dir->tree->lock);
  gsize size = strlen (name) + 1;
  DfsName *entry = g_malloc (sizeof (DfsName) + size);
  entry->dir = dir;
  entry->id = ++dir->tree->last_name_id;
  entry->node = dfs_node_ref (node);
  memcpy (entry->name, name, size);
  g_hash_table_insert (dir->dir->names, entry->name, entry);
  node->names = g_slist_prepend (node->names, entry);
  note_git_dir (dir, name);
}

void
dfs_dir_detach (DfsNode *dir, const char *name)
{
  DFS_ASSERT_LOCKED (&dir->tree->lock);
  g_autofree DfsName *entry = g_hash_table_lookup (dir->dir->names, name);
  g_autoptr (DfsNode) node = entry->node;
  g_hash_table_remove (dir->dir->names, name);
  node->names = g_slist_remove (node->names, entry);
  if (node->names != NULL)
    return;
  dfs_node_forget_identity (node);
  dfs_node_forget_lease (node);
}

void
dfs_dir_move (DfsNode *dir, const char *name, DfsNode *new_dir, const char *new_name)
{
  const DfsName *old = g_hash_table_lookup (dir->dir->names, name);
  dfs_dir_attach (new_dir, new_name, old->node);
  ((DfsName *) old->node->names->data)->id = old->id;
  dfs_dir_detach (dir, name);
}

DfsNode *
dfs_dir_use (DfsNode *dir, const char *name)
{
  DfsName *found = g_hash_table_lookup (dir->dir->names, name);
  return found != NULL && dfs_node_use_name (found->node, found->id) ? found->node : NULL;
}

guint64
dfs_node_get_name_id (DfsNode *self)
{
  return self->names != NULL ? ((DfsName *) self->names->data)->id : 0;
}

gboolean
dfs_node_use_name (DfsNode *self, guint64 id)
{
  for (GSList *link = self->names; link != NULL; link = link->next)
    if (((DfsName *) link->data)->id == id)
      {
        self->names = g_slist_concat (link, g_slist_remove_link (self->names, link));
        return TRUE;
      }
  return FALSE;
}

gboolean
dfs_dir_is_losing_names (DfsNode *dir)
{
  return dir->dir->vacated != NULL && g_hash_table_size (dir->dir->vacated) > 0;
}

void
dfs_dir_lose_all (DfsNode *dir)
{
  g_autoptr (GPtrArray) names = dfs_dir_names (dir);
  for (guint i = 0; i < names->len; i++)
    dfs_dir_lose (dir, ((DfsName *) names->pdata[i])->name);
}

void
dfs_dir_lose (DfsNode *dir, const char *name)
{
  DfsNode *node = dfs_dir_find (dir, name);
  if (node->dir != NULL)
    dfs_dir_lose_all (node);
  if (node->dir != NULL || dfs_node_is_watched (dir) || dfs_node_is_watched (node))
    dfs_dir_note_event (dir, name, node, DFS_EVENT_REMOVED);
  dfs_node_end_lease (node);
  node->lost = node->names->next == NULL;
  node->lost_git_name |= !node->lost && dfs_git_classify (name) != DFS_NAME_ORDINARY;
  if (node->lost && node->mappable > 0)
    node->lost_at = dfs_node_path (node);
  dfs_dir_detach (dir, name);
}

void
dfs_dir_unlist (DfsNode *dir, gboolean recursive)
{
  if (dir->dir == NULL || dir->unborn)
    return;
  if (dir->dir->listed)
    dfs_dir_end_leases (dir);
  dir->dir->listed = FALSE;
  g_autoptr (GPtrArray) names = recursive ? dfs_dir_names (dir) : NULL;
  for (guint i = 0; names != NULL && i < names->len; i++)
    dfs_dir_unlist (((DfsName *) names->pdata[i])->node, TRUE);
}

void
dfs_node_distrust (DfsNode *self)
{
  self->ours_until = 0;
  self->base.ctime = 0;
  self->holes = 0;
  dfs_node_end_lease (self);
  dfs_dir_unlist (self, FALSE);
  for (GSList *link = self->names; link != NULL; link = link->next)
    dfs_dir_unlist (((DfsName *) link->data)->dir, FALSE);
}

void
dfs_node_forget_inodes (DfsNode *self)
{
  dfs_node_forget_identity (self);
  self->base.ino = 0;
  self->written_at = 0;
  if (self->opens > 0)
    self->born_by = DFS_ANY_TIME;
  dfs_dir_unlist (self, FALSE);
  g_autoptr (GPtrArray) names = self->dir != NULL ? dfs_dir_names (self) : NULL;
  for (guint i = 0; names != NULL && i < names->len; i++)
    dfs_node_forget_inodes (((DfsName *) names->pdata[i])->node);
}

void
dfs_dir_prune (DfsNode *dir)
{
  guint count = g_hash_table_size (dir->dir->names);
  g_autoptr (GPtrArray) names = dfs_dir_names (dir);
  for (guint i = 0; i < names->len; i++)
    {
      DfsName *name = names->pdata[i];
      DfsNode *node = name->node;
      if (node->dir != NULL)
        dfs_dir_prune (node);
      if (!dir->unborn && !dfs_node_is_watched (dir) && g_atomic_ref_count_compare (&node->refs, 1)
          && (node->dir == NULL || g_hash_table_size (node->dir->names) == 0))
        dfs_dir_detach (dir, name->name);
    }
  if (g_hash_table_size (dir->dir->names) == count)
    return;
  dfs_dir_unlist (dir, FALSE);
  dir->dir->news = DFS_NEWS_NONE;
}

char *
dfs_node_path (DfsNode *self)
{
  if (self->names == NULL && self != self->tree->root)
    return g_strdup (self->kept_as);
  gsize length = strlen (".");
  DfsNode *node = self;
  for (; node->names != NULL; node = dfs_node_parent (node))
    length += strlen ("/") + strlen (((DfsName *) node->names->data)->name);
  if (node != self->tree->root)
    return NULL;

  /* Filled from its end, as prepending would take quadratic time in a deep tree. */
  char *path = g_malloc0 (length + 1);
  for (node = self; node->names != NULL; node = dfs_node_parent (node))
    {
      const char *name = ((DfsName *) node->names->data)->name;
      gsize size = strlen (name);
      length -= size;
      /* NOLINTNEXTLINE(bugprone-not-null-terminated-result) */
      memcpy (path + length, name, size);
      path[--length] = '/';
    }
  path[0] = '.';
  return path;
}

char *
dfs_dir_path (DfsNode *dir, const char *name)
{
  g_autofree char *path = dfs_node_path (dir);
  return path != NULL ? g_strconcat (path, "/", name, NULL) : NULL;
}

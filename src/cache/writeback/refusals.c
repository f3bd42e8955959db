#include "cache/writeback/refusals.h"

typedef struct
{
  char *path;
  char *origin; /* nullable: the path that a refused rename should have left */
  GError *error;
  guint64 seq; /* of the latest refused change */
  DfsRefusedParts parts;
  guint64 file;           /* 0 for an earlier mount's */
  gboolean never_created; /* its creation was refused, so the sandbox has none of the file */
  gboolean unreported_eexist;
} Refusal;

struct DfsRefusals
{
  DfsQueue *queue;
  GHashTable *by_path;
};

static void
refusal_free (gpointer data)
{
  Refusal *self = data;
  g_free (self->path);
  g_free (self->origin);
  g_error_free (self->error);
  g_free (self);
}

DfsRefusals *
dfs_refusals_new (DfsQueue *queue)
{
  DfsRefusals *self = g_new0 (DfsRefusals, 1);
  self->queue = queue;
  self->by_path = g_hash_table_new_full (g_str_hash, g_str_equal, NULL, refusal_free);
  return self;
}

void
dfs_refusals_free (DfsRefusals *self)
{
  g_hash_table_unref (self->by_path);
  g_free (self);
}

/* Copies what @model points to. */
static void
insert (DfsRefusals *self, Refusal model)
{
  Refusal *refusal = g_memdup2 (&model, sizeof model);
  refusal->path = g_strdup (model.path);
  refusal->origin = g_strdup (model.origin);
  refusal->error = g_error_copy (model.error);
  g_hash_table_replace (self->by_path, refusal->path, refusal);
}

static void
store (DfsRefusals *self, const Refusal *refusal)
{
  dfs_journal_set_refusal (self->queue->journal, refusal->path,
                           &(DfsStoredRefusal){ refusal->error, refusal->seq, refusal->parts });
}

void
dfs_refusals_load (DfsRefusals *self, GHashTable *stored)
{
  GHashTableIter iter;
  gpointer path;
  gpointer value;
  g_hash_table_iter_init (&iter, stored);
  while (g_hash_table_iter_next (&iter, &path, &value))
    {
      const DfsStoredRefusal *each = value;
      insert (
          self,
          (Refusal){ .path = path, .error = each->error, .seq = each->seq, .parts = each->parts });
      /* This mount's changes must count as later. */
      self->queue->last_seq = MAX (self->queue->last_seq, each->seq);
    }
}

/* What the sandbox lacks if @change is refused. */
static DfsRefusedParts
parts_changed_by (const DfsChange *change)
{
  if (change->kind == DFS_CHANGE_UNLINK || change->kind == DFS_CHANGE_RMDIR)
    return DFS_REFUSED_REMOVAL;
  if (change->kind != DFS_CHANGE_ATTRS)
    return DFS_REFUSED_CONTENT;
  return ((change->flags & DFS_CHANGE_HAS_MODE) != 0 ? DFS_REFUSED_MODE : 0)
         | ((change->flags & DFS_CHANGE_HAS_MTIME) != 0 ? DFS_REFUSED_MTIME : 0);
}

/* The refused parts that no longer matter once @change has landed at their path. Only a change that
 * replaces the whole file makes up for lost bytes. A removal does not: `gzip log` has copied the
 * gap by then. */
static DfsRefusedParts
parts_superseded_by (const DfsChange *change)
{
  const DfsRefusedParts metadata = DFS_REFUSED_REMOVAL | DFS_REFUSED_MODE | DFS_REFUSED_MTIME;
  gboolean only_touches = (change->flags & DFS_CHANGE_IF_MISSING) != 0 && change->size == 0;
  switch (change->kind)
    {
    case DFS_CHANGE_PATCH:
    case DFS_CHANGE_APPEND:
      return 0;
    case DFS_CHANGE_ATTRS:
      return parts_changed_by (change);
    case DFS_CHANGE_UNLINK:
    case DFS_CHANGE_RMDIR:
      return metadata;
    default:
      return only_touches ? 0 : metadata | DFS_REFUSED_CONTENT;
    }
}

void
dfs_refusals_add (DfsRefusals *self, const DfsChange *change, const GError *error, gboolean taken)
{
  /* A save by rename leaves one refusal, under the name that the next save will write. */
  char *origin = change->kind == DFS_CHANGE_RENAME ? change->source : NULL;
  const Refusal *at_origin = origin != NULL ? g_hash_table_lookup (self->by_path, origin) : NULL;
  if (at_origin != NULL && at_origin->never_created)
    dfs_refusals_forget (self, origin);

  Refusal refusal = { .path = change->path,
                      .origin = origin,
                      .error = (GError *) error,
                      .seq = change->seq,
                      .parts = parts_changed_by (change),
                      .file = change->file,
                      .never_created = (change->flags & DFS_CHANGE_WAS_ABSENT) != 0,
                      .unreported_eexist = taken };
  const Refusal *earlier = g_hash_table_lookup (self->by_path, change->path);
  if (earlier != NULL)
    {
      refusal.seq = MAX (refusal.seq, earlier->seq);
      refusal.parts |= earlier->parts;
      refusal.never_created = earlier->never_created;
      refusal.unreported_eexist |= earlier->unreported_eexist;
    }
  store (self, &refusal);
  insert (self, refusal);
}

void
dfs_refusals_forget (DfsRefusals *self, const char *path)
{
  if (!g_hash_table_contains (self->by_path, path))
    return;
  dfs_journal_set_refusal (self->queue->journal, path, NULL);
  g_hash_table_remove (self->by_path, path);
}

static void
move (DfsRefusals *self, const Refusal *refusal, const DfsChange *rename)
{
  if (refusal == NULL || refusal->seq > rename->seq
      || !dfs_path_is_within (refusal->path, rename->source))
    return;
  g_autofree char *path = g_strconcat (rename->path, refusal->path + strlen (rename->source), NULL);
  Refusal moved = *refusal;
  moved.path = path;
  store (self, &moved);
  insert (self, moved);
  dfs_refusals_forget (self, refusal->path);
}

static void
supersede (DfsRefusals *self, const DfsChange *landed)
{
  Refusal *refusal = g_hash_table_lookup (self->by_path, landed->path);
  if (refusal == NULL || refusal->seq >= landed->seq)
    return;
  DfsRefusedParts left = refusal->parts & ~parts_superseded_by (landed);
  refusal->never_created = FALSE;
  if (left == 0)
    dfs_refusals_forget (self, landed->path);
  else if (left != refusal->parts)
    {
      refusal->parts = left;
      store (self, refusal);
    }
}

void
dfs_refusals_note_landed (DfsRefusals *self, const DfsChange *change)
{
  gboolean on_dir = (change->flags & DFS_CHANGE_ON_DIR) != 0;
  supersede (self, change);
  if (change->kind != DFS_CHANGE_RENAME)
    return;
  if (!on_dir)
    {
      move (self, g_hash_table_lookup (self->by_path, change->source), change);
      return;
    }

  /* By path, since a move can replace another of them. */
  g_autoptr (GPtrArray) paths = g_ptr_array_new_with_free_func (g_free);
  GHashTableIter iter;
  gpointer path;
  g_hash_table_iter_init (&iter, self->by_path);
  while (g_hash_table_iter_next (&iter, &path, NULL))
    if (dfs_path_is_within (path, change->source))
      g_ptr_array_add (paths, g_strdup (path));
  for (guint i = 0; i < paths->len; i++)
    move (self, g_hash_table_lookup (self->by_path, paths->pdata[i]), change);
}

void
dfs_refusals_forget_all (DfsRefusals *self)
{
  g_autoptr (GList) paths = g_hash_table_get_keys (self->by_path);
  for (GList *link = paths; link != NULL; link = link->next)
    dfs_refusals_forget (self, link->data);
}

guint
dfs_refusals_count (DfsRefusals *self)
{
  return g_hash_table_size (self->by_path);
}

const GError *
dfs_refusals_find (DfsRefusals *self, const char *path)
{
  const Refusal *refusal = g_hash_table_lookup (self->by_path, path);
  return refusal != NULL ? refusal->error : NULL;
}

static gboolean
concerns (const Refusal *self, DfsNode *node, const char *path)
{
  return node == NULL || self->file == node->ino || dfs_path_is_within (self->path, path)
         || (node->dir != NULL && dfs_path_is_within (self->origin, path));
}

gboolean
dfs_refusals_check (DfsRefusals *self, DfsNode *node, gboolean tells, GError **error)
{
  if (g_hash_table_size (self->by_path) == 0)
    return TRUE;
  g_autofree char *path = node != NULL ? dfs_node_path (node) : NULL;
  /* A file that has had no refusal itself can only have inherited one with its path. */
  if (node != NULL && node->dir == NULL && node->refused_seq == 0
      && (path == NULL || !g_hash_table_contains (self->by_path, path)))
    return TRUE;

  const Refusal *first = NULL;
  GHashTableIter iter;
  gpointer value;
  g_hash_table_iter_init (&iter, self->by_path);
  while (g_hash_table_iter_next (&iter, NULL, &value))
    {
      Refusal *refusal = value;
      if (!concerns (refusal, node, path))
        continue;
      first = first == NULL || refusal->seq < first->seq ? refusal : first;
      refusal->unreported_eexist &= !tells;
    }
  if (first != NULL)
    g_propagate_error (error, g_error_copy (first->error));
  return first == NULL;
}

gboolean
dfs_refusals_check_claim (DfsRefusals *self, const char *path, GError **error)
{
  const Refusal *refusal = path != NULL ? g_hash_table_lookup (self->by_path, path) : NULL;
  if (refusal == NULL || !refusal->unreported_eexist)
    return TRUE;
  g_propagate_error (error, g_error_copy (refusal->error));
  return FALSE;
}

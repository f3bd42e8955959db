/* The records are checked, as the disk may have damaged them. */
#include "cache/journal/replay.h"

#include <errno.h>

#include "cache/journal/format.h"
#include "cache/journal/segment.h"

#define MAX_OFFSET ((guint64) G_MAXINT64 / 2)

typedef struct
{
  DfsLog *log;
  const char *dir;
  const gboolean *keep;
  GArray *holed;
  GHashTable *segments; /* by number */
} Reader;

static void
change_free (gpointer data)
{
  dfs_change_clear (data);
  g_free (data);
}

static DfsSegment *
find_segment (Reader *self, guint32 number)
{
  DfsSegment *segment = g_hash_table_lookup (self->segments, GUINT_TO_POINTER (number));
  if (segment == NULL
      && (segment = dfs_segment_open (self->dir, number, FALSE, self->keep, NULL)) != NULL)
    g_hash_table_insert (self->segments, GUINT_TO_POINTER (number), segment);
  return segment;
}

static gboolean
is_holed (Reader *self, guint32 number)
{
  for (guint i = 0; i < self->holed->len; i++)
    if (g_array_index (self->holed, guint32, i) == number)
      return TRUE;
  return FALSE;
}

/* Returns whether the data is all there. */
static gboolean
read_extents (Reader *self, DfsChange *change, GVariantIter *extents, GVariantIter *checks)
{
  gboolean whole = TRUE;
  guint32 number;
  guint64 size;
  guint32 crc;
  while (g_variant_iter_next (checks, "(utu)", &number, &size, &crc))
    {
      DfsSegment *segment = find_segment (self, number);
      whole &= segment != NULL
               && (is_holed (self, number) ? dfs_segment_measure (segment) >= size
                                           : dfs_segment_verify (segment, size, crc));
    }

  change->extents = dfs_extents_new ();
  DfsExtent extent;
  while (g_variant_iter_next (extents, "(tttu)", &extent.offset, &extent.length, &extent.position,
                              &number))
    {
      DfsSegment *segment = extent.owner = find_segment (self, number);
      if (segment == NULL || extent.length == 0 || extent.offset > MAX_OFFSET
          || extent.length > segment->size || extent.position > segment->size - extent.length)
        {
          whole = FALSE;
          continue;
        }
      extent.fd = segment->fd;
      dfs_extents_add (change->extents, &extent);
    }
  return whole;
}

/* Version 1 knew a file only by its name, size and mtime, and kept every time exactly. */
static void
upgrade_change (DfsChange *change)
{
  enum
  {
    V1_IN_PLACE = 1 << 5,
  };
  change->assumed.ctime = change->assumed.born_by = change->assumed.opened_at = DFS_ANY_TIME;
  change->flags &= ~V1_IN_PLACE;
  if (change->kind == DFS_CHANGE_PUT && (change->flags & DFS_CHANGE_GUARDED) != 0
      && (change->flags & DFS_CHANGE_WAS_ABSENT) != 0)
    change->flags |= DFS_CHANGE_EXCLUSIVE;
}

static void
read_intent (Reader *self, DfsChange *change, const char *change_key)
{
  g_autofree char *key = g_strconcat (DFS_KEY_INTENT, change_key + strlen (DFS_KEY_CHANGE), NULL);
  g_autoptr (GVariant) value = dfs_log_get (self->log, key, DFS_TYPE_INTENT);
  if (value == NULL)
    {
      upgrade_change (change);
      return;
    }
  DfsAssumed *assumed = &change->assumed;
  g_variant_get (value, "(tuxxx^ay)", &assumed->ino, &assumed->mode, &assumed->ctime,
                 &assumed->born_by, &assumed->opened_at, &change->kept_in);
  if (!g_path_is_absolute (change->kept_in))
    g_clear_pointer (&change->kept_in, g_free);
}

/* A lost record may have held a change that later ones need, or have said that a batch was sent or
 * had landed. Returns: (nullable): why @change cannot be trusted */
static const char *
judge_after_damage (Reader *self, const DfsChange *change, const char *key)
{
  if (!dfs_log_is_damaged (self->log))
    return NULL;
  if (dfs_log_get_fate (self->log, key) != DFS_KEY_UNDISTURBED)
    return "the journal is damaged before it";
  if (!dfs_change_is_repeatable (change)
      || dfs_log_get_fate (self->log, DFS_KEY_TURN) == DFS_KEY_CHANGED_ACROSS_DAMAGE)
    return "outcome unknown, as the journal is damaged";
  return NULL;
}

static void
read_change (Reader *self, DfsReplay *replay, const char *key)
{
  g_autoptr (GVariant) value = dfs_log_get (self->log, key, DFS_TYPE_CHANGE);
  DfsChange *change = g_new0 (DfsChange, 1);
  g_autoptr (GVariantIter) extents = NULL;
  g_autoptr (GVariantIter) checks = NULL;
  guint32 kind;
  g_variant_get (value, "(tuu^ay^ayuxtttxa(tttu)a(utu))", &change->seq, &kind, &change->flags,
                 &change->path, &change->source, &change->mode, &change->mtime, &change->size,
                 &change->kept, &change->assumed.size, &change->assumed.mtime, &extents, &checks);
  gboolean whole = kind < DFS_CHANGE_KINDS && *change->path != '\0';
  change->kind = whole ? kind : DFS_CHANGE_ATTRS;
  if (dfs_change_origin (change) == NULL && change->kind != DFS_CHANGE_SYMLINK)
    g_clear_pointer (&change->source, g_free);
  if (change->kind <= DFS_CHANGE_APPEND)
    whole = read_extents (self, change, extents, checks);
  read_intent (self, change, key);

  g_ptr_array_add (replay->changes, change);
  const char *damage =
      whole ? judge_after_damage (self, change, key) : "its data in the journal is damaged";
  if (damage != NULL)
    g_hash_table_insert (replay->damaged, change, (char *) damage);
}

static void
stored_refusal_free (gpointer data)
{
  g_error_free (((DfsStoredRefusal *) data)->error);
  g_free (data);
}

DfsStoredRefusal *
dfs_replay_add_refusal (DfsReplay *self, const char *path, GError *error)
{
  DfsStoredRefusal *refusal = g_new (DfsStoredRefusal, 1);
  *refusal = (DfsStoredRefusal){ .error = error, .parts = DFS_REFUSED_CONTENT };
  g_hash_table_replace (self->refusals, g_strdup (path), refusal);
  return refusal;
}

static void
read_refusals (DfsReplay *self, DfsLog *log)
{
  g_autoptr (GPtrArray) keys = dfs_log_list (log, DFS_KEY_REFUSAL);
  for (guint i = 0; i < keys->len; i++)
    {
      const char *key = keys->pdata[i];
      g_autoptr (GVariant) value = dfs_log_get (log, key, DFS_TYPE_REFUSAL);
      int number;
      g_autofree char *message = NULL;
      g_variant_get (value, "(i^ay)", &number, &message);
      const char *path = key + strlen (DFS_KEY_REFUSAL);
      DfsStoredRefusal *refusal = dfs_replay_add_refusal (
          self, path,
          g_error_new_literal (DFS_ERRNO, number > 0 && number <= EHWPOISON ? number : EIO,
                               message));

      g_autofree char *details_key = g_strconcat (DFS_KEY_REFUSED, path, NULL);
      g_autoptr (GVariant) details = dfs_log_get (log, details_key, DFS_TYPE_REFUSED);
      guint32 parts = 0;
      if (details != NULL)
        g_variant_get (details, DFS_TYPE_REFUSED, &refusal->seq, &parts);
      if (parts != 0)
        refusal->parts = parts;
    }
}

DfsReplay *
dfs_replay_new (DfsLog *log, const char *dir, const gboolean *keep)
{
  DfsReplay *self = g_new0 (DfsReplay, 1);
  self->changes = g_ptr_array_new_with_free_func (change_free);
  self->damaged = g_hash_table_new (NULL, NULL);
  self->refusals = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, stored_refusal_free);

  g_autoptr (GVariant) owner = dfs_log_get (log, DFS_KEY_OWNER, DFS_TYPE_OWNER);
  if (owner != NULL)
    g_variant_get_child (owner, 3, "^ay", &self->root);
  g_autoptr (GVariant) turn = dfs_log_get (log, DFS_KEY_TURN, DFS_TYPE_TURN);
  if (turn != NULL)
    g_variant_get (turn, "(^aytt)", &self->turn.session, &self->turn.number, &self->last_seq);
  read_refusals (self, log);
  self->holed = g_array_new (FALSE, FALSE, sizeof (guint32));
  g_autoptr (GVariant) holed = dfs_log_get (log, DFS_KEY_HOLED, DFS_TYPE_HOLED);
  gsize count = 0;
  const guint32 *numbers =
      holed != NULL ? g_variant_get_fixed_array (holed, &count, sizeof *numbers) : NULL;
  g_array_append_vals (self->holed, numbers, count);

  g_autoptr (GHashTable) segments =
      g_hash_table_new_full (NULL, NULL, NULL, (GDestroyNotify) dfs_segment_unref);
  Reader reader = { log, dir, keep, self->holed, segments };
  g_autoptr (GPtrArray) keys = dfs_log_list (log, DFS_KEY_CHANGE);
  for (guint i = 0; i < keys->len; i++)
    read_change (&reader, self, keys->pdata[i]);
  return self;
}

void
dfs_replay_free (DfsReplay *self)
{
  g_ptr_array_unref (self->changes);
  g_hash_table_unref (self->damaged);
  g_hash_table_unref (self->refusals);
  g_array_unref (self->holed);
  g_free (self->turn.session);
  g_free (self->root);
  g_free (self);
}

#include "cache/writeback/picker.h"

#include "cache/writeback/basis.h"

enum
{
  MAX_BATCH_BYTES = 32 * 1024 * 1024,
  MAX_BATCH_CHANGES = 4000,
  MIN_CHANGES_AFTER_FAILURE = 16,
  GROWTH_FACTOR = 4,
  MIN_PEEKED_BYTES = 1024 * 1024,
  MIN_OVERFLOW_BYTES = 1024 * 1024, /* if not even this fits, the scratch space is full */
};

/* A write that the scratch space did not take. It is staged beside its file instead, and so are the
 * writes of the same backlog that are at least as large. */
typedef struct
{
  guint64 seq;
  guint64 size;
  int failure;
  guint64 last_seq; /* of that backlog */
} Overflow;

/* The limits fall when a batch is wasted and rise when one is not, so that what is sent again stays
 * in proportion to what is decided. */
struct DfsPicker
{
  DfsQueue *queue;
  guint max_changes;
  guint max_writes; /* at 1, a write goes alone */
  /* Up to this, each change gets its own step, so that a failure names its change. */
  guint64 ungrouped_seq;
  Overflow overflow;
};

DfsPicker *
dfs_picker_new (DfsQueue *queue)
{
  DfsPicker *self = g_new (DfsPicker, 1);
  *self = (DfsPicker){ .queue = queue,
                       .max_changes = MAX_BATCH_CHANGES,
                       .max_writes = MAX_BATCH_CHANGES };
  return self;
}

static void
stamp_clear (gpointer data)
{
  g_free (((DfsStamp *) data)->path);
}

/* A change lands later than the mount showed it. rsync sets no time that looks right already, so
 * the directories that we made must end up with the times that they show. */
static GArray *
collect_dir_times (DfsQueue *queue, guint64 last_seq)
{
  GArray *stamps = g_array_new (FALSE, FALSE, sizeof (DfsStamp));
  g_array_set_clear_func (stamps, stamp_clear);
  if (dfs_queue_moves_dir (queue, last_seq, G_MAXUINT64))
    return stamps;

  g_autoptr (GHashTable) changed = g_hash_table_new (NULL, NULL);
  for (GList *link = queue->changes.head;
       link != NULL && ((DfsPending *) link->data)->change.seq <= last_seq; link = link->next)
    {
      DfsPending *pending = link->data;
      DfsNode *dirs[] = { pending->dirs[0], pending->dirs[1],
                          pending->change.kind == DFS_CHANGE_MKDIR ? pending->node : NULL };
      for (gsize i = 0; i < G_N_ELEMENTS (dirs); i++)
        if (dirs[i] != NULL && dirs[i]->mode_is_ours && dirs[i]->names != NULL)
          g_hash_table_add (changed, dirs[i]);
      if (pending->change.kind == DFS_CHANGE_ATTRS && dfs_change_has_exact_time (&pending->change))
        g_hash_table_remove (changed, pending->node);
    }

  GHashTableIter iter;
  gpointer key;
  g_hash_table_iter_init (&iter, changed);
  while (g_hash_table_iter_next (&iter, &key, NULL))
    {
      DfsNode *dir = key;
      DfsStamp stamp = { dfs_node_path (dir), dir->mtime,
                         dir->last_seq <= last_seq ? dir->mode : 0 };
      g_array_append_val (stamps, stamp);
    }
  return stamps;
}

/* Only a file's first change in a batch meets what we know now. A later one meets what the earlier
 * left, and one of those may have made sure of the file already. */
static void
update_assumed (DfsPending *pending, GHashTable *finder_by_node)
{
  DfsChange *change = &pending->change;
  DfsNode *subject = change->kind == DFS_CHANGE_RENAME ? pending->victim : pending->node;
  gpointer finder = NULL;
  if (subject != NULL && (change->flags & DFS_CHANGE_WAS_FILE) != 0)
    {
      if (!g_hash_table_lookup_extended (finder_by_node, subject, NULL, &finder))
        dfs_pending_update_assumed (pending);
      else if (finder != NULL && (subject->names == NULL || subject->names->next == NULL))
        change->assumed =
            (DfsAssumed){ .size = change->assumed.size + pending->shift,
                          .mode = change->assumed.mode,
                          .mtime = change->assumed.mtime,
                          .ctime = DFS_ANY_TIME,
                          .born_by = DFS_ANY_TIME,
                          .opened_at = change->assumed.opened_at,
                          .folders = { change->assumed.folders[0], change->assumed.folders[1] } };
    }
  if (pending->node != NULL && g_hash_table_lookup (finder_by_node, pending->node) == NULL)
    g_hash_table_insert (finder_by_node, pending->node,
                         dfs_change_finds_its_file (change) ? change : NULL);
}

/* A large file goes alone, so that the sandbox can move its data rather than copy it. */
DfsPick
dfs_picker_pick (DfsPicker *self, gboolean only_repeatable)
{
  DfsQueue *queue = self->queue;
  g_autoptr (GHashTable) finder_by_node = g_hash_table_new (NULL, NULL);
  GPtrArray *changes = g_ptr_array_new ();
  DfsPick pick = { .repeatable = TRUE };
  guint64 total = 0;
  guint writes = 0;
  for (GList *link = queue->changes.head; link != NULL && changes->len < self->max_changes;
       link = link->next)
    {
      DfsPending *pending = link->data;
      guint64 size = dfs_change_data_size (&pending->change);
      gboolean repeatable = dfs_change_is_repeatable (&pending->change);
      /* A second try goes whole, as the basis may be why the first failed. */
      DfsBasis basis = pending->change.seq > self->ungrouped_seq ? dfs_basis_find (queue, pending)
                                                                 : (DfsBasis){ 0 };
      g_autofree char *basis_path = basis.path;
      gboolean overflows =
          pending->change.seq <= self->overflow.last_seq && size >= self->overflow.size;
      gboolean alone = size > DFS_EAGER_BYTES || overflows || basis.path != NULL
                       || (size > 0 && self->max_writes == 1) || (only_repeatable && !repeatable);
      writes += size > 0;
      if (changes->len > 0
          && (alone || dfs_pending_is_rejected (pending) || total + size > MAX_BATCH_BYTES
              || writes > self->max_writes))
        break;
      update_assumed (pending, finder_by_node);
      g_ptr_array_add (changes, &pending->change);
      total += size;
      pick.last_seq = pending->change.seq;
      pick.repeatable &= repeatable;
      pick.spec.basis = (DfsBasis){ g_steal_pointer (&basis_path), basis.size };
      pick.spec.beside_target = overflows;
      if (alone)
        break;
    }

  queue->taken_seq = MAX (queue->taken_seq, pick.last_seq);
  pick.has_data = total > 0;
  pick.spec.count = changes->len;
  pick.spec.grouped = changes->len > 1 && !dfs_queue_holds (queue, self->ungrouped_seq);
  pick.spec.changes = (DfsChange **) g_ptr_array_free (changes, FALSE);
  pick.spec.dir_times = collect_dir_times (queue, pick.last_seq);
  return pick;
}

DfsPick
dfs_picker_peek (DfsPicker *self, guint64 last_seq)
{
  DfsQueue *queue = self->queue;
  if (dfs_queue_holds (queue, MAX (self->ungrouped_seq, self->overflow.last_seq))
      || self->max_writes < MAX_BATCH_CHANGES)
    return (DfsPick){ 0 };
  g_autoptr (GPtrArray) changes = g_ptr_array_new ();
  guint64 total = 0;
  for (GList *link = queue->changes.head; link != NULL && changes->len < self->max_changes;
       link = link->next)
    {
      DfsPending *pending = link->data;
      if (pending->change.seq <= last_seq)
        continue;
      guint64 size = dfs_change_data_size (&pending->change);
      g_autofree char *basis_path = dfs_basis_find (queue, pending).path;
      if (size > DFS_EAGER_BYTES || basis_path != NULL || dfs_pending_is_rejected (pending)
          || total + size > MAX_BATCH_BYTES)
        break;
      g_ptr_array_add (changes, &pending->change);
      total += size;
    }
  if (changes->len < 2 || total < MIN_PEEKED_BYTES)
    return (DfsPick){ 0 };

  DfsPick pick = { .last_seq = ((DfsChange *) changes->pdata[changes->len - 1])->seq,
                   .spec = { .count = changes->len, .grouped = TRUE } };
  pick.spec.changes = (DfsChange **) g_ptr_array_free (g_steal_pointer (&changes), FALSE);
  pick.spec.dir_times = g_array_new (FALSE, FALSE, sizeof (DfsStamp));
  queue->taken_seq = MAX (queue->taken_seq, pick.last_seq);
  return pick;
}

void
dfs_pick_clear (DfsPick *self)
{
  g_free ((gpointer) self->spec.changes);
  g_clear_pointer (&self->spec.dir_times, g_array_unref);
  g_free (self->spec.basis.path);
  *self = (DfsPick){ 0 };
}

/* What is at least as large as the first will not fit either, until something makes room. */
static void
reject_for_room (DfsQueue *queue, int number)
{
  g_autofree char *cause =
      g_strconcat (g_strerror (number), ", in the sandbox's scratch space", NULL);
  DfsPending *first = queue->changes.head->data;
  guint64 too_large = dfs_change_data_size (&first->change);
  dfs_pending_reject (first, number, cause);
  for (GList *link = queue->changes.head->next; link != NULL && too_large > 0; link = link->next)
    {
      DfsPending *pending = link->data;
      const DfsChange *change = &pending->change;
      guint64 size = dfs_change_data_size (change);
      if (size >= too_large)
        dfs_pending_reject (pending, number, cause);
      else if ((change->flags & DFS_CHANGE_WAS_FILE) != 0 && change->kind != DFS_CHANGE_ATTRS
               && change->kept < change->assumed.size)
        break;
    }
}

/* The first change is rejected once both the scratch space and its own folder have refused it. */
static void
note_no_room_alone (DfsPicker *self, const DfsPick *pick, int number)
{
  guint64 size = dfs_change_data_size (pick->spec.changes[0]);
  if (pick->spec.beside_target)
    {
      if (pick->last_seq == self->overflow.seq)
        reject_for_room (self->queue, self->overflow.failure);
      self->overflow = (Overflow){ 0 };
    }
  else if (size >= MIN_OVERFLOW_BYTES)
    self->overflow = (Overflow){ pick->last_seq, size, number, self->queue->last_seq };
  else
    reject_for_room (self->queue, number);
}

void
dfs_picker_note_no_room (DfsPicker *self, const DfsPick *pick, int number)
{
  if (pick->spec.count == 1)
    note_no_room_alone (self, pick, number);
  else if (!pick->has_data)
    self->max_changes = pick->spec.count / 2;
  self->max_writes = 1;
  /* A tar needs room even for empty files. */
  self->ungrouped_seq = MAX (self->ungrouped_seq, pick->last_seq);
}

void
dfs_picker_note_outcome (DfsPicker *self, const DfsPick *pick, guint decided)
{
  if (pick->has_data && decided > 0)
    self->max_writes = MIN (self->max_writes * GROWTH_FACTOR, MAX_BATCH_CHANGES);
  if (decided == pick->spec.count)
    self->max_changes = MIN (self->max_changes * GROWTH_FACTOR, MAX_BATCH_CHANGES);
  else if (!pick->spec.grouped)
    self->max_changes = CLAMP (2 * decided, MIN_CHANGES_AFTER_FAILURE, MAX_BATCH_CHANGES);
  if (dfs_queue_holds (self->queue, pick->last_seq))
    self->ungrouped_seq = MAX (self->ungrouped_seq, pick->last_seq);
}

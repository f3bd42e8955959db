#include "cache/journal/journal.h"

#include <errno.h>
#include <glib/gstdio.h>
#include <unistd.h>

#include "base/report.h"
#include "cache/journal/format.h"
#include "cache/journal/rescue.h"
#include "cache/journal/segment.h"

enum
{
  SEGMENT_BYTES = 32 * 1024 * 1024,
};

struct DfsJournal
{
  char *state_dir;
  char *dir;
  DfsLeftover owner;
  char *root; /* as the log has it, or is about to */
  DfsLog *log;
  gboolean dir_made;
  gboolean keep;
  DfsSegment *segment; /* the one that is being filled */
  guint32 last_segment;
  GArray *holed; /* see DfsReplay */
};

/* By id, so that a new sandbox with an old name gets nothing of the old one's. */
static char *
dir_of (const char *state_dir, const char *pool, const char *id)
{
  g_autofree char *key = g_strjoin ("/", pool, id, NULL);
  g_autofree char *hash = g_compute_checksum_for_string (G_CHECKSUM_SHA256, key, -1);
  return g_strdup_printf ("%s/journal/%.32s", state_dir, hash);
}

DfsJournal *
dfs_journal_open (const char *state_dir, const DfsLeftover *owner, GError **error)
{
  g_autofree char *dir = dir_of (state_dir, owner->pool, owner->id);
  g_autofree char *path = g_build_filename (dir, "log", NULL);
  DfsLog *log = dfs_log_open (path, error);
  if (log == NULL)
    return NULL;

  DfsJournal *self = g_new0 (DfsJournal, 1);
  self->state_dir = g_strdup (state_dir);
  self->dir = g_steal_pointer (&dir);
  self->owner =
      (DfsLeftover){ g_strdup (owner->pool), g_strdup (owner->sandbox), g_strdup (owner->id) };
  self->log = log;
  self->holed = g_array_new (FALSE, FALSE, sizeof (guint32));
  return self;
}

static gboolean
has_news (DfsLog *log)
{
  g_autoptr (GPtrArray) changes = dfs_log_list (log, DFS_KEY_CHANGE);
  g_autoptr (GPtrArray) refusals = dfs_log_list (log, DFS_KEY_REFUSAL);
  return changes->len > 0 || refusals->len > 0 || dfs_log_is_damaged (log);
}

/* @spared: (nullable): names to leave */
static void
remove_files (const char *dir, GHashTable *spared)
{
  g_autoptr (GDir) listing = g_dir_open (dir, 0, NULL);
  for (const char *name; listing != NULL && (name = g_dir_read_name (listing)) != NULL;)
    if (spared == NULL || !g_hash_table_contains (spared, name))
      {
        g_autofree char *path = g_build_filename (dir, name, NULL);
        unlink (path);
      }
  rmdir (dir);
}

void
dfs_journal_keep_files (DfsJournal *self)
{
  self->keep = TRUE;
}

void
dfs_journal_rest (DfsJournal *self)
{
  g_clear_pointer (&self->segment, dfs_segment_unref);
  dfs_log_shrink (self->log);
}

gboolean
dfs_journal_move (DfsJournal *self, const char *id, GError **error)
{
  g_autofree char *dir = dir_of (self->state_dir, self->owner.pool, id);
  g_autofree char *path = g_build_filename (dir, "log", NULL);
  DfsLog *log = dfs_log_open (path, error);
  if (log == NULL)
    return FALSE;
  /* A file that is open and has no name may still have data in the old folder. */
  g_autofree char *old_path = g_build_filename (self->dir, "log", NULL);
  g_clear_pointer (&self->segment, dfs_segment_unref);
  unlink (old_path);
  rmdir (self->dir);
  dfs_log_free (self->log);
  self->log = log;
  g_free (self->dir);
  self->dir = g_steal_pointer (&dir);
  self->dir_made = FALSE;
  g_free (self->owner.id);
  self->owner.id = g_strdup (id);
  g_clear_pointer (&self->root, g_free);
  return TRUE;
}

static void
leftover_clear (DfsLeftover *self)
{
  g_free (self->pool);
  g_free (self->sandbox);
  g_free (self->id);
}

void
dfs_journal_free (DfsJournal *self)
{
  g_clear_pointer (&self->segment, dfs_segment_unref);
  if (!self->keep || !has_news (self->log))
    remove_files (self->dir, NULL);
  dfs_log_free (self->log);
  g_array_unref (self->holed);
  leftover_clear (&self->owner);
  g_free (self->state_dir);
  g_free (self->dir);
  g_free (self->root);
  g_free (self);
}

static gboolean
make_dir (DfsJournal *self, GError **error)
{
  self->dir_made = self->dir_made || g_mkdir_with_parents (self->dir, 0700) == 0;
  return self->dir_made || dfs_fail_errno (error, errno, "Making the journal's %s", self->dir);
}

gboolean
dfs_journal_write_data (DfsJournal *self, DfsSegment **inout_own, const void *data, gsize size,
                        DfsExtent *out_extent, GError **error)
{
  DfsSegment **segment = inout_own != NULL ? inout_own : &self->segment;
  /* With no extent left in it, its space is better given back. */
  if (*segment != NULL && ((*segment)->size >= SEGMENT_BYTES || (*segment)->refs == 1))
    g_clear_pointer (segment, dfs_segment_unref);
  if (*segment == NULL && make_dir (self, error))
    *segment = dfs_segment_open (self->dir, ++self->last_segment, TRUE, &self->keep, error);
  return *segment != NULL && dfs_segment_append (*segment, data, size, out_extent, error);
}

void
dfs_journal_set_root (DfsJournal *self, const char *root)
{
  if (g_strcmp0 (root, self->root) == 0)
    return;
  g_free (self->root);
  self->root = g_strdup (root);
  dfs_log_set (self->log, DFS_KEY_OWNER,
               g_variant_new ("(^ay^ay^ay^ay)", self->owner.pool, self->owner.sandbox,
                              self->owner.id, root));
}

static void
set_numbered (DfsJournal *self, const char *prefix, guint64 seq, GVariant *value)
{
  g_autofree char *key = g_strdup_printf ("%s%016" G_GINT64_MODIFIER "x", prefix, seq);
  dfs_log_set (self->log, key, value);
}

void
dfs_journal_set_change (DfsJournal *self, const DfsChange *change)
{
  GVariantBuilder extents = G_VARIANT_BUILDER_INIT (G_VARIANT_TYPE ("a(tttu)"));
  GVariantBuilder checks = G_VARIANT_BUILDER_INIT (G_VARIANT_TYPE ("a(utu)"));
  g_autoptr (GPtrArray) segments = g_ptr_array_new ();
  for (guint i = 0; change->extents != NULL && i < change->extents->len; i++)
    {
      const DfsExtent *extent = &g_array_index (change->extents, DfsExtent, i);
      DfsSegment *segment = extent->owner;
      g_variant_builder_add (&extents, "(tttu)", extent->offset, extent->length, extent->position,
                             segment->number);
      if (g_ptr_array_find (segments, segment, NULL))
        continue;
      g_ptr_array_add (segments, segment);
      g_variant_builder_add (&checks, "(utu)", segment->number, segment->size, segment->crc);
    }
  const DfsAssumed *assumed = &change->assumed;
  set_numbered (self, DFS_KEY_CHANGE, change->seq,
                g_variant_new ("(tuu^ay^ayuxtttxa(tttu)a(utu))", change->seq, change->kind,
                               change->flags, change->path,
                               change->source != NULL ? change->source : "", change->mode,
                               change->mtime, change->size, change->kept, assumed->size,
                               assumed->mtime, &extents, &checks));
  set_numbered (self, DFS_KEY_INTENT, change->seq,
                g_variant_new ("(tuxxx^ay)", assumed->ino, assumed->mode, assumed->ctime,
                               assumed->born_by, assumed->opened_at,
                               change->kept_in != NULL ? change->kept_in : ""));
}

/* Leaves out the data files that have gone since. */
static void
add_holed (DfsJournal *self, guint32 number)
{
  for (guint i = self->holed->len; i-- > 0;)
    {
      guint32 other = g_array_index (self->holed, guint32, i);
      g_autofree char *path = dfs_segment_path (self->dir, other);
      if (other == number || !g_file_test (path, G_FILE_TEST_EXISTS))
        g_array_remove_index_fast (self->holed, i);
    }
  g_array_append_val (self->holed, number);
}

void
dfs_journal_set_aside (DfsJournal *self, DfsChange *change, const char *dir)
{
  g_free (change->kept_in);
  change->kept_in = g_strdup (dir);
  dfs_journal_set_change (self, change);
  if (!dfs_rescue_moves_data (change))
    return;
  const DfsSegment *last = NULL;
  for (guint i = 0; i < change->extents->len; i++)
    {
      const DfsSegment *segment = g_array_index (change->extents, DfsExtent, i).owner;
      if (segment != last)
        add_holed (self, segment->number);
      last = segment;
    }
  dfs_log_set (self->log, DFS_KEY_HOLED,
               g_variant_new_fixed_array (G_VARIANT_TYPE_UINT32, self->holed->data,
                                          self->holed->len, sizeof (guint32)));
}

void
dfs_journal_unset_change (DfsJournal *self, guint64 seq)
{
  set_numbered (self, DFS_KEY_CHANGE, seq, NULL);
  set_numbered (self, DFS_KEY_INTENT, seq, NULL);
}

void
dfs_journal_set_turn (DfsJournal *self, const DfsTurn *turn, guint64 last_seq)
{
  dfs_log_set (self->log, DFS_KEY_TURN,
               turn != NULL ? g_variant_new ("(^aytt)", turn->session, turn->number, last_seq)
                            : NULL);
}

void
dfs_journal_set_refusal (DfsJournal *self, const char *path, const DfsStoredRefusal *refusal)
{
  g_autofree char *key = g_strconcat (DFS_KEY_REFUSAL, path, NULL);
  g_autofree char *details_key = g_strconcat (DFS_KEY_REFUSED, path, NULL);
  GVariant *cause = NULL;
  GVariant *details = NULL;
  if (refusal != NULL)
    {
      cause =
          g_variant_new ("(i^ay)", dfs_error_to_errno (refusal->error), refusal->error->message);
      details = g_variant_new (DFS_TYPE_REFUSED, refusal->seq, (guint32) refusal->parts);
    }
  dfs_log_set (self->log, key, cause);
  dfs_log_set (self->log, details_key, details);
}

gboolean
dfs_journal_commit (DfsJournal *self, gboolean use_reserve, GError **error)
{
  /* Without the folder, the commit fails and names the cause. */
  make_dir (self, NULL);
  if (dfs_log_commit (self->log, use_reserve, error))
    return TRUE;
  g_clear_pointer (&self->root, g_free);
  return FALSE;
}

/* The next commit writes the log anew, so it must say itself what the damage meant. Changes are
 * missing, so barriers fail until the user has heard of it. */
static void
record_damage (DfsJournal *self, DfsReplay *replay)
{
  GError *report = dfs_rescue_damaged_journal (self->state_dir, &self->owner, self->dir);
  GError *cause = g_error_new_literal (DFS_ERRNO, EIO, report->message);
  dfs_journal_set_refusal (self, ".", dfs_replay_add_refusal (replay, ".", cause));
  g_error_free (report);
  for (guint i = 0; i < replay->changes->len; i++)
    {
      DfsChange *change = replay->changes->pdata[i];
      if (!g_hash_table_contains (replay->damaged, change))
        continue;
      change->flags |= DFS_CHANGE_IN_DOUBT;
      dfs_journal_set_change (self, change);
    }
  dfs_journal_commit (self, TRUE, NULL);
}

DfsReplay *
dfs_journal_read (DfsJournal *self)
{
  DfsReplay *replay = dfs_replay_new (self->log, self->dir, &self->keep);
  g_array_append_vals (self->holed, replay->holed->data, replay->holed->len);
  for (guint i = 0; i < self->holed->len; i++)
    self->last_segment = MAX (self->last_segment, g_array_index (self->holed, guint32, i));
  if (dfs_log_is_damaged (self->log))
    record_damage (self, replay);

  /* The other data files hold only what was written and never closed. */
  g_autoptr (GHashTable) spared = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL);
  g_hash_table_add (spared, g_strdup ("log"));
  for (guint i = 0; i < replay->changes->len; i++)
    {
      const GArray *extents = ((DfsChange *) replay->changes->pdata[i])->extents;
      for (guint j = 0; extents != NULL && j < extents->len; j++)
        {
          const DfsSegment *segment = g_array_index (extents, DfsExtent, j).owner;
          self->last_segment = MAX (self->last_segment, segment->number);
          g_hash_table_add (spared, g_path_get_basename (segment->path));
        }
    }
  remove_files (self->dir, spared);
  return replay;
}

void
dfs_leftover_free (DfsLeftover *self)
{
  leftover_clear (self);
  g_free (self);
}

GPtrArray *
dfs_cache_find_leftovers (const char *state_dir)
{
  GPtrArray *leftovers = g_ptr_array_new_with_free_func ((GDestroyNotify) dfs_leftover_free);
  g_autofree char *journals = g_build_filename (state_dir, "journal", NULL);
  g_autoptr (GDir) listing = g_dir_open (journals, 0, NULL);
  for (const char *name; listing != NULL && (name = g_dir_read_name (listing)) != NULL;)
    {
      g_autofree char *dir = g_build_filename (journals, name, NULL);
      g_autofree char *path = g_build_filename (dir, "log", NULL);
      if (!g_file_test (dir, G_FILE_TEST_IS_DIR))
        continue;
      g_autoptr (GError) error = NULL;
      g_autoptr (DfsLog) log = dfs_log_open (path, &error);
      g_autoptr (GVariant) owner =
          log != NULL ? dfs_log_get (log, DFS_KEY_OWNER, DFS_TYPE_OWNER) : NULL;
      if (log == NULL)
        dfs_report (NULL, NULL, error);
      else if (owner != NULL && has_news (log))
        {
          DfsLeftover *leftover = g_new (DfsLeftover, 1);
          g_variant_get (owner, "(^ay^ay^ay^ay)", &leftover->pool, &leftover->sandbox,
                         &leftover->id, NULL);
          g_ptr_array_add (leftovers, leftover);
        }
      else
        {
          if (has_news (log))
            g_error_free (
                dfs_rescue_damaged_journal (state_dir, &(DfsLeftover){ "-", "-", "-" }, dir));
          remove_files (dir, NULL);
        }
    }
  return leftovers;
}

void
dfs_cache_rescue_leftover (const char *state_dir, const DfsLeftover *leftover)
{
  g_autoptr (GError) error = NULL;
  DfsJournal *journal = dfs_journal_open (state_dir, leftover, &error);
  if (journal == NULL)
    {
      dfs_report (leftover->pool, leftover->sandbox, error);
      return;
    }
  DfsReplay *replay = dfs_journal_read (journal);
  if (!dfs_rescue_all (state_dir, leftover->pool, leftover->sandbox, replay->changes))
    dfs_journal_keep_files (journal);
  dfs_replay_free (replay);
  dfs_journal_free (journal);
}

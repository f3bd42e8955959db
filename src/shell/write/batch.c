#include "shell/write/batch.h"

#include <errno.h>

#include "shell/codec.h"
#include "shell/record.h"
#include "shell/write/staging.h"

#include "shell/write/batch.sh.h"

enum
{
  BODY_MARGIN = 1024, /* for the lines around the steps, with the session's path */
  MAX_REPLY_BYTES = 16 * 1024 * 1024,
  MAX_STEP_NEWS = 100000,
  MAX_COMPLAINT_BYTES = 160,
};

struct DfsBatch
{
  DfsRemote *remote;
  DfsProbe *probe;
  GString *steps;      /* defines dfs_steps */
  DfsStaging *staging; /* nullable */
  gboolean uncertain;
};

static DfsBatch *
batch_new (DfsRemote *remote, DfsProbe *probe)
{
  DfsBatch *self = g_new0 (DfsBatch, 1);
  self->remote = dfs_remote_ref (remote);
  self->probe = dfs_probe_ref (probe);
  self->steps = g_string_new (NULL);
  return self;
}

static DfsBatch *
inquiry_new (DfsRemote *remote, DfsProbe *probe)
{
  DfsBatch *self = batch_new (remote, probe);
  g_string_assign (self->steps, "dfs_steps(){ :;}\n");
  self->uncertain = TRUE;
  return self;
}

void
dfs_batch_free (DfsBatch *self)
{
  g_clear_pointer (&self->staging, dfs_staging_free);
  dfs_remote_unref (self->remote);
  dfs_probe_unref (self->probe);
  g_string_free (self->steps, TRUE);
  g_free (self);
}

DfsBatch *
dfs_batch_stage (DfsRemote *remote, DfsProbe *probe, const DfsBatchSpec *spec,
                 GCancellable *cancellable, GError **error)
{
  if (spec->count == 0)
    return inquiry_new (remote, probe);
  g_autoptr (DfsBatch) self = batch_new (remote, probe);
  g_autoptr (DfsPlan) plan = dfs_plan_batch (probe, spec);
  gsize room = MAX (dfs_remote_body_room (remote, batch_sh), BODY_MARGIN) - BODY_MARGIN;

  /* This needs no scratch space, so files can be removed from a full disk. */
  if (plan->data_size == 0 && plan->script->len <= room)
    {
      g_string_printf (self->steps, "dfs_steps(){\n%s}\n", plan->script->str);
      return g_steal_pointer (&self);
    }

  guint sent_parts = 0;
  g_autoptr (DfsUpload) upload =
      spec->early != NULL && spec->basis.path == NULL && !spec->beside_target
          ? dfs_early_upload_take (spec->early, plan, &sent_parts)
          : NULL;
  if (upload == NULL)
    upload = dfs_upload_new (remote, probe, cancellable);
  if (spec->beside_target)
    {
      self->staging = dfs_staging_new (remote, probe, spec->changes[0]->path, cancellable, error);
      if (self->staging == NULL)
        return NULL;
      dfs_upload_set_name (upload, self->staging->upload_name);
    }
  guint64 script_position = plan->data_size;
  if (!(spec->basis.path == NULL
            ? dfs_plan_upload (plan, sent_parts, upload, error)
            : dfs_delta_upload (plan, remote, &spec->basis,
                                g_array_index (spec->changes[0]->extents, DfsExtent, 0).offset,
                                upload, &script_position, cancellable, error)))
    return NULL;
  g_autofree char *unpack = dfs_upload_finish (upload, room, error);
  if (unpack == NULL)
    return NULL;
  g_string_printf (self->steps, "%sdfs_steps(){ dfs_from_blob %" G_GUINT64_FORMAT, unpack,
                   script_position);
  if (self->staging != NULL)
    dfs_shell_append (self->steps, self->staging->blob);
  g_string_append (self->steps, ";}\n");
  return g_steal_pointer (&self);
}

static void
step_news_free (gpointer data)
{
  g_free (((DfsStepNews *) data)->complaint);
  g_free (data);
}

void
dfs_batch_result_clear (DfsBatchResult *self)
{
  g_clear_pointer (&self->steps, g_hash_table_unref);
  *self = (DfsBatchResult){ 0 };
}

const DfsStepNews *
dfs_batch_result_get_step (const DfsBatchResult *self, guint64 seq)
{
  static const DfsStepNews none;
  const DfsStepNews *news = self->steps != NULL ? g_hash_table_lookup (self->steps, &seq) : NULL;
  return news != NULL ? news : &none;
}

DfsStepNews *
dfs_batch_result_add_step (DfsBatchResult *self, guint64 seq)
{
  if (self->steps == NULL)
    self->steps = g_hash_table_new_full (g_int64_hash, g_int64_equal, NULL, step_news_free);
  DfsStepNews *news = g_hash_table_lookup (self->steps, &seq);
  if (news == NULL)
    {
      news = g_new0 (DfsStepNews, 1);
      news->seq = seq;
      g_hash_table_insert (self->steps, &news->seq, news);
    }
  return news;
}

static guint
count_numbers (const char *text)
{
  guint count = 0;
  for (char *end; g_ascii_strtoull (text, &end, 10) != 0; text = end)
    count++;
  return count;
}

/* If a file has gone meanwhile, nothing tells which inode is whose. */
static void
take_inodes (DfsBatchResult *self, const char *text)
{
  char *seqs = (char *) text;
  char *inos = strchr (seqs, '=');
  guint count = count_numbers (seqs);
  if (inos == NULL || count != count_numbers (++inos) || count > MAX_STEP_NEWS)
    return;
  while (count-- > 0)
    dfs_batch_result_add_step (self, g_ascii_strtoull (seqs, &seqs, 10))->ino =
        g_ascii_strtoull (inos, &inos, 10);
}

static void
take_failure (DfsStepNews *news, const char *text)
{
  news->failure = dfs_errno_from_text (text, EIO);
  if (news->failure == EIO && news->complaint == NULL)
    news->complaint = g_strstrip (g_strndup (text, MAX_COMPLAINT_BYTES));
}

static void
take_note (DfsBatchResult *self, char note, const char *text)
{
  char *rest;
  guint64 seq = g_ascii_strtoull (text, &rest, 10);
  if (note == 'P' || note == 'K')
    self->reached = MAX (self->reached, seq);
  if (note == 'K')
    dfs_batch_result_add_step (self, seq)->left = TRUE;
  else if (note == 'F')
    take_failure (dfs_batch_result_add_step (self, seq), rest);
  else if (note == 'C')
    dfs_batch_result_add_step (self, seq)->changed = TRUE;
  else if (note == 'M')
    dfs_batch_result_add_step (self, seq)->other_file = TRUE;
  else if (note == 'I')
    take_inodes (self, text);
  else if (note == 'W')
    self->no_room = dfs_errno_from_text (text, ENOSPC);
  else if (note == 'G')
    self->wiped = TRUE;
  else if (note == 'Q')
    self->recalled = TRUE;
}

gboolean
dfs_batch_parse_result (GBytes *reply, DfsBatchResult *out_result, GError **error)
{
  static const char *const outcomes[] = { "finished", "interrupted", "unrecorded", "busy" };
  dfs_batch_result_clear (out_result);
  g_auto (DfsRecords) records = { 0 };
  dfs_records_init (&records, g_bytes_get_data (reply, NULL), g_bytes_get_size (reply));
  while (dfs_records_next (&records, NULL)
         && (out_result->steps == NULL || g_hash_table_size (out_result->steps) <= MAX_STEP_NEWS))
    {
      if (records.note != '\0')
        take_note (out_result, records.note, records.text);
      for (gsize i = 0; records.note == 'R' && i < G_N_ELEMENTS (outcomes); i++)
        if (g_str_equal (records.text, outcomes[i]))
          {
            out_result->outcome = i;
            out_result->clock = records.clock;
            return TRUE;
          }
    }
  return dfs_fail_malformed (error, "no outcome for a batch of changes");
}

gboolean
dfs_batch_commit (DfsBatch *self, const DfsTurn *turn, DfsBatchResult *out_result,
                  GCancellable *cancellable, GError **error)
{
  g_autoptr (GString) body = dfs_records_body (self->probe);
  g_string_append_printf (body, "%sdfs_batch", self->steps->str);
  dfs_shell_append (body, turn->session);
  g_string_append_printf (body, " %" G_GUINT64_FORMAT "%s", turn->number,
                          turn->unrecorded ? " unrecorded" : "");

  DfsCall call = { .script = batch_sh, .body = body->str, .max_size = MAX_REPLY_BYTES };
  g_autoptr (GBytes) reply = dfs_remote_call (self->remote, self->probe, &call, cancellable, error);
  gboolean ok = reply != NULL && dfs_batch_parse_result (reply, out_result, error);
  self->uncertain |= call.delivery.uncertain || (reply != NULL && !ok);
  out_result->uncertain = self->uncertain;
  return ok;
}

#include "shell/batch.h"

#include <errno.h>

#include "shell/codec.h"
#include "shell/plan.h"
#include "shell/record.h"

#include "shell/batch.sh.h"
#include "shell/steps.sh.h"

enum
{
  BODY_MARGIN = 1024, /* for the lines around the steps, with the session's path */
  MAX_REPLY_BYTES = 1024 * 1024,
};

struct DfsBatch
{
  DfsRemote *remote;
  DfsProbe *probe;
  char *script;
  GString *steps; /* defines dfs_steps */
  gboolean uncertain;
};

static DfsBatch *
batch_new (DfsRemote *remote, DfsProbe *probe)
{
  g_autofree char *script = g_strconcat (batch_sh, steps_sh, NULL);
  DfsBatch *self = g_new0 (DfsBatch, 1);
  self->remote = dfs_remote_ref (remote);
  self->probe = dfs_probe_ref (probe);
  self->script = dfs_records_script (script);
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
  dfs_remote_unref (self->remote);
  dfs_probe_unref (self->probe);
  g_free (self->script);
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
  g_autoptr (DfsPlan) plan = dfs_plan_new (probe, spec->changes, spec->count, spec->grouped);
  dfs_plan_add_dir_times (plan, spec->dir_times);
  gsize room = MAX (dfs_remote_body_room (remote, self->script), BODY_MARGIN) - BODY_MARGIN;

  /* This needs no scratch space, so files can be removed from a full disk. */
  if (plan->data_size == 0 && plan->script->len <= room)
    {
      g_string_printf (self->steps, "dfs_steps(){\n%s}\n", plan->script->str);
      return g_steal_pointer (&self);
    }

  g_autoptr (DfsUpload) upload = dfs_upload_new (remote, probe, cancellable);
  if (!dfs_plan_upload (plan, upload, error))
    return NULL;
  g_autofree char *unpack = dfs_upload_finish (upload, room, error);
  if (unpack == NULL)
    return NULL;
  g_string_printf (self->steps, "%sdfs_steps(){ dfs_from_blob %" G_GUINT64_FORMAT ";}\n", unpack,
                   plan->data_size);
  return g_steal_pointer (&self);
}

gboolean
dfs_batch_parse_result (GBytes *reply, DfsBatchResult *out_result, GError **error)
{
  static const char *const outcomes[] = { "finished", "interrupted", "unrecorded", "busy" };
  *out_result = (DfsBatchResult){ 0 };
  g_auto (DfsRecords) records = { 0 };
  dfs_records_init (&records, g_bytes_get_data (reply, NULL), g_bytes_get_size (reply));
  while (dfs_records_next (&records, NULL))
    {
      if (records.note == 'P')
        out_result->landed = MAX (out_result->landed, g_ascii_strtoull (records.text, NULL, 10));
      if (records.note == 'F' || records.note == 'W')
        {
          out_result->no_room = records.note == 'W';
          out_result->failure =
              dfs_errno_from_text (records.text, out_result->no_room ? ENOSPC : EIO);
          if (out_result->failure == EIO)
            g_strlcpy (out_result->complaint, records.text, sizeof out_result->complaint);
        }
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
  g_string_append_printf (body, "dfs_dd=%s\n%sdfs_batch",
                          (self->probe->tools & DFS_TOOL_DD_BYTES) != 0 ? "1" : "",
                          self->steps->str);
  dfs_shell_append (body, turn->session);
  g_string_append_printf (body, " %" G_GUINT64_FORMAT "%s", turn->number,
                          turn->unrecorded ? " unrecorded" : "");

  DfsCall call = { .script = self->script, .body = body->str, .max_size = MAX_REPLY_BYTES };
  g_autoptr (GBytes) reply = dfs_remote_call (self->remote, self->probe, &call, cancellable, error);
  gboolean ok = reply != NULL && dfs_batch_parse_result (reply, out_result, error);
  self->uncertain |= call.delivery.uncertain || (reply != NULL && !ok);
  out_result->uncertain = self->uncertain;
  return ok;
}

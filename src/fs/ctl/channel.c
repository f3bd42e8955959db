#include "fs/ctl/channel.h"

#include <errno.h>

#include "base/report.h"
#include "base/wait.h"
#include "ctl/verbs.h"
#include "fs/events/watchers.h"

/* How much of a job's output may be unread before the job is held back. A terminal's window is
 * small, so that output stops soon after Ctrl-C. */
enum
{
  WINDOW_BYTES = 16 << 20,
  TERMINAL_WINDOW_BYTES = 32 << 10,
};

/* A streaming job, which runs on after the write that started it has returned. */
typedef struct
{
  DfsChannel *channel;
  DfsJob *job;
  const DfsCtlVerb *verb;
  GCancellable *cancellable;
} Stream;

struct DfsChannel
{
  DfsFs *fs;
  char *pool;
  DfsSandbox *sandbox;
  gboolean has_reader;
  DfsOutbox *outbox;

  GMutex lock;          /* for the rest; taken before the outbox's */
  Stream *stream;       /* while it runs */
  gboolean takes_input; /* from "stdin":true to {"stdin":null}, even if the job ends before */
};

DfsChannel *
dfs_channel_new (DfsFs *fs, const char *pool, DfsSandbox *sandbox, gboolean has_reader)
{
  DfsChannel *self = g_atomic_rc_box_new (DfsChannel);
  *self = (DfsChannel){ .fs = fs,
                        .pool = g_strdup (pool),
                        .sandbox = sandbox != NULL ? dfs_sandbox_ref (sandbox) : NULL,
                        .has_reader = has_reader,
                        .outbox = dfs_outbox_new () };
  g_mutex_init (&self->lock);
  return self;
}

static void
channel_clear (gpointer data)
{
  DfsChannel *self = data;
  g_free (self->pool);
  g_clear_pointer (&self->sandbox, dfs_sandbox_unref);
  dfs_outbox_free (self->outbox);
  g_mutex_clear (&self->lock);
}

static void
stream_free (Stream *stream)
{
  g_clear_pointer (&stream->job, dfs_job_unref);
  g_object_unref (stream->cancellable);
  g_atomic_rc_box_release_full (stream->channel, channel_clear);
  g_free (stream);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC (Stream, stream_free)

DfsOutbox *
dfs_channel_get_outbox (DfsChannel *self)
{
  return self->outbox;
}

/* @name: (nullable): the sandbox that a pool's command is about */
static void
note_failure (DfsChannel *self, const char *name, json_object *result, const GError *error)
{
  dfs_report (self->pool, self->sandbox ? dfs_sandbox_get_name (self->sandbox) : name, error);
  dfs_result_set_error (result, error);
}

/* @job: (nullable): whose output goes with it */
static void
push_result (DfsChannel *self, json_object *result, DfsJob *job)
{
  if (self->has_reader)
    dfs_outbox_push (self->outbox, dfs_result_to_reply (result, job));
}

void
dfs_channel_reject (DfsChannel *self, const GError *error)
{
  g_autoptr (json_object) result = dfs_result_new ();
  note_failure (self, NULL, result, error);
  if (dfs_outbox_check_room (self->outbox, NULL))
    push_result (self, result, NULL);
}

static void
on_output (DfsStream which, const void *bytes, gsize size, gpointer data)
{
  Stream *stream = data;
  gsize window = dfs_job_get_traits (stream->job)->tied ? TERMINAL_WINDOW_BYTES : WINDOW_BYTES;
  dfs_outbox_push_output (stream->channel->outbox, which, bytes, size, window, stream->cancellable);
}

/* Looks for inotify watches around a command, so that a watch from before it gets all of its
 * changes, and one from after it none. */
static gboolean
run_verb (DfsChannel *self, const DfsCtlVerb *verb, DfsCtlCall *call, GError **error)
{
  gboolean runs_command = (verb->required & DFS_FIELD_COMMAND) != 0;
  if (runs_command)
    dfs_watchers_catch_up (self->fs->watchers, self->sandbox, call->cancellable);
  gboolean ok = verb->run (call, error);
  if (runs_command)
    dfs_watchers_catch_up (self->fs->watchers, NULL, call->cancellable);
  return ok;
}

static void
run_stream (gpointer data, GCancellable *cancellable G_GNUC_UNUSED)
{
  g_autoptr (Stream) stream = data;
  DfsChannel *self = stream->channel;
  g_auto (DfsCtlCall) call = { .sandbox = self->sandbox,
                               .cancellable = stream->cancellable,
                               .result = dfs_result_new (),
                               .job = dfs_job_ref (stream->job) };
  g_autoptr (GError) error = NULL;
  if (!run_verb (self, stream->verb, &call, &error))
    note_failure (self, NULL, call.result, error);
  for (DfsStream which = 0; which < DFS_N_STREAMS; which++)
    on_output (which, NULL, 0, stream);

  /* Whoever has read the result may send the next command at once. */
  DFS_LOCK (&self->lock);
  self->stream = NULL;
  push_result (self, call.result, NULL);
  dfs_outbox_end (self->outbox);
}

static void
announce (DfsChannel *self, DfsJob *job)
{
  g_autoptr (json_object) line = json_object_new_object ();
  dfs_json_set_string (line, "id", dfs_job_get_id (job));
  push_result (self, line, NULL);
}

static gboolean
start_stream (DfsChannel *self, const DfsCtlLine *command, GError **error)
{
  if (command->terminal && !self->has_reader)
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Open ctl for reading too",
                     "Nobody could see this terminal");
  g_autoptr (Stream) stream = g_new (Stream, 1);
  *stream = (Stream){ .channel = g_atomic_rc_box_acquire (self),
                      .verb = command->verb,
                      .cancellable = g_cancellable_new () };
  stream->job = dfs_ctl_new_job (command, self->fs->state_dir, self->has_reader ? on_output : NULL,
                                 stream, error);
  if (stream->job == NULL)
    return FALSE;
  if (command->announce)
    announce (self, stream->job);

  DFS_LOCK (&self->lock);
  if (!dfs_task_group_spawn_with (self->fs->tasks, stream->cancellable, run_stream, stream, error))
    return FALSE;
  dfs_outbox_begin (self->outbox);
  self->stream = g_steal_pointer (&stream);
  self->takes_input = command->open_input;
  return TRUE;
}

/* @bytes: (nullable): %NULL ends the input. What comes after the job has ended is dropped, since
 * the writer cannot know that in time. */
static gboolean
feed (DfsChannel *self, GBytes *bytes, GCancellable *cancellable, GError **error)
{
  g_mutex_lock (&self->lock);
  gboolean takes_input = self->takes_input;
  g_autoptr (DfsJob) job = self->stream != NULL ? dfs_job_ref (self->stream->job) : NULL;
  self->takes_input = takes_input && bytes != NULL;
  g_mutex_unlock (&self->lock);

  if (!takes_input)
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST,
                     "First write an exec with \"stream\":true and \"stdin\":true",
                     "No job takes input on this descriptor");
  g_autoptr (GError) failure = NULL;
  if (job == NULL || dfs_job_feed (job, bytes, cancellable, &failure)
      || g_error_matches (failure, DFS_ERRNO, EPIPE))
    return TRUE;
  return dfs_propagate (error, &failure);
}

/* A resize that comes after the job has ended is ignored. */
static gboolean
resize (DfsChannel *self, const DfsCtlLine *command, GCancellable *cancellable, GError **error)
{
  g_mutex_lock (&self->lock);
  g_autoptr (DfsJob) job = self->stream != NULL ? dfs_job_ref (self->stream->job) : NULL;
  g_mutex_unlock (&self->lock);
  if (job != NULL && !dfs_job_get_traits (job)->on_pty)
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Give the exec \"tty\":true",
                     "The job has no terminal to resize");
  return job == NULL
         || dfs_sandbox_resize (self->sandbox, job,
                                (DfsTerminalSize){ command->rows, command->columns }, cancellable,
                                error);
}

static gboolean
check_idle (DfsChannel *self, GError **error)
{
  DFS_LOCK (&self->lock);
  return self->stream == NULL
         || dfs_fail (error, DFS_ERROR_INVALID_STATE, "Wait for its result, or open ctl again",
                      "A job is still streaming on this descriptor");
}

static gboolean
dispatch (DfsChannel *self, DfsCtlCall *call, GError **error)
{
  const DfsCtlLine *command = call->line;
  GCancellable *cancellable = call->cancellable;
  if (command->op == DFS_CTL_INPUT)
    return feed (self, command->input, cancellable, error);
  if (command->op == DFS_CTL_RESIZE)
    return resize (self, command, cancellable, error);
  if (!check_idle (self, error) || g_cancellable_set_error_if_cancelled (cancellable, error))
    return FALSE;

  /* Log only the verb, since its arguments may hold a secret. */
  g_debug ("%s/%s: %s", self->pool, self->sandbox ? dfs_sandbox_get_name (self->sandbox) : ".ctl",
           command->verb->name);
  if (command->stream)
    return start_stream (self, command, error);
  if (self->sandbox != NULL)
    return run_verb (self, command->verb, call, error);
  g_autoptr (DfsPool) pool = call->pool = dfs_pools_lookup (self->fs->pools, self->pool, error);
  return pool != NULL && run_verb (self, command->verb, call, error);
}

gboolean
dfs_channel_run (DfsChannel *self, const DfsCtlLine *command, GCancellable *cancellable,
                 GError **error)
{
  g_autoptr (GError) failure = NULL;
  if (!dfs_outbox_check_room (self->outbox, &failure))
    {
      dfs_channel_reject (self, failure);
      return dfs_propagate (error, &failure);
    }

  g_auto (DfsCtlCall) call = { .line = command,
                               .sandbox = self->sandbox,
                               .spill_dir = self->fs->state_dir,
                               .cancellable = cancellable,
                               .result = dfs_result_new () };
  if (dispatch (self, &call, &failure))
    {
      if (command->op != DFS_CTL_INPUT && command->op != DFS_CTL_RESIZE && !command->stream)
        push_result (self, call.result, call.job);
      return TRUE;
    }
  note_failure (self, command->name, call.result, failure);
  push_result (self, call.result, call.job);
  if (command->json && self->has_reader && command->op != DFS_CTL_MUST
      && !dfs_error_is_cancelled (failure))
    return TRUE;
  /* ENOENT would mean that something which the line names is missing. */
  if (dfs_error_is (failure, DFS_ERROR_NOT_FOUND) && self->sandbox != NULL
      && dfs_sandbox_peek_state (self->sandbox) == DFS_STATE_GONE)
    return dfs_request_refuse (error, ESTALE);
  return dfs_propagate (error, &failure);
}

void
dfs_channel_interrupt (DfsChannel *self)
{
  g_mutex_lock (&self->lock);
  g_autoptr (GCancellable) cancellable =
      self->stream != NULL ? g_object_ref (self->stream->cancellable) : NULL;
  g_mutex_unlock (&self->lock);
  g_cancellable_cancel (cancellable);
}

void
dfs_channel_close (DfsChannel *self)
{
  if (self->has_reader)
    dfs_channel_interrupt (self);
  else
    feed (self, NULL, DFS_NO_WAIT, NULL);
  g_atomic_rc_box_release_full (self, channel_clear);
}

#include "provider/adapters/e2b/lifetime.h"

#include "base/report.h"
#include "provider/adapters/e2b/start.h"
#include "provider/lib/retry.h"

enum
{
  /* How long after its time is up E2B may take to pause a sandbox. */
  PAUSE_LAG = 60,
  /* How long after it has moved a sandbox's end E2B may take to answer. */
  REPLY_LAG = 10,
};

/* In place of an expiry: the one that the sandbox has. */
#define SAME_EXPIRY (-1)

const char *
dfs_e2b_get_own_name (DfsE2b *self, json_object *sandbox)
{
  json_object *tags = dfs_json_get (sandbox, "metadata", json_type_object);
  const char *name = dfs_json_get_string (tags, DFS_TAG_NAME);
  const char *installation = dfs_json_get_string (tags, DFS_TAG_INSTALLATION);
  gboolean ours = name != NULL && dfs_name_is_valid (name)
                  && g_strcmp0 (installation, self->hosted.base.config->installation) == 0;
  return ours ? name : NULL;
}

/* Only a get tells this, and only on a newer E2B. */
static gboolean
pauses_at_timeout (json_object *sandbox)
{
  json_object *lifecycle = dfs_json_get (sandbox, "lifecycle", json_type_object);
  return g_strcmp0 (dfs_json_get_string (lifecycle, "onTimeout"), "pause") == 0;
}

DfsState
dfs_e2b_get_state (json_object *sandbox)
{
  const char *state = dfs_json_get_string (sandbox, "state");
  return g_strcmp0 (state, "paused") == 0 ? DFS_STATE_PAUSED : DFS_STATE_RUNNING;
}

static gint64
get_first_ttl (json_object *sandbox)
{
  json_object *tags = dfs_json_get (sandbox, "metadata", json_type_object);
  return dfs_json_get_int (tags, DFS_E2B_TAG_TTL, 0);
}

static gboolean
ends_by_itself (json_object *sandbox)
{
  return dfs_e2b_get_state (sandbox) == DFS_STATE_RUNNING && get_first_ttl (sandbox) > 0;
}

gint64
dfs_e2b_get_expiry (DfsE2b *self, const char *id, json_object *sandbox)
{
  gint64 end = dfs_json_get_time (sandbox, "endAt");
  if (dfs_e2b_get_own_name (self, sandbox) == NULL)
    return dfs_e2b_get_state (sandbox) == DFS_STATE_RUNNING && !pauses_at_timeout (sandbox) ? end
                                                                                            : 0;
  if (ends_by_itself (sandbox))
    return end;

  /* Someone else who resumes the sandbox or moves its time also moves endAt. The note is void then:
   * it must not delete what they mean to keep. */
  g_autoptr (json_object) note = dfs_notes_read (self->hosted.base.notes, id);
  gint64 noted_end = dfs_json_get_int (note, "end", 0);
  gboolean ran_out =
      dfs_json_get_bool (note, "running") && dfs_e2b_get_state (sandbox) == DFS_STATE_PAUSED;
  if (end < noted_end || end - (ran_out ? PAUSE_LAG : 0) > noted_end)
    return 0;
  return dfs_json_get_int (note, "expires", 0);
}

/* Call this after each change that moves endAt. */
static gboolean
keep_expiry (DfsE2b *self, const char *id, gint64 expires, GCancellable *cancellable,
             GError **error)
{
  DfsProvider *provider = &self->hosted.base;
  if (expires == 0)
    {
      dfs_notes_remove (provider->notes, id);
      return TRUE;
    }

  g_autoptr (json_object) sandbox = dfs_hosted_get_sandbox (&self->hosted, id, cancellable, error);
  if (sandbox == NULL)
    return FALSE;
  if (ends_by_itself (sandbox))
    {
      dfs_notes_remove (provider->notes, id);
      return TRUE;
    }

  g_autoptr (json_object) note = json_object_new_object ();
  dfs_json_set_int (note, "expires", expires);
  dfs_json_set_int (note, "end", dfs_json_get_time (sandbox, "endAt"));
  dfs_json_set_bool (note, "running", dfs_e2b_get_state (sandbox) == DFS_STATE_RUNNING);
  return dfs_notes_write (provider->notes, id, note, error);
}

static gint64
now (void)
{
  return dfs_real_time () / G_USEC_PER_SEC;
}

static gboolean
ask_to_pause (DfsE2b *self, const char *id, GCancellable *cancellable, GError **error)
{
  g_autoptr (json_object) body = json_object_new_object ();
  DfsControlCall call = {
    .method = "POST",
    .path = DFS_E2B_SANDBOXES,
    .id = id,
    .tail = "/pause",
    .body = body,
    .silence = DFS_E2B_SAVE_TIME,
  };
  return dfs_hosted_do (&self->hosted, &call, cancellable, error);
}

static void
warn_of_early_end (DfsE2b *self, json_object *sandbox, gint64 seconds)
{
  g_autoptr (GError) warning = NULL;
  dfs_fail (&warning, DFS_ERROR_CAPACITY, "{ctl ttl DURATION} again before then, or fork it",
            "The plan lets the sandbox run for %" G_GINT64_FORMAT
            " s, so E2B will delete it before its ttl ends",
            seconds);
  json_object *tags = dfs_json_get (sandbox, "metadata", json_type_object);
  dfs_report (self->hosted.base.config->name, dfs_json_get_string (tags, DFS_TAG_NAME), warning);
}

static gboolean
ask_to_resume (DfsE2b *self, const char *id, json_object *sandbox, gint64 expires,
               GCancellable *cancellable, GError **error)
{
  /* Whoever made the sandbox pays for the run, so ask for a short one. */
  if (dfs_e2b_get_own_name (self, sandbox) == NULL)
    return dfs_e2b_start_paused (self, id, DFS_E2B_SHORTEST_LIMIT, cancellable, error) != 0;

  gint64 wanted = expires != 0 ? MAX (expires - now (), 1) : get_first_ttl (sandbox);
  gint64 granted = dfs_e2b_start_paused (self, id, wanted, cancellable, error);
  if (granted == 0)
    return FALSE;
  if (granted < wanted && get_first_ttl (sandbox) > 0)
    warn_of_early_end (self, sandbox, granted);
  return TRUE;
}

static gboolean
change_state (DfsE2b *self, const char *id, DfsState wanted, gint64 expires,
              GCancellable *cancellable, GError **error)
{
  DfsPoll poll = dfs_poll_begin (DFS_E2B_SAVE_TIME);
  g_autoptr (GError) failure = NULL;
  do
    {
      g_autoptr (json_object) sandbox =
          dfs_hosted_get_sandbox (&self->hosted, id, cancellable, error);
      if (sandbox == NULL)
        return FALSE;
      if (dfs_e2b_get_state (sandbox) == wanted)
        return expires == SAME_EXPIRY || keep_expiry (self, id, expires, cancellable, error);
      /* A pause takes its deadline away, and a resume must set a new one. */
      if (dfs_e2b_get_own_name (self, sandbox) == NULL && !pauses_at_timeout (sandbox))
        return dfs_fail (error, DFS_ERROR_UNSUPPORTED, "Use the tool that made it",
                         "Pausing or resuming this attached sandbox would change when E2B "
                         "deletes it");
      if (expires == SAME_EXPIRY)
        expires = dfs_e2b_get_expiry (self, id, sandbox);

      if (failure != NULL && dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
        return dfs_fail (error, DFS_ERROR_INVALID_STATE, "The sandbox still exists, so try again",
                         "%s", failure->message);

      g_clear_error (&failure);
      gboolean done = wanted == DFS_STATE_PAUSED
                          ? ask_to_pause (self, id, cancellable, &failure)
                          : ask_to_resume (self, id, sandbox, expires, cancellable, &failure);
      dfs_routes_forget (self->hosted.routes, id);
      if (done)
        return keep_expiry (self, id, expires, cancellable, error);
      /* A conflict means that it has that state already, or is changing state. "Not found" may mean
       * the same, and only the next get tells whether the sandbox has gone. */
      if (!dfs_error_is (failure, DFS_ERROR_INVALID_STATE)
          && !dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
        return dfs_propagate (error, &failure);
    }
  while (dfs_poll_again (&poll, "the sandbox to change its state", cancellable, error));
  return FALSE;
}

gboolean
dfs_e2b_pause (DfsProvider *provider, const char *id, GCancellable *cancellable, GError **error)
{
  return change_state ((DfsE2b *) provider, id, DFS_STATE_PAUSED, SAME_EXPIRY, cancellable, error);
}

gboolean
dfs_e2b_resume (DfsProvider *provider, const char *id, GCancellable *cancellable, GError **error)
{
  return change_state ((DfsE2b *) provider, id, DFS_STATE_RUNNING, SAME_EXPIRY, cancellable, error);
}

/* Gives the sandbox a new run, which is the only way past the end of its present one. */
static gboolean
restart (DfsE2b *self, const char *id, guint ttl, GCancellable *cancellable, GError **error)
{
  gint64 expires = now () + ttl;
  dfs_routes_begin_restart (self->hosted.routes, id);
  gboolean paused = change_state (self, id, DFS_STATE_PAUSED, expires, cancellable, error);
  gboolean resumed =
      paused && change_state (self, id, DFS_STATE_RUNNING, expires, cancellable, error);
  dfs_routes_end_restart (self->hosted.routes, id);
  if (paused && !resumed)
    g_prefix_error (error, "The sandbox needed a pause to live that long, and is left paused: ");
  return resumed;
}

/* @out_date: when E2B did it, by its own clock */
static gboolean
ask_to_move_end (DfsE2b *self, const char *id, gint64 seconds, gint64 *out_date,
                 GCancellable *cancellable, GError **error)
{
  g_autoptr (json_object) body = json_object_new_object ();
  dfs_json_set_int (body, "timeout", seconds);
  DfsControlCall call = {
    .method = "POST", .path = DFS_E2B_SANDBOXES, .id = id, .tail = "/timeout", .body = body
  };
  gboolean done = dfs_hosted_do (&self->hosted, &call, cancellable, error);
  *out_date = call.date;
  return done;
}

/* For a sandbox that E2B deletes when its run ends. E2B cuts a run off at the plan's limit, and may
 * still answer that all went well. */
static gboolean
move_deletion (DfsE2b *self, const char *id, json_object *before, guint ttl,
               GCancellable *cancellable, GError **error)
{
  gint64 date = 0;
  g_autoptr (GError) failure = NULL;
  if (!ask_to_move_end (self, id, ttl, &date, cancellable, &failure))
    {
      gboolean fits_a_run = ttl <= MAX (get_first_ttl (before), DFS_E2B_SHORTEST_LIMIT);
      return dfs_error_is (failure, DFS_ERROR_INVALID_REQUEST) && fits_a_run
                 ? restart (self, id, ttl, cancellable, error)
                 : dfs_propagate (error, &failure);
    }

  g_autoptr (json_object) after = dfs_hosted_get_sandbox (&self->hosted, id, cancellable, error);
  if (after == NULL)
    return FALSE;
  gint64 end = dfs_json_get_time (after, "endAt");
  if (!ends_by_itself (after))
    return keep_expiry (self, id, now () + ttl, cancellable, error);
  if (end >= date + ttl - REPLY_LAG)
    return TRUE;

  gint64 limit = end - dfs_json_get_time (after, "startedAt");
  if (ttl <= limit + 1)
    return restart (self, id, ttl, cancellable, error);
  gint64 was_left = dfs_json_get_time (before, "endAt") - date;
  return ask_to_move_end (self, id, MAX (was_left, 1), &date, cancellable, error)
         && dfs_fail (error, DFS_ERROR_INVALID_REQUEST,
                      "Give a shorter ttl and repeat it in time, or fork the sandbox with no ttl",
                      "The plan lets a sandbox run for %" G_GINT64_FORMAT
                      " s at a time, and E2B would delete this one then",
                      limit);
}

gboolean
dfs_e2b_set_ttl (DfsProvider *provider, const char *id, guint ttl, GCancellable *cancellable,
                 GError **error)
{
  DfsE2b *self = (DfsE2b *) provider;
  g_autoptr (json_object) sandbox = dfs_hosted_get_sandbox (&self->hosted, id, cancellable, error);
  if (sandbox == NULL)
    return FALSE;

  gint64 date = 0;
  g_autoptr (GError) failure = NULL;
  if (ends_by_itself (sandbox) && move_deletion (self, id, sandbox, ttl, cancellable, &failure))
    return TRUE;
  if (!ends_by_itself (sandbox) && dfs_e2b_get_state (sandbox) == DFS_STATE_RUNNING)
    ask_to_move_end (self, id, ttl, &date, cancellable, &failure);
  /* "Not found" is also the answer for one that has just paused. Keeping the expiry tells which. */
  if (failure != NULL && !dfs_error_is (failure, DFS_ERROR_NOT_FOUND))
    return dfs_propagate (error, &failure);
  return keep_expiry (self, id, now () + ttl, cancellable, error);
}

#include "cli/mcp/server.h"

#include "base/thread.h"
#include "base/wait.h"
#include "cli/command.h"
#include "cli/mcp/message.h"
#include "cli/streams.h"

/* For calls that run when stdin ends. Clients allow 2 s, and the sandbox must be deleted too. */
#define GRACE DFS_MILLISECONDS (300)
#define PROGRESS_INTERVAL DFS_SECONDS (5)

enum
{
  MAX_LINE_BYTES = 64 << 20,
  MAX_VALUES = 10000, /* in one line; each takes far more memory parsed than as text */
  MAX_CALLS = 256,
  MAX_RUNNING_BYTES = 2 * MAX_LINE_BYTES, /* of the lines whose calls run */
  TICK_MILLISECONDS = 1000,
};

struct DfsMcpServer
{
  DfsTools *tools;
  const char *instructions;
  GCancellable *stop;
  GMutex output_lock; /* keeps lines whole; taken before lock */

  GMutex lock;
  GCond ended;
  GPtrArray *calls; /* those that run; guarded by lock */
  gsize line_bytes; /* of every Exchange; guarded by lock */
};

/* One line and its replies, which go out together when the last reference is dropped. */
typedef struct
{
  DfsMcpServer *server;
  DfsMcpLine *line;
  gsize line_bytes;
  json_object *replies; /* guarded by the server's lock */
} Exchange;

typedef struct
{
  Exchange *exchange;
  const DfsMcpMessage *request;
  GCancellable *cancellable;
  json_object *id;             /* a copy for the main thread, like the next */
  json_object *progress_token; /* nullable */
  gint64 started;
  gint64 reported;
} Call;

static void
write_locked (DfsMcpServer *self, json_object *message)
{
  g_autofree char *text = g_strconcat (dfs_json_text (message), "\n", NULL);
  if (!dfs_stream_write (STDOUT_FILENO, text, strlen (text), self->stop, NULL))
    g_cancellable_cancel (self->stop);
}

static void
send_message (DfsMcpServer *self, json_object *message)
{
  DFS_LOCK (&self->output_lock);
  write_locked (self, message);
}

static void
exchange_add_take (Exchange *self, json_object *reply)
{
  DFS_LOCK (&self->server->lock);
  json_object_array_add (self->replies, reply);
}

static void
exchange_finish (gpointer data)
{
  Exchange *self = data;
  /* Before the reply, after which the client may send as much again. */
  g_mutex_lock (&self->server->lock);
  self->server->line_bytes -= self->line_bytes;
  g_mutex_unlock (&self->server->lock);
  if (dfs_json_length (self->replies) > 0)
    send_message (self->server,
                  self->line->batch ? self->replies : json_object_array_get_idx (self->replies, 0));
  json_object_put (self->replies);
  dfs_mcp_line_free (self->line);
}

static json_object *
tool_reply_take (const DfsMcpMessage *request, json_object *outcome)
{
  json_object *image = json_object_get (json_object_object_get (outcome, "image"));
  json_object_object_del (outcome, "image");
  json_object *text = json_object_new_object ();
  dfs_json_set_string (text, "type", "text");
  dfs_json_set_string (text, "text", dfs_json_text (outcome));

  json_object *result = json_object_new_object ();
  json_object *content = dfs_json_add_array (result, "content");
  json_object_array_add (content, text);
  if (image != NULL)
    json_object_array_add (content, image);
  dfs_json_set_bool (result, "isError",
                     !g_str_equal (dfs_json_get_string (outcome, "status"), "ok"));
  /* Some clients pass on only structuredContent where there is some, and so would drop the image.
   */
  if (image == NULL)
    json_object_object_add (result, "structuredContent", outcome);
  else
    json_object_put (outcome);
  return dfs_mcp_reply_take (request, result);
}

static void
call_free (gpointer data)
{
  Call *self = data;
  g_object_unref (self->cancellable);
  json_object_put (self->id);
  json_object_put (self->progress_token);
  g_free (self);
}

static void
run_call (gpointer data)
{
  Call *call = data;
  DfsMcpServer *self = call->exchange->server;
  json_object *params = call->request->params;
  g_autoptr (json_object) outcome =
      dfs_tools_call (self->tools, dfs_json_get_string (params, "name"),
                      json_object_object_get (params, "arguments"), call->cancellable);
  if (!g_cancellable_is_cancelled (call->cancellable))
    exchange_add_take (call->exchange, tool_reply_take (call->request, g_steal_pointer (&outcome)));

  /* No progress may follow the reply. */
  g_mutex_lock (&self->lock);
  call->reported = DFS_FOREVER;
  g_mutex_unlock (&self->lock);
  g_atomic_rc_box_release_full (call->exchange, exchange_finish);

  DFS_LOCK (&self->lock);
  g_ptr_array_remove (self->calls, call);
  g_cond_signal (&self->ended);
}

static guint
count_calls (DfsMcpServer *self)
{
  DFS_LOCK (&self->lock);
  return self->calls->len;
}

static gboolean
is_full (DfsMcpServer *self)
{
  DFS_LOCK (&self->lock);
  return self->calls->len >= MAX_CALLS || self->line_bytes > MAX_RUNNING_BYTES;
}

/* Returns: (transfer full) (nullable): the reply, if the call is refused */
static json_object *
start_call (Exchange *exchange, const DfsMcpMessage *request)
{
  DfsMcpServer *self = exchange->server;
  const char *name = dfs_json_get_string (request->params, "name");
  g_autoptr (GError) error = NULL;
  if (!dfs_tools_check_name (name, &error))
    return dfs_mcp_error (request->id, DFS_MCP_INVALID_PARAMS, error->message);
  if (exchange->line->lone_surrogate)
    return tool_reply_take (request, dfs_tools_refuse (name, "An argument holds a lone surrogate, "
                                                             "which UTF-8 cannot express."));
  if (is_full (self))
    return tool_reply_take (request, dfs_tools_refuse (name, "Too many calls are running; wait "
                                                             "for some to end."));

  json_object *meta = dfs_json_get (request->params, "_meta", json_type_object);
  Call *call = g_new (Call, 1);
  *call = (Call){
    .exchange = g_atomic_rc_box_acquire (exchange),
    .request = request,
    .cancellable = g_cancellable_new (),
    .id = dfs_mcp_copy (request->id),
    .progress_token = dfs_mcp_copy (json_object_object_get (meta, "progressToken")),
    .started = dfs_monotonic_time (),
    .reported = dfs_monotonic_time (),
  };
  DFS_LOCK (&self->lock);
  g_ptr_array_add (self->calls, call);
  if (dfs_run_in_thread (run_call, call, &error))
    return NULL;
  g_ptr_array_remove (self->calls, call);
  g_atomic_rc_box_release (exchange); /* never the last reference: the caller has one */
  g_autofree char *reason = dfs_error_describe (error);
  return tool_reply_take (request, dfs_tools_refuse (name, reason));
}

/* @id: (nullable): %NULL cancels them all */
static void
cancel_calls (DfsMcpServer *self, json_object *id)
{
  g_autoptr (GPtrArray) chosen = g_ptr_array_new_with_free_func (g_object_unref);
  g_mutex_lock (&self->lock);
  for (guint i = 0; i < self->calls->len; i++)
    {
      const Call *call = self->calls->pdata[i];
      if (id == NULL || json_object_equal (call->id, id))
        g_ptr_array_add (chosen, g_object_ref (call->cancellable));
    }
  g_mutex_unlock (&self->lock);
  for (guint i = 0; i < chosen->len; i++)
    g_cancellable_cancel (chosen->pdata[i]);
}

/* Some clients give up on a call that stays silent. */
static void
report_progress (DfsMcpServer *self)
{
  g_autoptr (json_object) due = json_object_new_array ();
  gint64 now = dfs_monotonic_time ();
  DFS_LOCK (&self->output_lock);
  g_mutex_lock (&self->lock);
  for (guint i = 0; i < self->calls->len; i++)
    {
      Call *call = self->calls->pdata[i];
      if (call->progress_token == NULL || call->reported > now - PROGRESS_INTERVAL
          || g_cancellable_is_cancelled (call->cancellable))
        continue;
      call->reported = now;
      json_object *params = json_object_new_object ();
      json_object_object_add (params, "progressToken", dfs_mcp_copy (call->progress_token));
      dfs_json_set_int (params, "progress", (now - call->started) / G_USEC_PER_SEC);
      json_object_array_add (due, dfs_mcp_notification_take ("notifications/progress", params));
    }
  g_mutex_unlock (&self->lock);
  for (gsize i = 0; i < dfs_json_length (due); i++)
    write_locked (self, json_object_array_get_idx (due, i));
}

static void
add_offer (DfsMcpServer *self, json_object *result)
{
  dfs_json_add_object (dfs_json_add_object (result, "capabilities"), "tools");
  dfs_json_set_string (result, "instructions", self->instructions);
}

static void
add_cache_hints (json_object *result)
{
  dfs_json_set_int (result, "ttlMs", 0);
  dfs_json_set_string (result, "cacheScope", "private");
}

/* Returns: (transfer full): the reply to any request but tools/call */
static json_object *
answer (DfsMcpServer *self, const DfsMcpMessage *request)
{
  g_autoptr (json_object) result = json_object_new_object ();
  if (g_str_equal (request->method, "initialize"))
    {
      const char *offered = dfs_json_get_string (request->params, "protocolVersion");
      dfs_json_set_string (result, "protocolVersion", dfs_mcp_choose_revision (offered));
      dfs_mcp_add_identity (result, "serverInfo");
      add_offer (self, result);
    }
  else if (g_str_equal (request->method, "server/discover"))
    {
      json_object_array_add (dfs_json_add_array (result, "supportedVersions"),
                             json_object_new_string (DFS_MCP_STATELESS_REVISION));
      add_offer (self, result);
      add_cache_hints (result);
    }
  else if (g_str_equal (request->method, "tools/list"))
    {
      json_object_object_add (result, "tools", dfs_tools_describe (self->tools));
      if (request->stateless)
        add_cache_hints (result);
    }
  else if (!g_str_equal (request->method, "ping") || request->stateless)
    return dfs_mcp_error (request->id, DFS_MCP_UNKNOWN_METHOD, "Method not found");
  return dfs_mcp_reply_take (request, g_steal_pointer (&result));
}

/* Returns: (transfer full) (nullable): the reply, if there is one now */
static json_object *
handle_message (Exchange *exchange, DfsMcpMessage *message)
{
  if (message->refusal != NULL)
    return g_steal_pointer (&message->refusal);
  if (message->id != NULL)
    return g_str_equal (message->method, "tools/call") ? start_call (exchange, message)
                                                       : answer (exchange->server, message);

  json_object *id = json_object_object_get (message->params, "requestId");
  if (id != NULL && g_str_equal (message->method, "notifications/cancelled"))
    cancel_calls (exchange->server, id);
  return NULL;
}

static void
handle_line (DfsMcpServer *self, const GString *text)
{
  if (text->len > MAX_LINE_BYTES || dfs_json_count_values (text->str, text->len) > MAX_VALUES)
    {
      g_autoptr (json_object) reply =
          dfs_mcp_error (NULL, DFS_MCP_INVALID_REQUEST,
                         "A message may have at most 64 MiB, and 10000 JSON values");
      send_message (self, reply);
      return;
    }

  Exchange *exchange = g_atomic_rc_box_new (Exchange);
  *exchange = (Exchange){ self, dfs_mcp_line_parse (text->str, text->len), text->len,
                          json_object_new_array () };
  g_mutex_lock (&self->lock);
  self->line_bytes += text->len;
  g_mutex_unlock (&self->lock);
  GArray *messages = exchange->line->messages;
  for (guint i = 0; i < messages->len; i++)
    {
      json_object *reply = handle_message (exchange, &g_array_index (messages, DfsMcpMessage, i));
      if (reply != NULL)
        exchange_add_take (exchange, reply);
    }
  g_atomic_rc_box_release_full (exchange, exchange_finish);
}

/* @line holds the start of a line, and stops growing once it is too long. */
static void
handle_input (DfsMcpServer *self, GString *line, GBytes *input)
{
  gsize size;
  const char *data = g_bytes_get_data (input, &size);
  for (const char *end = data + size; data < end;)
    {
      const char *newline = memchr (data, '\n', end - data);
      if (line->len <= MAX_LINE_BYTES)
        g_string_append_len (line, data, (newline != NULL ? newline : end) - data);
      if (newline == NULL)
        break;
      handle_line (self, line);
      g_string_truncate (line, 0);
      data = newline + 1;
    }
}

static void
read_requests (DfsMcpServer *self)
{
  g_autoptr (GString) line = g_string_new (NULL);
  while (!g_cancellable_is_cancelled (self->stop))
    {
      report_progress (self);
      if (!dfs_stdin_wait (count_calls (self) > 0 ? TICK_MILLISECONDS : -1, self->stop))
        continue;
      g_autoptr (GError) error = NULL;
      g_autoptr (GBytes) input = dfs_stdin_read (&error);
      if (input == NULL)
        dfs_complain (error);
      if (input == NULL || g_bytes_get_size (input) == 0)
        {
          handle_line (self, line);
          return;
        }
      handle_input (self, line, input);
    }
}

static void
wait_for_calls (DfsMcpServer *self, gint64 deadline, GCancellable *cancellable)
{
  DFS_LOCK (&self->lock);
  while (self->calls->len > 0 && dfs_monotonic_time () < deadline)
    if (!dfs_cond_wait (&self->ended, &self->lock, deadline, cancellable, NULL))
      return;
}

DfsMcpServer *
dfs_mcp_server_new (DfsTools *tools, const char *instructions, GCancellable *stop)
{
  DfsMcpServer *self = g_new (DfsMcpServer, 1);
  *self = (DfsMcpServer){ .tools = tools,
                          .instructions = instructions,
                          .stop = stop,
                          .calls = g_ptr_array_new_with_free_func (call_free) };
  g_mutex_init (&self->output_lock);
  g_mutex_init (&self->lock);
  g_cond_init (&self->ended);
  return self;
}

void
dfs_mcp_server_run (DfsMcpServer *self)
{
  read_requests (self);
  wait_for_calls (self, dfs_monotonic_time () + GRACE, self->stop);
  g_cancellable_cancel (self->stop);
  cancel_calls (self, NULL);
}

void
dfs_mcp_server_free (DfsMcpServer *self)
{
  wait_for_calls (self, DFS_FOREVER, NULL);
  g_ptr_array_unref (self->calls);
  g_mutex_clear (&self->output_lock);
  g_mutex_clear (&self->lock);
  g_cond_clear (&self->ended);
  g_free (self);
}

#include "ctl/line.h"

#include <math.h>
#include <signal.h>

#include "base/config/config.h"
#include "base/duration.h"
#include "base/error.h"
#include "base/json.h"
#include "ctl/verbs.h"

#define SEE_USAGE "{verbs} to see the commands"
#define BLANKS " \t"

enum
{
  MAX_SECONDS = G_MAXINT32,
  MAX_ITEMS = 50000, /* words or JSON values, each of which takes far more memory than text */
};

/* These two lines have no "op". They belong to the job that streams on the same descriptor. */
static const DfsCtlVerb input_verb = {
  .name = "stdin", .op = DFS_CTL_INPUT, .optional = DFS_INPUT_FIELDS, .arguments = ""
};
static const DfsCtlVerb resize_verb = {
  .name = "resize", .op = DFS_CTL_RESIZE, .required = DFS_SIZE_FIELDS, .arguments = ""
};

/* Plain words become JSON values too, so that both forms pass the same checks. */
typedef gboolean (*Setter) (gpointer member, json_object *value);

typedef struct
{
  const char *key;
  DfsCtlFields bit;
  Setter set;
  glong offset;
  const char *expected;
} Field;

/* Returns %NULL unless @value is a string without NUL. */
static const char *
text_of (json_object *value)
{
  if (!json_object_is_type (value, json_type_string))
    return NULL;
  const char *text = json_object_get_string (value);
  return strlen (text) == (gsize) json_object_get_string_len (value) ? text : NULL;
}

static gboolean
set_text (gpointer member, json_object *value)
{
  const char *text = text_of (value);
  *(char **) member = g_strdup (text);
  return text != NULL;
}

static gboolean
set_word (gpointer member, json_object *value)
{
  return set_text (member, value) && **(char **) member != '\0';
}

static gboolean
set_name (gpointer member, json_object *value)
{
  return set_text (member, value) && dfs_name_is_valid (*(char **) member);
}

static gboolean
set_list (gpointer member, json_object *value)
{
  gboolean is_array = json_object_is_type (value, json_type_array);
  gsize count = is_array ? dfs_json_length (value) : 1;
  GStrv items = *(GStrv *) member = count > 0 ? g_new0 (char *, count + 1) : NULL;
  for (gsize i = 0; i < count; i++)
    if (!set_word (&items[i], is_array ? json_object_array_get_idx (value, i) : value))
      return FALSE;
  return TRUE;
}

static gboolean
set_flag (gpointer member, json_object *value)
{
  *(gboolean *) member = json_object_get_boolean (value);
  return json_object_is_type (value, json_type_boolean);
}

static gboolean
set_off (gpointer member, json_object *value)
{
  *(gboolean *) member = g_strcmp0 (text_of (value), "off") == 0;
  return *(gboolean *) member || g_strcmp0 (text_of (value), "on") == 0;
}

static gboolean
set_timeout (gpointer member, json_object *value)
{
  if (text_of (value) != NULL)
    return dfs_duration_parse (text_of (value), member) && *(double *) member <= MAX_SECONDS;
  double seconds = json_object_get_double (value);
  *(double *) member = seconds;
  return (json_object_is_type (value, json_type_int)
          || json_object_is_type (value, json_type_double))
         && isfinite (seconds) && seconds >= 0 && seconds <= MAX_SECONDS;
}

/* @member is a guint, or an int. */
static gboolean
set_number (gpointer member, json_object *value, guint least, guint most)
{
  const char *digits =
      json_object_is_type (value, json_type_int) ? json_object_get_string (value) : text_of (value);
  guint64 number;
  if (digits == NULL || !g_ascii_string_to_unsigned (digits, 10, least, most, &number, NULL))
    return FALSE;
  *(guint *) member = (guint) number;
  return TRUE;
}

static gboolean
set_ttl (gpointer member, json_object *value)
{
  if (text_of (value) != NULL)
    return dfs_duration_parse_whole (text_of (value), MAX_SECONDS, member) && *(guint *) member > 0;
  return set_number (member, value, 1, MAX_SECONDS);
}

static gboolean
set_short (gpointer member, json_object *value)
{
  return set_number (member, value, 1, G_MAXUINT16);
}

static gboolean
set_local_port (gpointer member, json_object *value)
{
  return set_number (member, value, 0, G_MAXUINT16);
}

static gboolean
set_signal (gpointer member, json_object *value)
{
  static const char *const names[] = {
    [SIGHUP] = "HUP", [SIGINT] = "INT", [SIGQUIT] = "QUIT", [SIGKILL] = "KILL", [SIGTERM] = "TERM"
  };
  if (set_number (member, value, 1, G_N_ELEMENTS (names) - 1))
    return names[*(int *) member] != NULL;
  const char *name = text_of (value) ?: "";
  if (g_ascii_strncasecmp (name, "SIG", 3) == 0)
    name += 3;
  for (gsize number = 0; number < G_N_ELEMENTS (names); number++)
    if (names[number] != NULL && g_ascii_strcasecmp (name, names[number]) == 0)
      *(int *) member = (int) number;
  return *(int *) member != 0;
}

static gboolean
set_env (gpointer member, json_object *value)
{
  if (!json_object_is_type (value, json_type_object))
    return FALSE;
  GHashTable *env = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, g_free);
  *(GHashTable **) member = env;
  json_object_iter variable;
  json_object_object_foreachC (value, variable)
  {
    if (!dfs_variable_name_is_valid (variable.key) || text_of (variable.val) == NULL)
      return FALSE;
    g_hash_table_insert (env, g_strdup (variable.key), g_strdup (text_of (variable.val)));
  }
  return TRUE;
}

static gboolean
set_stdin (gpointer member, json_object *value)
{
  DfsCtlLine *command = member;
  if (command->op != DFS_CTL_INPUT && json_object_is_type (value, json_type_boolean))
    return set_flag (&command->open_input, value);
  if (!json_object_is_type (value, json_type_string) || command->input != NULL)
    return FALSE;
  command->input =
      g_bytes_new (json_object_get_string (value), (gsize) json_object_get_string_len (value));
  return TRUE;
}

/* g_base64_decode() skips what it does not understand, which would lose bytes in silence. */
static gboolean
set_base64 (gpointer member, json_object *value)
{
  GBytes **input = member;
  const char *text = text_of (value);
  if (text == NULL || *input != NULL)
    return FALSE;
  gsize digits = strspn (text, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "+/");
  gsize padding = strspn (text + digits, "=");
  if (text[digits + padding] != '\0' || padding > 2 || (digits + padding) % 4 != 0)
    return FALSE;
  gsize size = 0;
  guchar *bytes = g_base64_decode (text, &size);
  *input = g_bytes_new_take (bytes, size);
  return TRUE;
}

#define MEMBER(name) G_STRUCT_OFFSET (DfsCtlLine, name)
#define A_NAME "1 to 40 letters, digits, '.', '_' or '-', starting with a letter or digit"

/* In the order of the bits of DfsCtlFields, which first_field() relies on. */
static const Field fields[] = {
  { "command", DFS_FIELD_COMMAND, set_word, MEMBER (command), "text without NUL, and not empty" },
  { "cwd", DFS_FIELD_CWD, set_text, MEMBER (cwd), "text without NUL" },
  { "name", DFS_FIELD_NAME, set_name, MEMBER (name), A_NAME },
  { "id", DFS_FIELD_ID, set_word, MEMBER (id), "text without NUL, and not empty" },
  { "from", DFS_FIELD_FROM, set_name, MEMBER (from), A_NAME },
  { "template", DFS_FIELD_TEMPLATE, set_word, MEMBER (template), "the name or id of a template" },
  { "env", DFS_FIELD_ENV, set_env, MEMBER (env),
    "variable names such as MY_VAR, each with a text" },
  { "stdin", DFS_FIELD_STDIN, set_stdin, 0, "text, or true to stream it, and be the only input" },
  { "stdin_base64", DFS_FIELD_STDIN_BASE64, set_base64, MEMBER (input),
    "padded base64 on one line, and be the only input" },
  { "stream", DFS_FIELD_STREAM, set_flag, MEMBER (stream), "true or false" },
  { "timeout", DFS_FIELD_TIMEOUT, set_timeout, MEMBER (timeout),
    "a number of seconds, or a duration such as 15m" },
  { "ttl", DFS_FIELD_TTL, set_ttl, MEMBER (ttl),
    "a whole number of seconds, at least 1, or a duration such as 15m" },
  { "root", DFS_FIELD_ROOT, set_word, MEMBER (root), "the path of a folder" },
  { "port", DFS_FIELD_PORT, set_short, MEMBER (port), "a number from 1 to 65535" },
  { "local", DFS_FIELD_LOCAL, set_local_port, MEMBER (local), "a number from 0 to 65535" },
  { "tty", DFS_FIELD_TTY, set_flag, MEMBER (terminal), "true or false" },
  { "rows", DFS_FIELD_ROWS, set_short, MEMBER (rows), "a number from 1 to 65535" },
  { "cols", DFS_FIELD_COLS, set_short, MEMBER (columns), "a number from 1 to 65535" },
  { "state", DFS_FIELD_STATE, set_off, MEMBER (off), "on or off" },
  { "host", DFS_FIELD_HOST, set_word, MEMBER (host), "a host, such as example.com" },
  { "allow_hosts", DFS_FIELD_ALLOW_HOSTS, set_list, MEMBER (network.allow_hosts),
    "hosts between commas, or an array of them" },
  { "gateways", DFS_FIELD_GATEWAYS, set_list, MEMBER (network.gateways),
    "names between commas, or an array of them" },
  { "reverses", DFS_FIELD_REVERSES, set_list, MEMBER (network.reverses),
    "each PORT or PORT:LOCAL, between commas or as an array of strings" },
  { "signal", DFS_FIELD_SIGNAL, set_signal, MEMBER (signal), "INT, TERM, HUP, QUIT or KILL" },
  { "announce", DFS_FIELD_ANNOUNCE, set_flag, MEMBER (announce), "true or false" },
};

/* Returns the first field of @set. */
static const Field *
first_field (DfsCtlFields set)
{
  return &fields[g_bit_nth_lsf (set, -1)];
}

static const Field *
find_field (const DfsCtlVerb *verb, const char *key)
{
  for (gsize i = 0; i < G_N_ELEMENTS (fields); i++)
    if (g_str_equal (fields[i].key, key)
        && ((verb->required | verb->optional) & fields[i].bit) != 0)
      return &fields[i];
  return NULL;
}

static const DfsCtlVerb *
find_verb (DfsCtlScope scope, const char *name, GError **error)
{
  const DfsCtlVerb *verb = dfs_ctl_find_verb (scope, name);
  if (verb == NULL)
    dfs_fail (error, DFS_ERROR_INVALID_REQUEST, SEE_USAGE, "%s has no command '%.24s'",
              scope == DFS_CTL_OF_POOL ? ".ctl" : "ctl", name);
  return verb;
}

static gboolean
fail_with_usage (const DfsCtlVerb *verb, GError **error, const char *problem, const char *key)
{
  g_autofree char *remedy = g_strdup_printf ("Write '%s%s'", verb->name, verb->arguments);
  return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, verb->summary == NULL ? SEE_USAGE : remedy,
                   "%s %s '%.24s'", verb->name, problem, key);
}

static gboolean
check_combination (const DfsCtlLine *self, GError **error)
{
  if (self->op == DFS_CTL_START && (self->stream || self->open_input))
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Read its output with {logs}",
                     "A started job cannot stream");
  if ((self->open_input || self->announce) && !self->stream)
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Add \"stream\":true",
                     "Only a streaming job can have \"%s\":true",
                     self->announce ? "announce" : "stdin");
  if (self->terminal && !self->open_input)
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Add \"stream\":true and \"stdin\":true",
                     "A job on a terminal must stream its input and its output");
  if (self->op == DFS_CTL_EXEC && !self->terminal
      && (self->name != NULL || self->rows + self->columns > 0))
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Add \"tty\":true, or use start",
                     "Only an exec on a terminal takes a name or a size");
  return TRUE;
}

static gboolean
fill (DfsCtlLine *self, const DfsCtlVerb *verb, json_object *arguments, GError **error)
{
  self->op = verb->op;
  self->verb = verb;
  self->local = -1;
  DfsCtlFields missing = verb->required;
  json_object_iter argument;
  json_object_object_foreachC (arguments, argument)
  {
    const Field *field = find_field (verb, argument.key);
    if (field == NULL)
      return fail_with_usage (verb, error, "takes no", argument.key);
    if (argument.val == NULL)
      continue;
    if (!field->set (G_STRUCT_MEMBER_P (self, field->offset), argument.val))
      return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, NULL, "The '%s' of %s must be %s",
                       field->key, verb->name, field->expected);
    missing &= ~field->bit;
  }
  if (missing != 0)
    return fail_with_usage (verb, error, "needs its", first_field (missing)->key);
  return check_combination (self, error);
}

static gboolean
check_item_count (gsize count, const char *items, GError **error)
{
  return count <= MAX_ITEMS
         || dfs_fail (error, DFS_ERROR_INVALID_REQUEST, SEE_USAGE, "The line has more than %d %s",
                      MAX_ITEMS, items);
}

static void
accept_synonym (json_object *object, const char *synonym, const char *key)
{
  json_object *value = dfs_json_get (object, synonym, json_type_string);
  if (value == NULL || dfs_json_get_string (object, key) != NULL)
    return;
  json_object_object_add (object, key, json_object_get (value));
  json_object_object_del (object, synonym);
}

static gboolean
parse_json (DfsCtlLine *self, DfsCtlScope scope, const char *line, GError **error)
{
  if (!check_item_count (dfs_json_count_values (line, strlen (line)), "JSON values", error))
    return FALSE;
  g_autoptr (json_object) object = dfs_json_parse (line, strlen (line));
  if (object == NULL)
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Write one JSON object on one line",
                     "The line is not valid JSON");
  json_object *op = NULL;
  if (!json_object_object_get_ex (object, "op", &op) && scope == DFS_CTL_OF_SANDBOX
      && (json_object_object_get_ex (object, "stdin", NULL)
          || dfs_json_get_string (object, "stdin_base64") != NULL))
    return fill (self, &input_verb, object, error);
  if (op == NULL && scope == DFS_CTL_OF_SANDBOX && json_object_object_get_ex (object, "rows", NULL))
    return fill (self, &resize_verb, object, error);
  if (text_of (op) == NULL)
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, SEE_USAGE, "The line has no \"op\"");

  const DfsCtlVerb *verb = find_verb (scope, text_of (op), error);
  json_object_object_del (object, "op");
  if (verb != NULL && verb->op == DFS_CTL_KILL)
    accept_synonym (object, "name", "id");
  if (verb != NULL && verb->op == DFS_CTL_RESTORE)
    accept_synonym (object, "snapshot", "name");
  return verb != NULL && fill (self, verb, object, error);
}

/* Returns %NULL once @arguments has all of the verb's main arguments. */
static const Field *
next_bare_field (json_object *arguments, DfsCtlFields bare)
{
  for (; bare != 0; bare &= ~first_field (bare)->bit)
    if (!json_object_object_get_ex (arguments, first_field (bare)->key, NULL))
      return first_field (bare);
  return NULL;
}

/* The id of an attach may be a path with '=' in it. */
static gboolean
is_id_to_attach (const DfsCtlVerb *verb, const Field *next, const char *word)
{
  g_autofree char *key = g_strndup (word, strcspn (word, "="));
  return verb->op == DFS_CTL_ATTACH && next != NULL && next->bit == DFS_FIELD_ID
         && find_field (verb, key) == NULL;
}

/* Bare words are the verb's main arguments; the others are KEY=VALUE. Modifies @word. */
static gboolean
add_word (json_object *arguments, const DfsCtlVerb *verb, char *word, GError **error)
{
  static const char env_prefix[] = "env.";
  const char *key = word;
  char *value = strchr (word, '=');
  DfsCtlFields bare =
      verb->required | (verb->optional & (DFS_FIELD_NAME | DFS_FIELD_LOCAL | DFS_FIELD_STATE));
  const Field *next = next_bare_field (arguments, bare);
  if (value != NULL && !is_id_to_attach (verb, next, word))
    *value++ = '\0';
  else if (next != NULL)
    {
      key = next->key;
      value = word;
    }
  else
    return fail_with_usage (verb, error, "has too many words after",
                            bare != 0 ? fields[g_bit_nth_msf (bare, -1)].key : verb->name);

  if (g_str_has_prefix (key, env_prefix))
    {
      json_object *env = dfs_json_get (arguments, "env", json_type_object);
      if (env == NULL && json_object_object_get_ex (arguments, "env", NULL))
        return fail_with_usage (verb, error, "takes no bare", "env");
      arguments = env != NULL ? env : dfs_json_add_object (arguments, "env");
      key += strlen (env_prefix);
    }
  else if (json_object_object_get_ex (arguments, key, NULL))
    return fail_with_usage (verb, error, "takes only one", key);
  json_object_object_add (arguments, key, json_object_new_string (value));
  return TRUE;
}

/* Counts the words that g_shell_parse_argv() would find in @text, plus those in comments. */
static gsize
count_words (const char *text)
{
  gsize count = 0;
  gboolean in_word = FALSE;
  for (char quote = '\0'; *text != '\0'; text++)
    {
      gboolean separates = quote == '\0' && strchr (BLANKS, *text) != NULL;
      count += !in_word && !separates;
      in_word = !separates;
      if (*text == '\\' && quote != '\'' && text[1] != '\0')
        text++;
      else if (*text == quote)
        quote = '\0';
      else if (quote == '\0' && (*text == '"' || *text == '\''))
        quote = *text;
    }
  return count;
}

static gboolean
add_words (json_object *arguments, const DfsCtlVerb *verb, const char *text, GError **error)
{
  if (!check_item_count (count_words (text), "words", error))
    return FALSE;
  g_auto (GStrv) words = NULL;
  g_autoptr (GError) failure = NULL;
  if (!g_shell_parse_argv (text, NULL, &words, &failure))
    return failure->code == G_SHELL_ERROR_EMPTY_STRING
           || dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Quote words as in a shell",
                        "A quote in the %s line is not closed", verb->name);
  for (char **word = words; *word != NULL; word++)
    if (!add_word (arguments, verb, *word, error))
      return FALSE;
  return TRUE;
}

static gboolean
parse_plain (DfsCtlLine *self, DfsCtlScope scope, const char *line, GError **error)
{
  g_autofree char *name = g_strndup (line, strcspn (line, BLANKS));
  const DfsCtlVerb *verb = find_verb (scope, name, error);
  if (verb == NULL)
    return FALSE;
  const char *rest = line + strlen (name);
  rest += strspn (rest, BLANKS);

  g_autoptr (json_object) arguments = json_object_new_object ();
  if (verb->op == DFS_CTL_START && *rest != '\0')
    {
      gsize length = strcspn (rest, BLANKS);
      json_object_object_add (arguments, "name", json_object_new_string_len (rest, (int) length));
      rest += length + strspn (rest + length, BLANKS);
    }
  if ((verb->required & DFS_FIELD_COMMAND) != 0 && *rest != '\0')
    json_object_object_add (arguments, "command", json_object_new_string (rest));
  else if (!add_words (arguments, verb, rest, error))
    return FALSE;
  return fill (self, verb, arguments, error);
}

char *
dfs_ctl_line_join (DfsCtlScope scope, char **words)
{
  const DfsCtlVerb *verb = find_verb (scope, words[0], NULL);
  if (verb == NULL || (verb->required & DFS_FIELD_COMMAND) != 0)
    return g_strjoinv (" ", words);
  GString *line = g_string_new (*words++);
  for (; *words != NULL; words++)
    {
      g_autofree char *quoted = g_shell_quote (*words);
      g_string_append_printf (line, " %s", quoted);
    }
  return g_string_free (line, FALSE);
}

gboolean
dfs_ctl_line_is_json (const char *line, gsize length)
{
  gsize start = 0;
  while (start < length && (line[start] == ' ' || line[start] == '\t'))
    start++;
  return start < length && line[start] == '{';
}

gboolean
dfs_ctl_line_check_length (gsize length, GError **error)
{
  return length <= DFS_CTL_MAX_LINE_BYTES
         || dfs_fail (error, DFS_ERROR_INVALID_REQUEST,
                      "Copy large input into the sandbox first, or stream it in several lines",
                      "The line is longer than %d MiB", DFS_CTL_MAX_LINE_BYTES >> 20);
}

static gboolean
parse (DfsCtlLine *self, DfsCtlScope scope, const char *line, gsize length, GError **error)
{
  if (!dfs_ctl_line_check_length (length, error))
    return FALSE;
  if (memchr (line, '\0', length) != NULL)
    return dfs_fail (error, DFS_ERROR_INVALID_REQUEST, "Send binary input as stdin_base64",
                     "The line has a NUL byte");
  if (length > 0 && line[length - 1] == '\r')
    length--;
  g_autofree char *text = g_strndup (line, length);
  const char *start = text + strspn (text, BLANKS);
  if (*start == '\0')
    return TRUE;
  self->json = dfs_ctl_line_is_json (line, length);
  return self->json ? parse_json (self, scope, start, error)
                    : parse_plain (self, scope, start, error);
}

DfsCtlLine *
dfs_ctl_line_parse (DfsCtlScope scope, const char *line, gsize length, GError **error)
{
  g_autoptr (DfsCtlLine) self = g_new0 (DfsCtlLine, 1);
  return parse (self, scope, line, length, error) ? g_steal_pointer (&self) : NULL;
}

void
dfs_ctl_line_free (DfsCtlLine *self)
{
  g_free (self->command);
  g_free (self->cwd);
  g_free (self->name);
  g_free (self->id);
  g_free (self->from);
  g_free (self->template);
  g_free (self->root);
  g_free (self->host);
  g_clear_pointer (&self->env, g_hash_table_unref);
  dfs_network_options_clear (&self->network);
  g_bytes_unref (self->input);
  g_free (self);
}

char *
dfs_ctl_usage (DfsCtlScope scope)
{
  GString *usage = g_string_new ("Write one command on each line:\n");
  for (const DfsCtlVerb *verb = dfs_ctl_verbs; verb->name != NULL; verb++)
    if (verb->scope == scope)
      g_string_append_printf (usage, "  %s%s\n      %s\n", verb->name, verb->arguments,
                              verb->summary);
  g_string_append_printf (
      usage, "or the same in JSON:\n  %s\nRead the same descriptor for a JSON line per command.\n",
      scope == DFS_CTL_OF_POOL
          ? "{\"op\":\"create\",\"name\":\"job1\",\"ttl\":3600,\"env\":{\"A\":\"1\"}}"
          : "{\"op\":\"exec\",\"command\":\"wc -c\",\"stdin\":\"hi\",\"cwd\":\"src\","
            "\"env\":{\"A\":\"1\"},\"timeout\":30}\n"
            "With \"stream\":true, output comes as it is written. With \"stdin\":true as well,\n"
            "later lines {\"stdin\":\"text\"} feed the job and {\"stdin\":null} ends its input.");
  return g_string_free (usage, FALSE);
}

#include "network/proxy/redactor.h"

#define REPLACEMENT "[redacted]"
#define KEY_PUNCTUATION "-_.~+/=%\\"

enum
{
  /* A shorter key is a dummy for a server that needs none, and may well occur in a reply. */
  SHORTEST_KEY = 8,
  N_SPELLINGS = 3,
};

typedef struct
{
  GString *key;
  GString *held;
} Stage;

struct DfsRedactor
{
  guint count;
  Stage stages[N_SPELLINGS];
};

static void
add_stage (DfsRedactor *self, const char *spelling)
{
  if (self->count == 0 || !g_str_equal (self->stages[0].key->str, spelling))
    self->stages[self->count++] = (Stage){ g_string_new (spelling), g_string_new (NULL) };
}

DfsRedactor *
dfs_redactor_new (const char *key)
{
  DfsRedactor *self = g_new0 (DfsRedactor, 1);
  if (strlen (key) < SHORTEST_KEY)
    return self;
  g_autofree char *in_url = g_uri_escape_string (key, NULL, FALSE);
  g_autoptr (GString) in_json = g_string_new (key);
  g_string_replace (in_json, "/", "\\/", 0);
  add_stage (self, key);
  add_stage (self, in_url);
  add_stage (self, in_json->str);
  return self;
}

void
dfs_redactor_free (DfsRedactor *self)
{
  for (guint i = 0; i < self->count; i++)
    {
      g_string_free (self->stages[i].key, TRUE);
      g_string_free (self->stages[i].held, TRUE);
    }
  g_free (self);
}

static gboolean
may_be_in_key (const GString *key, char c)
{
  return g_ascii_isalnum (c)
         || (c != '\0' && (strchr (KEY_PUNCTUATION, c) != NULL || strchr (key->str, c) != NULL));
}

/* The sandbox sees where pieces are cut. If only a true beginning of the key were held back, it
 * could have a server send its guesses, and learn the key one character at a time. */
static void
filter (Stage *stage, GString *piece, gboolean is_last)
{
  const GString *key = stage->key;
  GString *input = g_string_append_len (stage->held, piece->str, (gssize) piece->len);
  const char *at = input->str;
  const char *end = at + input->len;
  g_string_truncate (piece, 0);
  for (const char *hit; (hit = memmem (at, end - at, key->str, key->len)) != NULL;
       at = hit + key->len)
    g_string_append (g_string_append_len (piece, at, hit - at), REPLACEMENT);

  gsize most = is_last ? 0 : MIN ((gsize) (end - at), key->len - 1);
  gsize kept = 0;
  while (kept < most && may_be_in_key (key, *(end - kept - 1)))
    kept++;
  g_string_append_len (piece, at, end - kept - at);
  g_string_erase (input, 0, (gssize) (input->len - kept));
}

void
dfs_redactor_filter (DfsRedactor *self, GString *piece, gboolean is_last)
{
  for (guint i = 0; i < self->count; i++)
    filter (&self->stages[i], piece, is_last);
}

#include "shell/record.h"

#include <limits.h>
#include <sys/stat.h>

#define CLOCK_TICK (DFS_NANO / 50)

enum
{
  BLOCK_BYTES = 512,
  MAX_RECORD_PATH_BYTES = 4 * PATH_MAX, /* a guess goes many levels below what was asked for */
  MAX_PATH_BYTES = 90000,               /* they are the arguments of one find */
};

/* The fields of one record. */
typedef struct
{
  const char *at;
  const char *end;
  gboolean bad;
} Fields;

GString *
dfs_records_body (DfsProbe *probe)
{
  GString *body = g_string_new (NULL);
  g_string_printf (body, "dfs_enter :%s%s%s\n",
                   (probe->tools & DFS_TOOL_FIND_PRINTF) != 0 ? "printf:" : "",
                   (probe->tools & DFS_TOOL_DD_BYTES) != 0 ? "bytes:" : "",
                   (probe->tools & DFS_TOOL_TOUCH_NANO) != 0 ? "nano:" : "");
  return body;
}

gsize
dfs_records_path_room (DfsRemote *remote)
{
  gsize room =
      MAX (dfs_remote_body_room (remote, ""), DFS_PATH_SCRIPT_BYTES) - DFS_PATH_SCRIPT_BYTES;
  return MIN (room / 10 * 9, MAX_PATH_BYTES);
}

gboolean
dfs_fail_malformed (GError **error, const char *what)
{
  return dfs_fail (error, DFS_ERROR_PROTOCOL,
                   "Check that the sandbox's find and stat are the usual ones",
                   "The sandbox sent %s", what);
}

gint64
dfs_clock_tick (gint64 time)
{
  return time % DFS_NANO == 0 ? 2 * DFS_NANO : CLOCK_TICK;
}

gboolean
dfs_attrs_are_racy (const DfsAttrs *attrs, gint64 clock)
{
  gint64 tick = dfs_clock_tick (attrs->ctime);
  return clock > tick ? attrs->ctime > clock - tick : TRUE;
}

gboolean
dfs_attrs_equal (const DfsAttrs *a, const DfsAttrs *b)
{
  return a->ino == b->ino && a->size == b->size && a->mtime == b->mtime && a->ctime == b->ctime
         && a->mode == b->mode && a->links == b->links;
}

void
dfs_records_init (DfsRecords *self, const char *data, gsize size)
{
  *self = (DfsRecords){ .at = data, .end = size > 0 ? data + size : data };
  self->targets = g_hash_table_new (g_str_hash, g_str_equal);
}

void
dfs_records_clear (DfsRecords *self)
{
  g_clear_pointer (&self->entry, g_free);
  g_clear_pointer (&self->targets, g_hash_table_unref);
}

/* Returns a word's start, and moves past the space that ends it. */
static const char *
take_word (Fields *fields)
{
  const char *start = fields->at;
  const char *space = memchr (start, ' ', fields->end - start);
  fields->bad |= space == NULL || space == start;
  fields->at = space != NULL ? space + 1 : fields->end;
  return fields->bad ? "0 " : start;
}

static guint64
take_number (Fields *fields, guint base, guint64 max)
{
  const char *word = take_word (fields);
  char *end;
  guint64 value = g_ascii_strtoull (word, &end, base);
  fields->bad |= !g_ascii_isxdigit (*word) || *end != ' ' || value > max;
  return value;
}

static gint64
fraction_of (const char *word)
{
  const char *digit = word + strcspn (word, ". ");
  gint64 value = 0;
  if (*digit == '.')
    for (gint64 unit = DFS_NANO / 10; unit > 0 && g_ascii_isdigit (*++digit); unit /= 10)
      value += unit * (*digit - '0');
  return value;
}

/* stat gives "SECONDS DATE TIME.FRACTION ZONE", and find "SECONDS.FRACTION". */
static gint64
take_time (Fields *fields, gboolean from_stat)
{
  const char *word = take_word (fields);
  fields->bad |= !g_ascii_isdigit (word[word[0] == '-']);
  gint64 seconds = fields->bad ? 0 : g_ascii_strtoll (word, NULL, 10);
  if (from_stat)
    {
      take_word (fields);
      word = take_word (fields);
      take_word (fields);
    }
  return CLAMP (seconds, -DFS_MAX_SECONDS, DFS_MAX_SECONDS) * DFS_NANO + fraction_of (word);
}

gint64
dfs_parse_stat_time (const char *text)
{
  g_autofree char *spaced = g_strdup_printf ("%.100s ", text);
  Fields fields = { spaced, spaced + strlen (spaced), FALSE };
  gint64 time = take_time (&fields, TRUE);
  return fields.bad ? 0 : time;
}

static guint32
take_mode (Fields *fields, gboolean from_stat)
{
  static const char letters[] = "fdlpscb";
  static const guint32 types[] = { S_IFREG, S_IFDIR, S_IFLNK, S_IFIFO, S_IFSOCK, S_IFCHR, S_IFBLK };
  char letter = from_stat ? '\0' : *take_word (fields);
  guint32 mode = from_stat ? take_number (fields, 16, 0177777) : take_number (fields, 8, 07777);
  for (gsize i = 0; i < G_N_ELEMENTS (types); i++)
    if (letter == letters[i] || (mode & S_IFMT) == types[i])
      return mode | types[i];
  fields->bad = TRUE;
  return 0;
}

/* @target is %NULL for a record from stat. Leaves no entry for a link that came too late for its
 * target to be read: the next listing has it. */
static gboolean
parse_entry (DfsRecords *self, Fields *fields, const char *target, GError **error)
{
  gboolean from_stat = target == NULL;
  DfsAttrs attrs = { 0 };
  take_word (fields);
  attrs.mode = take_mode (fields, from_stat);
  attrs.size = take_number (fields, 10, DFS_MAX_FILE_BYTES);
  guint64 stored = take_number (fields, 10, G_MAXUINT64 / BLOCK_BYTES) * BLOCK_BYTES;
  attrs.holes = S_ISREG (attrs.mode) ? attrs.size - MIN (stored, attrs.size) : 0;
  attrs.dev = take_number (fields, 10, G_MAXUINT64);
  attrs.ino = take_number (fields, 10, G_MAXUINT64);
  attrs.links = take_number (fields, 10, G_MAXINT32);
  attrs.uid = take_number (fields, 10, G_MAXUINT32);
  attrs.gid = take_number (fields, 10, G_MAXUINT32);
  attrs.mtime = take_time (fields, from_stat);
  attrs.ctime = take_time (fields, from_stat);
  gsize length = fields->end - fields->at;
  if (fields->bad || length == 0 || length > MAX_RECORD_PATH_BYTES
      || memchr (fields->at, '\0', length) != NULL)
    return dfs_fail_malformed (error, "a file's record with an impossible value");

  g_autofree char *path = g_strndup (fields->at, length);
  if (!S_ISLNK (attrs.mode))
    target = "";
  else if (from_stat)
    target = g_hash_table_lookup (self->targets, path);
  if (target == NULL)
    return TRUE;
  gsize target_size = strlen (target) + 1;
  if (target_size > PATH_MAX)
    return dfs_fail_malformed (error, "a link whose target is too long");

  self->entry = g_malloc (sizeof (DfsEntry) + length + 1 + target_size);
  self->entry->attrs = attrs;
  memcpy (self->entry->path, path, length + 1);
  self->entry->target = memcpy (self->entry->path + length + 1, target, target_size);
  return TRUE;
}

/* Returns the end of the text at the cursor, and moves past @terminator. */
static const char *
take_until (DfsRecords *self, const char *terminator, gsize size)
{
  const char *end = memmem (self->at, self->end - self->at, terminator, size);
  self->cut |= end == NULL;
  self->at = end != NULL ? end + size : self->end;
  return end;
}

static gboolean
parse_record (DfsRecords *self, GError **error)
{
  const char *start = self->at;
  Fields fields = { start, *start == 'S' ? take_until (self, "//\n", 3) : take_until (self, "", 1),
                    FALSE };
  const char *target = self->at;
  if (*start == 'E' || *start == 'L')
    take_until (self, "", 1);
  if (self->cut)
    return FALSE;

  if (!g_ascii_isupper (*start) || (start[1] != ' ' && start[1] != '\0'))
    return dfs_fail_malformed (error, "something that is no record");
  if (*start == 'E' || *start == 'S')
    return parse_entry (self, &fields, *start == 'E' ? target : NULL, error);

  self->text = start[1] == ' ' ? start + 2 : "";
  if (*start == 'L')
    g_hash_table_insert (self->targets, (gpointer) self->text, (gpointer) target);
  else if (*start == 'N')
    self->clock_is_next = TRUE;
  else
    self->note = *start;
  return TRUE;
}

gboolean
dfs_records_next (DfsRecords *self, GError **error)
{
  g_clear_pointer (&self->entry, g_free);
  self->note = '\0';
  while (self->entry == NULL && self->note == '\0')
    {
      if (self->at == self->end || !parse_record (self, error))
        return FALSE;
      if (self->clock_is_next && self->entry != NULL && self->entry->path[0] == '/')
        {
          self->clock = MAX (self->entry->attrs.ctime, 0);
          self->clock_is_next = FALSE;
          g_clear_pointer (&self->entry, g_free);
        }
    }
  self->clock_is_next = FALSE;
  return TRUE;
}

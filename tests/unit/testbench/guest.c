#include "guest.h"

#include <unistd.h>

#define JOB_ID "0123456789abcdef"

struct Guest
{
  char *directory; /* %NULL if it is simulated */
  GString *disk;
  GHashTable *scratch; /* the names of its sessions and jobs */
  GuestJob running_job;
};

Guest *
guest_new_simulated (const char *disk)
{
  Guest *self = g_new (Guest, 1);
  *self = (Guest){ .disk = g_string_new (disk),
                   .scratch = g_hash_table_new_full (g_str_hash, g_str_equal, g_free, NULL) };
  return self;
}

Guest *
guest_new_real (const char *directory)
{
  Guest *self = guest_new_simulated ("");
  self->directory = g_strdup (directory);
  g_autofree char *work = g_build_filename (directory, "work", NULL);
  if (g_mkdir_with_parents (work, 0700) != 0)
    g_error ("Cannot make %s", work);
  return self;
}

void
guest_free (Guest *self)
{
  g_free (self->directory);
  g_string_free (self->disk, TRUE);
  g_hash_table_unref (self->scratch);
  g_free (self);
}

const char *
guest_get_disk (Guest *self)
{
  return self->disk->str;
}

void
guest_set_running_job (Guest *self, GuestJob job)
{
  self->running_job = job;
}

/* Returns: (transfer full) (nullable): the word that follows the first @prefix in @text */
static char *
word_after (const char *text, const char *prefix)
{
  const char *found = strstr (text, prefix);
  if (found == NULL)
    return NULL;
  found += strlen (prefix);
  found += strspn (found, "'");
  return g_strndup (found, strcspn (found, "' \n"));
}

/* The part of a script that calls the embedded functions; see shell/transport/one-shot.c. */
static const char *
body_of (const char *script)
{
  return strstr (script, "dfs_main() {\n");
}

gboolean
guest_script_starts_job (const char *script)
{
  const char *body = body_of (script);
  return body != NULL && strstr (body, "\ndfs_job_start ") != NULL;
}

static void
answer_probe (Guest *self, const char *body, GString *reply)
{
  static const char fields[] = "/work\0/scratch\0"
                               "1000\0"
                               "1000\0"
                               "\0/scratch";
  char *session = word_after (body, "'s.") ?: word_after (body, " s.");
  g_hash_table_add (self->scratch, session);
  g_string_append_len (reply, fields, sizeof fields);
}

/* As job/start.sh: a job runs once, and only in the session that it was sent for. */
static void
answer_job (Guest *self, const char *script, const char *body, GString *reply)
{
  g_autofree char *session = word_after (script, "dfs_session='/scratch/s.");
  g_autofree char *word = word_after (body, "' 'append ");
  if (strstr (body, " 'check' ") != NULL && !g_hash_table_contains (self->scratch, session))
    {
      g_string_append (reply, "wiped\n");
      return;
    }
  if (g_hash_table_add (self->scratch, word_after (body, "\ndfs_job_start ")) && word != NULL)
    g_string_append_printf (self->disk, "+%s", word);
  g_string_append (reply, "ended 0 - 0 0 0 0\n");
}

static GBytes *
simulate (Guest *self, const char *script)
{
  const char *body = body_of (script);
  if (body == NULL)
    return g_bytes_new_static ("", 0); /* a ping */

  g_autoptr (GString) reply = g_string_new (NULL);
  if (strstr (body, "\ndfs_probe ") != NULL)
    answer_probe (self, body, reply);
  else if (guest_script_starts_job (script))
    answer_job (self, script, body, reply);
  else if (strstr (body, GUEST_READ_DISK) != NULL)
    g_string_append (reply, self->disk->str);
  else if (strstr (body, "dfs_job_list ") != NULL)
    g_string_append_printf (reply, "%s " JOB_ID " running 0 0 0 0 0 0\n",
                            self->running_job == GUEST_STARTED_JOB ? "server"
                            : self->running_job == GUEST_EXEC      ? "-"
                                                                   : "");
  else if (strstr (body, "dfs_prepare ") != NULL)
    g_string_append (reply, "script\n");
  else if (strstr (body, "dfs_print_variables") != NULL || strstr (body, "dfs_drop_") != NULL)
    g_string_append (reply, "ok\n");
  else if (strstr (body, "dfs_job_") == NULL && strstr (body, "{\n:\n\n}") == NULL)
    g_error ("The simulated guest does not know this script: %s", body);

  /* The frame of shell/transport/frame.sh. */
  g_autofree char *mark = word_after (script, "\ndfs_mark=");
  g_string_append (reply, mark);
  g_autofree char *text = g_base64_encode ((const guchar *) reply->str, reply->len);
  char *frame = g_strdup_printf ("\n%s twice %zu - 1\n%s%s\n", mark, 2 * strlen (text), text, text);
  return g_bytes_new_take (frame, strlen (frame));
}

static GBytes *
run_shell (Guest *self, const char *script)
{
  g_autofree char *work = g_build_filename (self->directory, "work", NULL);
  g_autofree char *home = g_strconcat ("HOME=", self->directory, NULL);
  g_autofree char *tmpdir = g_strconcat ("TMPDIR=", self->directory, NULL);
  const char *argv[] = { "/bin/sh", "-c", script, NULL };
  const char *envp[] = { "PATH=/usr/bin:/bin", home, tmpdir, NULL };
  char *output = NULL;
  g_autoptr (GError) error = NULL;
  if (!g_spawn_sync (work, (char **) argv, (char **) envp, G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL,
                     &output, NULL, NULL, &error))
    g_error ("%s", error->message);
  return g_bytes_new_take (output, strlen (output));
}

GBytes *
guest_run (Guest *self, const char *script)
{
  return self->directory != NULL ? run_shell (self, script) : simulate (self, script);
}

#include "provider/lib/http/key.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAX_FILE_BYTES ((gsize) 256 * 1024)
#define BOM "\xef\xbb\xbf"

/* Returns why the file cannot be read, or NULL. */
static const char *
read_text (int fd, char *text)
{
  struct stat info;
  if (fd < 0 || fstat (fd, &info) != 0)
    return g_strerror (errno);
  if (!S_ISREG (info.st_mode))
    return "it is not a regular file";
  ssize_t length = read (fd, text, MAX_FILE_BYTES);
  if (length < 0)
    return g_strerror (errno);
  if ((gsize) length == MAX_FILE_BYTES)
    return "it is too large to be a key";
  text[length] = '\0';
  return strlen (text) == (gsize) length ? NULL : "it is not UTF-8 text";
}

char *
dfs_credentials_read_file (const char *path, const char *remedy, GError **error)
{
  g_autofree char *text = g_malloc0 (MAX_FILE_BYTES);
  /* Without O_NONBLOCK, opening a FIFO would never return. */
  int fd = open (path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  const char *reason = read_text (fd, text);
  if (fd >= 0)
    close (fd);
  if (reason != NULL)
    {
      dfs_fail (error, DFS_ERROR_CONFIG, remedy, "Cannot read the credentials in %s: %s", path,
                reason);
      return NULL;
    }
  return g_strstrip (g_strdup (text + (g_str_has_prefix (text, BOM) ? strlen (BOM) : 0)));
}

gboolean
dfs_api_key_is_valid (const char *text)
{
  for (const char *p = text; *p != '\0'; p++)
    if (!g_ascii_isgraph (*p))
      return FALSE;
  return *text != '\0';
}

void
dfs_api_key_load (DfsApiKey *self, const DfsPoolConfig *config, const char *variable,
                  const char *issuer)
{
  const char *file = config->credentials_file;
  g_autofree char *remedy = g_strdup_printf (
      "Get an API key from %s, then name it with credentials.file or credentials.secret%s%s",
      issuer, file != NULL ? "" : ", or set ", file != NULL ? "" : variable);
  *self = (DfsApiKey){ .source = file != NULL ? g_strconcat ("file ", file, NULL)
                                              : g_strconcat ("variable ", variable, NULL) };
  g_autofree char *value = file != NULL ? dfs_credentials_read_file (file, remedy, &self->problem)
                                        : g_strdup (g_getenv (variable));
  if (self->problem != NULL)
    return;
  if (value == NULL)
    dfs_fail (&self->problem, DFS_ERROR_CONFIG, remedy,
              "Pool %s names no credentials, and %s is not set", config->name, variable);
  else if (!dfs_api_key_is_valid (g_strstrip (value)))
    dfs_fail (&self->problem, DFS_ERROR_CONFIG, remedy,
              "The %s must hold one API key and nothing else", self->source);
  else
    self->value = g_steal_pointer (&value);
}

void
dfs_api_key_clear (DfsApiKey *self)
{
  g_clear_pointer (&self->value, g_free);
  g_clear_pointer (&self->source, g_free);
  g_clear_error (&self->problem);
}

const char *
dfs_api_key_get (const DfsApiKey *self, GError **error)
{
  if (self->problem != NULL)
    g_propagate_error (error, g_error_copy (self->problem));
  return self->value;
}

void
dfs_api_key_check (const DfsApiKey *self, GPtrArray *requirements)
{
  if (self->problem == NULL)
    dfs_requirements_add (requirements, "credentials", TRUE, self->source, NULL);
  else
    dfs_requirements_add (requirements, "credentials", FALSE, self->problem->message,
                          dfs_error_remedy (self->problem));
}

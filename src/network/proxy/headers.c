#include "network/proxy/headers.h"

#define TOKEN_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "!#$%&'*+-.^_`|~"

static void
header_free (gpointer data)
{
  DfsHeader *self = data;
  g_string_free (self->name, TRUE);
  g_string_free (self->value, TRUE);
  g_free (self);
}

GPtrArray *
dfs_headers_new (void)
{
  return g_ptr_array_new_with_free_func (header_free);
}

DfsHeader *
dfs_headers_add (GPtrArray *self, const char *name, const char *value)
{
  DfsHeader *header = g_new (DfsHeader, 1);
  *header = (DfsHeader){ g_string_new (name), g_string_new (value) };
  g_ptr_array_add (self, header);
  return header;
}

static gboolean
is_named (const DfsHeader *header, const char *name)
{
  return g_ascii_strcasecmp (header->name->str, name) == 0;
}

guint
dfs_headers_count (GPtrArray *self, const char *name)
{
  guint count = 0;
  for (guint i = 0; i < self->len; i++)
    count += is_named (self->pdata[i], name);
  return count;
}

const char *
dfs_headers_get (GPtrArray *self, const char *name)
{
  for (guint i = 0; i < self->len; i++)
    if (is_named (self->pdata[i], name))
      return dfs_headers_count (self, name) == 1 ? ((DfsHeader *) self->pdata[i])->value->str
                                                 : NULL;
  return NULL;
}

void
dfs_headers_remove (GPtrArray *self, const char *name)
{
  for (guint i = self->len; i-- > 0;)
    if (is_named (self->pdata[i], name))
      g_ptr_array_remove_index (self, i);
}

void
dfs_headers_remove_hop_by_hop (GPtrArray *self)
{
  g_autoptr (GString) list = g_string_new (
      "Connection,Content-Length,Expect,Keep-Alive,Proxy-Authenticate,Proxy-Authorization,"
      "Proxy-Connection,TE,Trailer,Transfer-Encoding,Upgrade");
  for (guint i = 0; i < self->len; i++)
    if (is_named (self->pdata[i], "Connection"))
      g_string_append_printf (list, ",%s", ((DfsHeader *) self->pdata[i])->value->str);
  g_auto (GStrv) names = g_strsplit (list->str, ",", -1);
  for (char **name = names; *name != NULL; name++)
    dfs_headers_remove (self, g_strstrip (*name));
}

static gboolean
is_sound (const DfsHeader *header)
{
  for (gsize i = 0; i < header->value->len; i++)
    if (g_ascii_iscntrl (header->value->str[i]) && header->value->str[i] != '\t')
      return FALSE;
  return header->name->len > 0 && strspn (header->name->str, TOKEN_CHARACTERS) == header->name->len;
}

gboolean
dfs_headers_tidy (GPtrArray *self)
{
  for (guint i = 0; i < self->len; i++)
    {
      DfsHeader *header = self->pdata[i];
      if (!is_sound (header))
        return FALSE;
      g_string_truncate (header->value, strlen (g_strstrip (header->value->str)));
    }
  return TRUE;
}

#include "job/screen/pen.h"

/* A colour keeps the form that it was given in, since terminals may show them differently. */
enum
{
  COLOR_BASIC = 1 << 24, /* with its parameter, such as 31 */
  COLOR_INDEXED = 2 << 24,
  COLOR_RGB = 4 << 24,
};

enum
{
  SGR_UNDERLINE = 4,
  SGR_DOUBLE_UNDERLINE = 21,
  SGR_NO_UNDERLINE = 24,
  SGR_FOREGROUND = 38, /* each is preceded by its basic colours, and followed by its default */
  SGR_BACKGROUND = 48,
  SGR_UNDERLINE_COLOR = 58,
  FORM_RGB = 2,
  FORM_INDEXED = 5,
  LAST_UNDERLINE_STYLE = 5,
};

/* Bold, faint, italic, blinking, reversed, hidden, crossed out and overlined. */
static const struct
{
  guint on;
  guint off;
} flags[] = { { 1, 22 }, { 2, 22 }, { 3, 23 }, { 5, 25 },
              { 7, 27 }, { 8, 28 }, { 9, 29 }, { 53, 55 } };

static gboolean
is_color (guint code)
{
  return (code >= 30 && code < 50) || (code >= 90 && code < 110) || code == SGR_UNDERLINE_COLOR + 1;
}

static DfsColor *
find_color (DfsPen *self, guint code)
{
  if (code / 10 == SGR_UNDERLINE_COLOR / 10)
    return &self->underline_color;
  return code / 10 == 3 || code / 10 == 9 ? &self->foreground : &self->background;
}

/* Reads the @count parameters after a 38, 48 or 58. Returns how many belong to it. */
static guint
read_color (DfsColor *color, const guint *args, guint count, gboolean has_color_space)
{
  if (count >= 2 && args[0] == FORM_INDEXED)
    {
      *color = COLOR_INDEXED | (guint8) args[1];
      return 2;
    }
  if (count < 4 || args[0] != FORM_RGB)
    return count;
  const guint *rgb = args + (has_color_space ? 2 : 1);
  *color = COLOR_RGB | (guint8) rgb[0] << 16 | (guint8) rgb[1] << 8 | (guint8) rgb[2];
  return 4;
}

static void
apply_code (DfsPen *self, guint code)
{
  if (is_color (code))
    *find_color (self, code) = code % 10 < 8 ? COLOR_BASIC | code : 0;
  else if (code == 0)
    *self = (DfsPen){ 0 };
  else if (code == SGR_UNDERLINE || code == SGR_DOUBLE_UNDERLINE || code == SGR_NO_UNDERLINE)
    self->underline = code == SGR_UNDERLINE ? 1 : code == SGR_DOUBLE_UNDERLINE ? 2 : 0;
  for (guint i = 0; i < G_N_ELEMENTS (flags); i++)
    if (code == flags[i].on)
      self->flags |= 1U << i;
    else if (code == flags[i].off)
      self->flags &= ~(1U << i);
}

void
dfs_pen_apply (DfsPen *self, const DfsToken *sgr)
{
  for (guint at = 0; at < sgr->n_args;)
    {
      guint code = sgr->args[at++];
      guint subparameters = 0;
      while (at + subparameters < sgr->n_args && sgr->is_subparameter[at + subparameters])
        subparameters++;
      guint taken = 0;
      if (code == SGR_FOREGROUND || code == SGR_BACKGROUND || code == SGR_UNDERLINE_COLOR)
        taken = read_color (find_color (self, code), sgr->args + at,
                            subparameters ?: sgr->n_args - at, subparameters > 4);
      else if (code == SGR_UNDERLINE && subparameters > 0)
        self->underline = MIN (sgr->args[at], LAST_UNDERLINE_STYLE);
      else
        apply_code (self, code);
      at += subparameters ?: taken;
    }
}

static void
write_color (DfsColor color, guint code, GString *out)
{
  if (color & COLOR_BASIC)
    g_string_append_printf (out, ";%u", color & 0xff);
  else if (color & COLOR_INDEXED)
    g_string_append_printf (out, ";%u;%d;%u", code, FORM_INDEXED, color & 0xff);
  else if (color & COLOR_RGB)
    g_string_append_printf (out, ";%u;%d;%u;%u;%u", code, FORM_RGB, color >> 16 & 0xff,
                            color >> 8 & 0xff, color & 0xff);
}

void
dfs_pen_write (const DfsPen *self, GString *out)
{
  g_string_append (out, "\033[0");
  for (guint i = 0; i < G_N_ELEMENTS (flags); i++)
    if (self->flags & 1U << i)
      g_string_append_printf (out, ";%u", flags[i].on);
  if (self->underline > 0)
    g_string_append_printf (out, ";%d", SGR_UNDERLINE);
  if (self->underline > 1)
    g_string_append_printf (out, ":%u", self->underline);
  write_color (self->foreground, SGR_FOREGROUND, out);
  write_color (self->background, SGR_BACKGROUND, out);
  write_color (self->underline_color, SGR_UNDERLINE_COLOR, out);
  g_string_append_c (out, 'm');
}

#include "job/screen/modes.h"

enum
{
  MODE_INSERT = 4,
  MODE_KEYPAD = 66,
  RESOURCE_OTHER_KEYS = 4,
  KEYBOARD_FLAGS = 0x1f,
};

/* Left out are those that make a terminal answer at once, or hold its output back. */
static const struct
{
  guint number;
  gboolean is_default;
} private_modes[] = {
  { 1, FALSE }, /* application cursor keys */
  { 5, FALSE }, /* reverse video */
  { DFS_MODE_ORIGIN, FALSE },
  { DFS_MODE_AUTOWRAP, TRUE },
  { 12, FALSE },   /* a blinking cursor */
  { 25, TRUE },    /* a visible cursor */
  { 1004, FALSE }, /* focus reports */
  { 1005, FALSE }, /* this and the next three are encodings of mouse reports */
  { 1006, FALSE },
  { 1015, FALSE },
  { 1016, FALSE },
  { 2004, FALSE }, /* bracketed paste */
};

static void
set_private_mode (DfsModes *self, guint number, gboolean on)
{
  if (number == 9 || (number >= 1000 && number <= 1003))
    self->mouse = on ? number : 0;
  if (number == MODE_KEYPAD)
    self->application_keypad = on;
  for (guint i = 0; i < G_N_ELEMENTS (private_modes); i++)
    if (private_modes[i].number == number)
      self->toggled =
          (self->toggled & ~(1U << i)) | (guint) (on != private_modes[i].is_default) << i;
}

static void
set_modes (DfsModes *self, const DfsToken *token)
{
  gboolean on = token->character == 'h';
  for (guint i = 0; i < token->n_args; i++)
    if (token->leader == '?')
      set_private_mode (self, token->args[i], on);
    else if (token->leader == 0 && token->args[i] == MODE_INSERT)
      self->insert = on;
}

static void
change_keyboard_flags (DfsModes *self, const DfsToken *token)
{
  guint flags = token->args[0] & KEYBOARD_FLAGS;
  if (token->leader == '>')
    self->keyboard_flags = self->keyboard_flags << 8 | flags;
  else if (token->leader == '<')
    self->keyboard_flags =
        token->args[0] < 4 ? self->keyboard_flags >> 8 * MAX (token->args[0], 1) : 0;
  else if (token->leader == '=' && token->args[1] == 3)
    self->keyboard_flags &= ~flags;
  else if (token->leader == '=')
    self->keyboard_flags = (self->keyboard_flags & (token->args[1] == 2 ? ~0U : ~0xffU)) | flags;
}

void
dfs_modes_apply (DfsModes *self, const DfsToken *token)
{
  gunichar final = token->character;
  if (token->kind == DFS_TOKEN_ESCAPE && token->intermediate == 0 && (final == '=' || final == '>'))
    self->application_keypad = final == '=';
  if (token->kind != DFS_TOKEN_CSI)
    return;
  if (token->intermediate == ' ' && final == 'q')
    self->cursor_shape = token->args[0];
  else if (token->intermediate != 0)
    return;
  else if (final == 'h' || final == 'l')
    set_modes (self, token);
  else if (final == 'u')
    change_keyboard_flags (self, token);
  else if (token->leader == '>' && (final == 'm' || final == 'n')
           && token->args[0] == RESOURCE_OTHER_KEYS)
    self->modify_other_keys = token->args[1];
}

gboolean
dfs_modes_is_set (const DfsModes *self, guint private_mode)
{
  for (guint i = 0; i < G_N_ELEMENTS (private_modes); i++)
    if (private_modes[i].number == private_mode)
      return private_modes[i].is_default != ((self->toggled & 1U << i) != 0);
  return FALSE;
}

void
dfs_modes_write (const DfsModes *self, GString *out)
{
  for (guint i = 0; i < G_N_ELEMENTS (private_modes); i++)
    if (self->toggled & 1U << i)
      g_string_append_printf (out, "\033[?%u%c", private_modes[i].number,
                              private_modes[i].is_default ? 'l' : 'h');
  if (self->mouse != 0)
    g_string_append_printf (out, "\033[?%uh", self->mouse);
  if (self->insert)
    g_string_append_printf (out, "\033[%dh", MODE_INSERT);
  if (self->application_keypad)
    g_string_append (out, "\033=");
  if (self->cursor_shape != 0)
    g_string_append_printf (out, "\033[%u q", self->cursor_shape);
  if (self->modify_other_keys != 0)
    g_string_append_printf (out, "\033[>%d;%um", RESOURCE_OTHER_KEYS, self->modify_other_keys);
  for (int shift = 24; shift >= 0; shift -= 8)
    if (self->keyboard_flags >> shift != 0)
      g_string_append_printf (out, "\033[>%uu", self->keyboard_flags >> shift & KEYBOARD_FLAGS);
}

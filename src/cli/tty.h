/* The user's own terminal, while it shows one in a sandbox. Where stdin is no terminal, there is
 * nothing to change. */
#pragma once

#include "job/job.h"

/* Call it before any thread starts. */
void dfs_tty_prepare (void);
/* Returns zeros if there is no terminal to ask. */
DfsTerminalSize dfs_tty_get_size (void);

typedef void (*DfsResizeFunc) (DfsTerminalSize size, gpointer data);

/* Puts the terminal in raw mode, and calls @resize from a thread of its own. */
gboolean dfs_tty_begin (DfsResizeFunc resize, gpointer data, GError **error);
/* For a program that catches no signal: has those that end it restore the terminal first. */
void dfs_tty_restore_on_signals (void);
/* Restores the terminal. It may be called twice, or before dfs_tty_begin().
 * @cut_short: the remote program had no chance to undo what it has set */
void dfs_tty_end (gboolean cut_short);

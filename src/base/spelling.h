/* Guesses what a mistyped word was meant to be. */
#pragma once

#include <glib.h>

/* Returns: (transfer none) (nullable): the nearest of @candidates, in any letter case, if it is
 * near */
const char *dfs_spelling_guess (const char *word, const char *const *candidates);

# shellcheck shell=sh
# Lists the files and the repository in the root, with no need for git. The output has md5sum's
# lines, and records that are a capital letter, text and NUL:
#
#   M  the marker's first line          N  a name, for the next L, G or R
#   F  md5sum's line for an odd name    L  a symlink's target
#   X  an executable file               G  a .gitignore's text
#   O  a folder that was not entered    I  more ignore rules
#   B  a large file that was not read   T  git is installed
#   H  the text of HEAD                 D  .git is not a plain folder of refs
#   R  a branch's or the stash's text   J  a file in .git/objects
#   P  a line of packed-refs            K  a pushed pack, or a shared index
#   U  a merge or rebase is unfinished
#   S  ignored files in the index follow, each with a NUL, and then one more NUL
#   E  the end, with any complaints
. src/cli/project/marker.sh

# What programs keep in a home folder, which is the root on some providers.
dfs_home_files='.bash_history .bash_logout .bashrc .cache .claude.json .gitconfig .local .npm
.profile .python_history .ssh .claude/.credentials.json .codex/auth.json .gemini/oauth_creds.json'

dfs_put_odd="for f; do s=\$(md5sum <\"\$f\"); printf 'F%.32s  %s\\0' \"\$s\" \"\$f\"; done"
dfs_put_links="for f; do printf 'N%s\\0L' \"\$f\"; readlink -n \"\$f\"; printf '\\0'; done"
dfs_put_executables="printf 'X%s\\0' \"\$@\""
dfs_put_skipped="for f; do if [ -d \"\$f\" ]; then l=O; else l=B; fi; printf '%s\\0' \"\$l\$f\"; done"
dfs_put_rules="for f; do
  printf 'N%s\\0G' \"\$f\"
  while IFS= read -r l || [ -n \"\$l\" ]; do printf '%s\\n' \"\$l\"; done <\"\$f\"
  printf '\\0'
done"

# dfs_find ARGUMENT... describes what find reaches. After an action for files, "-type d" is false and
# so goes on to the next. No action is in parentheses, where BusyBox forgets to run it. A file that
# is missing from the list counts as deleted, so even a silent failure must be a complaint.
dfs_find() {
  dfs_odd=$(printf '*[\\\\\r\n]*')
  find "$@" -type l -exec sh -c "$dfs_put_links" sh {} + -o \
    -type f -name .gitignore -exec sh -c "$dfs_put_rules" sh {} + -type d -o \
    -type f -perm -100 -exec sh -c "$dfs_put_executables" sh {} + -type d -o \
    -type f -path "$dfs_odd" -exec sh -c "$dfs_put_odd" sh {} + -o \
    -type f -exec md5sum {} + || echo "find ended with code $?" >&2
}

# dfs_walk GUESS FOLDER... If GUESS is "yes", it skips the folders and large files that are probably
# ignored. The host decides whether they are, and asks again for those that are not.
dfs_walk() {
  dfs_guess=$1
  shift
  set -- "$@" -mindepth 1 '(' -iname .git -o -name '.differently~*' ')' -prune -o
  if [ "$dfs_guess" != yes ]; then
    dfs_find "$@"
    return
  fi
  set -- "$@" '(' -type d -o -type f -size +2048 ')' \
    '(' -name node_modules -o -name __pycache__ -o -name .venv
  for dfs_rule in ${dfs_is_home:+$dfs_home_files}; do set -- "$@" -o -path "./$dfs_rule"; done
  for dfs_file in "$dfs_marker" .gitignore; do
    [ -f "$dfs_file" ] || continue
    while { read -r dfs_rule || [ -n "$dfs_rule" ]; } && [ $# -lt 3000 ]; do
      dfs_rule=${dfs_rule%/} dfs_rule=${dfs_rule#'**/'}
      case $dfs_rule in
      '' | '#'* | '!'* | '*' | '/*') ;;
      */*) set -- "$@" -o -path "./${dfs_rule#/}" ;;
      *) set -- "$@" -o -name "$dfs_rule" ;;
      esac
    done <"$dfs_file"
  done
  dfs_find "$@" ')' -prune -exec sh -c "$dfs_put_skipped" sh {} + -o
}

dfs_put_first_line() {
  dfs_line=
  read -r dfs_line <"$2"
  printf '%s\0' "$1$dfs_line"
}

dfs_put_branches() {
  for dfs_ref in "$1"/*; do
    if [ -f "$dfs_ref" ] && [ "${dfs_ref%.lock}" = "$dfs_ref" ]; then
      printf 'N%s\0' "${dfs_ref#.git/}"
      dfs_put_first_line R "$dfs_ref"
    elif [ -d "$dfs_ref" ] && [ ! -L "$dfs_ref" ]; then
      dfs_put_branches "$dfs_ref"
    fi
  done
}

dfs_put_objects() {
  printf 'J%s\0' .git/objects/[0-9a-f][0-9a-f]/*
  for dfs_file in .git/objects/pack/*.pack; do
    dfs_line=
    [ ! -f "${dfs_file%.pack}.keep" ] || read -r dfs_line <"${dfs_file%.pack}.keep"
    if [ "$dfs_line" = 'differently push' ]; then
      printf 'K%s\0' "${dfs_file##*/}"
    else
      printf 'J%s\0' "$dfs_file"
    fi
  done
  for dfs_file in .git/sharedindex.*; do printf 'K%s\0' "${dfs_file##*/}"; done
}

dfs_put_repository() {
  ! command -v git >/dev/null || printf 'T\0'
  if [ -L .git ] || [ -f .git ] || [ -d .git/reftable ]; then
    printf 'D\0'
    return
  fi
  [ -f .git/HEAD ] || return
  dfs_put_first_line H .git/HEAD
  for dfs_file in MERGE_HEAD CHERRY_PICK_HEAD REVERT_HEAD rebase-merge rebase-apply; do
    [ ! -e ".git/$dfs_file" ] || printf 'U\0'
  done
  dfs_put_branches .git/refs/heads
  [ ! -f .git/refs/stash ] || { printf 'Nrefs/stash\0' && dfs_put_first_line R .git/refs/stash; }
  [ ! -f .git/packed-refs ] || while read -r dfs_line; do
    case $dfs_line in *' refs/heads/'* | *' refs/stash') printf 'P%s\0' "$dfs_line" ;; esac
  done <.git/packed-refs
  dfs_put_objects
  [ ! -f .git/info/exclude ] || while IFS= read -r dfs_line || [ -n "$dfs_line" ]; do
    case $dfs_line in '#'*) ;; *) printf 'I%s\n\0' "$dfs_line" ;; esac
  done <.git/info/exclude
  printf 'S\0'
  git --git-dir=.git -c core.fsmonitor=false ls-files -z --cached --ignored --exclude-standard \
    --exclude-from="$dfs_marker" 2>/dev/null
  printf '\0'
}

dfs_put_everything() {
  [ ! -f "$dfs_marker" ] || dfs_put_first_line M "$dfs_marker"
  for dfs_rule in ${dfs_is_home:+$dfs_home_files}; do printf 'I/%s\n\0' "$dfs_rule"; done
  dfs_put_repository
  dfs_walk yes .
}

# dfs_put_paths PATH... describes those that exist, and enters no folder.
dfs_put_paths() {
  for dfs_path; do
    shift
    if [ -L "$dfs_path" ] || [ -f "$dfs_path" ]; then
      set -- "$@" "$dfs_path"
    elif [ -d "$dfs_path" ]; then
      printf 'O%s\0' "$dfs_path"
    fi
  done
  [ $# = 0 ] || dfs_find "$@"
}

# dfs_survey ROOT FUNCTION ARGUMENT...
dfs_survey() {
  {
    dfs_complaints=$({
      cd "$1" || exit
      shift
      dfs_find_marker
      dfs_is_home=
      [ "$PWD" != "${HOME:-}" ] || dfs_is_home=yes
      "$@"
    } 2>&1 >&9)
  } 9>&1
  printf 'E%.300s\0' "$dfs_complaints"
}

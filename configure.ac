AC_INIT([differentlyfs], [0.2.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_SRCDIR([src/base/error.c])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AM_PROG_AR
AC_PROG_RANLIB

PKG_CHECK_MODULES([DEPS], [gio-unix-2.0 >= 2.72 json-c >= 0.15 libcurl >= 7.81 libcrypto >= 3
  libarchive libzstd vterm yaml-0.1 zlib])
AC_SEARCH_LIBS([libdeflate_crc32], [deflate], [], [AC_MSG_ERROR([libdeflate is missing])])
AC_SEARCH_LIBS([http_parser_execute], [http_parser], [], [AC_MSG_ERROR([http-parser is missing])])
PKG_CHECK_MODULES([FUSE], [fuse3 >= 3.10])

# fuse_lowlevel_notify_expire_entry had a fifth parameter until libfuse 3.16. The constant for that
# parameter outlived it, so only the call itself tells the two forms apart.
saved_CPPFLAGS=$CPPFLAGS
CPPFLAGS="$CPPFLAGS $FUSE_CFLAGS -DFUSE_USE_VERSION=35"
AC_MSG_CHECKING([whether fuse_lowlevel_notify_expire_entry takes flags])
AC_COMPILE_IFELSE(
  [AC_LANG_PROGRAM([[#include <fuse_lowlevel.h>]],
    [[return (fuse_lowlevel_notify_expire_entry) (0, 1, "a", 1, FUSE_LL_EXPIRE_ONLY);]])],
  [AC_MSG_RESULT([yes])
   AC_DEFINE([DFS_EXPIRE_TAKES_FLAGS], [1], [libfuse has the first form of notify_expire_entry])],
  [AC_MSG_RESULT([no])])
CPPFLAGS=$saved_CPPFLAGS

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors])])
WARN_CFLAGS="-Wall -Wextra -Wshadow -Wmissing-prototypes -Wformat-security"
AS_IF([test "x$enable_werror" = xyes], [WARN_CFLAGS="$WARN_CFLAGS -Werror"])
AC_SUBST([WARN_CFLAGS])

AC_ARG_ENABLE([sanitizers],
  [AS_HELP_STRING([--enable-sanitizers=LIST], [build with -fsanitize=LIST])],
  [SANITIZE_CFLAGS="-fsanitize=$enableval -fno-sanitize-recover=all -fno-omit-frame-pointer"])
AC_SUBST([SANITIZE_CFLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

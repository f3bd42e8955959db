EXTRA_DIST += .ci/run .clang-format .clang-tidy .flake8 build-aux/check-scripts mypy.ini

# These folders go in whole, but for what building and testing leave in them.
whole_folders = bench doc scripts tests
litter = node_modules __pycache__ .deps .dirstamp '*.o' '*.log' '*.trs' $(check_PROGRAMS)

dist-hook:
	chmod -R u+w $(distdir)
	tar -C $(srcdir) -cf - $(addprefix --exclude=,$(litter)) $(whole_folders) | tar -C $(distdir) -xf -

# For scripts/lint, which compiles nothing but needs the generated headers.
built-sources: $(BUILT_SOURCES)
.PHONY: built-sources

# A build with ThreadSanitizer needs to be told about GLib's locks.
tsan_glib = $(if $(findstring thread,$(SANITIZE_CFLAGS)),tsan-glib.o)
AM_LDFLAGS = $(tsan_glib)
BUILT_SOURCES += $(tsan_glib)

tsan-glib.o: $(srcdir)/tests/support/harness/tsan-glib.c
	$(AM_V_CC)$(CC) $(DEPS_CFLAGS) $(WARN_CFLAGS) $(CFLAGS) -c -o $@ $<

# Reading GLib's headers is most of the work of compiling, so the builds with sanitizers do it once.
# The ordinary build does not, and so still finds an include that is missing.
use_precompiled = $(if $(SANITIZE_CFLAGS),-include precompiled.h -Winvalid-pch)
BUILT_SOURCES += $(if $(SANITIZE_CFLAGS),precompiled.h.gch)
CLEANFILES += precompiled.h

precompiled.h.gch: config.h Makefile
	$(AM_V_GEN)printf '#include <%s>\n' gio/gio.h json.h >precompiled.h && \
	  $(CC) $(DEFS) $(common_cppflags) $(CPPFLAGS) $(AM_CFLAGS) $(CFLAGS) -o $@ precompiled.h

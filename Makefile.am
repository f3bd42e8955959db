AM_CPPFLAGS = $(use_precompiled) $(common_cppflags)
common_cppflags = -include config.h -I$(srcdir)/src -Isrc -DG_LOG_DOMAIN=\"differently\" \
	$(DEPS_CFLAGS)
AM_CFLAGS = $(WARN_CFLAGS) $(SANITIZE_CFLAGS)
LDADD = libdifferently.a $(DEPS_LIBS) -lm
ARFLAGS = cr

# Every layer below src/fs/, shared by both programs and the unit tests.
noinst_LIBRARIES = libdifferently.a
libdifferently_a_SOURCES =

bin_PROGRAMS =
check_PROGRAMS =
TESTS = $(check_PROGRAMS)

# Scripts for the sandbox: "shell/list.sh.h" holds shell/list.sh as the string list_sh, with the
# parts that it sources in place.
embedded_scripts =
script_parts =
BUILT_SOURCES = $(embedded_scripts:=.h)
CLEANFILES = $(BUILT_SOURCES)
EXTRA_DIST = NEWS.md README.md build-aux/assemble build-aux/embed $(embedded_scripts) $(script_parts)

embed = $(AM_V_GEN) $(MKDIR_P) $(@D) && $(srcdir)/build-aux/embed $< >$@.tmp && mv $@.tmp $@
embedder = $(srcdir)/build-aux/assemble $(srcdir)/build-aux/embed

%.sh.h: %.sh $(embedder) $(script_parts)
	$(embed)
%.py.h: %.py $(embedder)
	$(embed)
%.pl.h: %.pl $(embedder)
	$(embed)
%.js.h: %.js $(embedder)
	$(embed)

include src/base/build.mk
include src/base/config/build.mk
include src/provider/build.mk
include src/provider/adapters/build.mk
include src/provider/adapters/cloud-run/build.mk
include src/provider/adapters/daytona/build.mk
include src/provider/adapters/docker/build.mk
include src/provider/adapters/e2b/build.mk
include src/provider/adapters/gcp/build.mk
include src/provider/adapters/kubernetes/build.mk
include src/provider/adapters/local/build.mk
include src/provider/adapters/ssh/build.mk
include src/provider/lib/build.mk
include src/provider/lib/cloud/build.mk
include src/provider/lib/hosted/build.mk
include src/provider/lib/http/build.mk
include src/provider/lib/process/build.mk
include src/provider/lib/store/build.mk
include src/gate/build.mk
include src/shell/build.mk
include src/shell/read/build.mk
include src/shell/transport/build.mk
include src/shell/write/build.mk
include src/job/build.mk
include src/job/relay/build.mk
include src/job/screen/build.mk
include src/cache/build.mk
include src/network/build.mk
include src/network/proxy/build.mk
include src/pool/build.mk
include src/ctl/build.mk
include src/fs/build.mk
include src/cli/build.mk
include src/cli/transfer/build.mk
include tests/build.mk
include tests/fuzz/build.mk
include tests/unit/testbench/build.mk
include contrib/build.mk

libdifferently_a_SOURCES += \
	src/pool/attach.c src/pool/attach.h \
	src/pool/attachments.c src/pool/attachments.h \
	src/pool/context.c src/pool/context.h \
	src/pool/create.c src/pool/create.h \
	src/pool/describe.c \
	src/pool/exec.c \
	src/pool/expiry.c src/pool/expiry.h \
	src/pool/fetcher.c src/pool/fetcher.h \
	src/pool/flush.c src/pool/flush.h \
	src/pool/forward.c src/pool/forward.h \
	src/pool/idle.c src/pool/idle.h \
	src/pool/jobs.c src/pool/jobs.h \
	src/pool/leftovers.c src/pool/leftovers.h \
	src/pool/list.c src/pool/list.h \
	src/pool/listeners.c src/pool/listeners.h \
	src/pool/needs.c src/pool/needs.h \
	src/pool/parts.h \
	src/pool/pool.c src/pool/pool.h \
	src/pool/pools.c src/pool/pools.h \
	src/pool/restore.c \
	src/pool/roster.c src/pool/roster.h \
	src/pool/sandbox-private.h \
	src/pool/sandbox.c src/pool/sandbox.h \
	src/pool/snapshots.c src/pool/snapshots.h \
	src/pool/stand-ins.c src/pool/stand-ins.h \
	src/pool/started-jobs-cache.c src/pool/started-jobs-cache.h \
	src/pool/started-jobs.c src/pool/started-jobs.h \
	src/pool/ttls.c src/pool/ttls.h \
	src/pool/verbs.c

check_PROGRAMS += tests/unit/test-listeners
tests_unit_test_listeners_SOURCES = tests/unit/test-listeners.c

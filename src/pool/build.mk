libdifferently_a_SOURCES += \
	src/pool/attach.c src/pool/attach.h \
	src/pool/attachments.c src/pool/attachments.h \
	src/pool/board.c src/pool/board.h \
	src/pool/context.c src/pool/context.h \
	src/pool/create.c src/pool/create.h \
	src/pool/ctl/actions.c src/pool/ctl/actions.h \
	src/pool/ctl/line.c src/pool/ctl/line.h \
	src/pool/ctl/reply.c src/pool/ctl/reply.h \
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
	src/pool/member.h \
	src/pool/named.c src/pool/named.h \
	src/pool/needs.c src/pool/needs.h \
	src/pool/parts.h \
	src/pool/pool.c src/pool/pool.h \
	src/pool/pools.c src/pool/pools.h \
	src/pool/restore.c \
	src/pool/roster.c src/pool/roster.h \
	src/pool/sandbox.c src/pool/sandbox.h \
	src/pool/snapshots.c src/pool/snapshots.h \
	src/pool/stand-ins.c src/pool/stand-ins.h \
	src/pool/stop.c src/pool/stop.h \
	src/pool/ttls.c src/pool/ttls.h \
	src/pool/verbs.c

check_PROGRAMS += tests/unit/test-ctl
tests_unit_test_ctl_SOURCES = tests/unit/test-ctl.c
check_PROGRAMS += tests/unit/test-listeners
tests_unit_test_listeners_SOURCES = tests/unit/test-listeners.c

libdifferently_a_SOURCES += \
	src/job/dispatch.c \
	src/job/feeder.c src/job/feeder.h \
	src/job/job.c src/job/job.h \
	src/job/kinds.c \
	src/job/launch.c src/job/launch.h \
	src/job/marks.c src/job/marks.h \
	src/job/pace.c src/job/pace.h \
	src/job/poll-reply.c src/job/poll-reply.h \
	src/job/private.h \
	src/job/run.c \
	src/job/runner.c src/job/runner.h \
	src/job/started.c src/job/started.h \
	src/job/terminal.c \
	src/job/tied.c src/job/tied.h \
	src/job/variables.c src/job/variables.h

embedded_scripts += \
	src/job/control.sh \
	src/job/enter.sh \
	src/job/feed.sh \
	src/job/first-start.sh \
	src/job/hold.py \
	src/job/inside.sh \
	src/job/plain-job.sh \
	src/job/poll.sh \
	src/job/prepare.sh \
	src/job/start.sh \
	src/job/store.sh \
	src/job/tap.sh \
	src/job/terminal.sh

script_parts += \
	src/job/become.sh src/job/feed.sh src/job/log.sh src/job/parts.sh src/job/poll.sh \
	src/job/processes.sh src/job/sleep.sh src/job/spool.sh src/job/supervise.sh src/job/tied.sh \
	src/job/keys.sh src/job/start.sh src/job/variables.sh

check_PROGRAMS += tests/unit/test-pace
tests_unit_test_pace_SOURCES = tests/unit/test-pace.c

libdifferently_a_SOURCES += \
	src/shell/job/dispatch.c \
	src/shell/job/feeder.c src/shell/job/feeder.h \
	src/shell/job/job.c src/shell/job/job.h \
	src/shell/job/launch.c src/shell/job/launch.h \
	src/shell/job/list.c src/shell/job/list.h \
	src/shell/job/marks.c src/shell/job/marks.h \
	src/shell/job/news.c src/shell/job/news.h \
	src/shell/job/output.c src/shell/job/output.h \
	src/shell/job/port.c src/shell/job/port.h \
	src/shell/job/private.h \
	src/shell/job/run.c src/shell/job/run.h \
	src/shell/job/runner.c src/shell/job/runner.h \
	src/shell/job/started.c src/shell/job/started.h \
	src/shell/job/terminal.c src/shell/job/terminal.h \
	src/shell/job/tied.c src/shell/job/tied.h

embedded_scripts += \
	src/shell/job/become.sh \
	src/shell/job/control.sh \
	src/shell/job/feed.sh \
	src/shell/job/hold.py \
	src/shell/job/inside.sh \
	src/shell/job/log.sh \
	src/shell/job/parts.sh \
	src/shell/job/poll.sh \
	src/shell/job/prepare.sh \
	src/shell/job/relay.py \
	src/shell/job/relay.sh \
	src/shell/job/signal.sh \
	src/shell/job/spool.sh \
	src/shell/job/start.sh \
	src/shell/job/started.sh \
	src/shell/job/supervise.sh \
	src/shell/job/tap.sh \
	src/shell/job/terminal.sh

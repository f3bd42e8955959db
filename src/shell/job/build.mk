libdifferently_a_SOURCES += \
	src/shell/job/feeder.c \
	src/shell/job/job.c src/shell/job/job.h \
	src/shell/job/list.c src/shell/job/list.h \
	src/shell/job/news.c src/shell/job/news.h \
	src/shell/job/output.c src/shell/job/output.h \
	src/shell/job/private.h \
	src/shell/job/run.c \
	src/shell/job/runner.c src/shell/job/runner.h

embedded_scripts += \
	src/shell/job/control.sh \
	src/shell/job/live.sh \
	src/shell/job/poll.sh \
	src/shell/job/signal.sh \
	src/shell/job/spool.sh \
	src/shell/job/start.sh \
	src/shell/job/supervise.sh

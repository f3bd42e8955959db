libdifferently_a_SOURCES += \
	src/ctl/line.c src/ctl/line.h \
	src/ctl/mount-socket.c src/ctl/mount-socket.h \
	src/ctl/reply.c src/ctl/reply.h \
	src/ctl/verbs.c src/ctl/verbs.h

check_PROGRAMS += tests/unit/test-ctl
tests_unit_test_ctl_SOURCES = tests/unit/test-ctl.c

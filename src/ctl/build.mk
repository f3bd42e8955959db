libdifferently_a_SOURCES += \
	src/ctl/actions.c src/ctl/actions.h \
	src/ctl/line.c src/ctl/line.h \
	src/ctl/reply.c src/ctl/reply.h

check_PROGRAMS += tests/unit/test-ctl
tests_unit_test_ctl_SOURCES = tests/unit/test-ctl.c

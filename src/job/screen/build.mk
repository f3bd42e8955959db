libdifferently_a_SOURCES += \
	src/job/screen/draw.c \
	src/job/screen/grid.c src/job/screen/grid.h \
	src/job/screen/modes.c src/job/screen/modes.h \
	src/job/screen/pen.c src/job/screen/pen.h \
	src/job/screen/private.h \
	src/job/screen/replay.c src/job/screen/replay.h \
	src/job/screen/screen.c src/job/screen/screen.h \
	src/job/screen/token.c src/job/screen/token.h \
	src/job/screen/viewer.c src/job/screen/viewer.h

embedded_scripts += src/job/screen/replay.sh
script_parts += src/job/screen/history.sh src/job/screen/sizes.sh

check_PROGRAMS += tests/unit/test-screen
tests_unit_test_screen_SOURCES = tests/unit/test-screen.c

libdifferently_a_SOURCES += \
	src/provider/hosted/guest-api.c src/provider/hosted/guest-api.h \
	src/provider/hosted/hosted.c src/provider/hosted/hosted.h \
	src/provider/hosted/label.c src/provider/hosted/label.h \
	src/provider/hosted/route.c src/provider/hosted/route.h \
	src/provider/hosted/snapshots.c src/provider/hosted/snapshots.h

check_PROGRAMS += tests/unit/test-label
tests_unit_test_label_SOURCES = tests/unit/test-label.c

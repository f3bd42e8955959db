libdifferently_a_SOURCES += \
	src/provider/lib/hosted/guest-api.c src/provider/lib/hosted/guest-api.h \
	src/provider/lib/hosted/hosted.c src/provider/lib/hosted/hosted.h \
	src/provider/lib/hosted/label.c src/provider/lib/hosted/label.h \
	src/provider/lib/hosted/route.c src/provider/lib/hosted/route.h \
	src/provider/lib/hosted/snapshots.c src/provider/lib/hosted/snapshots.h

check_PROGRAMS += tests/unit/test-label
tests_unit_test_label_SOURCES = tests/unit/test-label.c

libdifferently_a_SOURCES += \
	src/provider/lib/cloud/foreign.c src/provider/lib/cloud/foreign.h \
	src/provider/lib/cloud/fork.c src/provider/lib/cloud/fork.h

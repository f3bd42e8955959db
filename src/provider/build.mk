libdifferently_a_SOURCES += \
	src/provider/notes.c src/provider/notes.h \
	src/provider/tombstones.c src/provider/tombstones.h \
	src/provider/provider.c src/provider/provider.h

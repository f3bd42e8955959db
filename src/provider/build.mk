libdifferently_a_SOURCES += \
	src/provider/notes.c src/provider/notes.h \
	src/provider/provider.c src/provider/provider.h

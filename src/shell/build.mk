libdifferently_a_SOURCES += src/shell/remote.h src/shell/upload.h

libdifferently_a_SOURCES += \
	src/provider/process/child.c src/provider/process/child.h \
	src/provider/process/driver.c src/provider/process/driver.h \
	src/provider/process/pipes.c src/provider/process/pipes.h \
	src/provider/process/script.c src/provider/process/script.h \
	src/provider/process/spawn.c src/provider/process/spawn.h

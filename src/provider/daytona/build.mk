libdifferently_a_SOURCES += \
	src/provider/daytona/create.c src/provider/daytona/create.h \
	src/provider/daytona/daytona.c src/provider/daytona/daytona.h \
	src/provider/daytona/lifecycle.c src/provider/daytona/lifecycle.h \
	src/provider/daytona/sandboxes.c src/provider/daytona/sandboxes.h \
	src/provider/daytona/snapshots.c src/provider/daytona/snapshots.h \
	src/provider/daytona/toolbox.c src/provider/daytona/toolbox.h \
	src/provider/daytona/ttl.c src/provider/daytona/ttl.h

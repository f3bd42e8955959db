libdifferently_a_SOURCES += \
	src/provider/adapters/daytona/create.c src/provider/adapters/daytona/create.h \
	src/provider/adapters/daytona/daytona.c src/provider/adapters/daytona/daytona.h \
	src/provider/adapters/daytona/lifecycle.c src/provider/adapters/daytona/lifecycle.h \
	src/provider/adapters/daytona/sandboxes.c src/provider/adapters/daytona/sandboxes.h \
	src/provider/adapters/daytona/snapshots.c src/provider/adapters/daytona/snapshots.h \
	src/provider/adapters/daytona/toolbox.c src/provider/adapters/daytona/toolbox.h \
	src/provider/adapters/daytona/ttl.c src/provider/adapters/daytona/ttl.h

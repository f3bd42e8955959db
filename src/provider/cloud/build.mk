libdifferently_a_SOURCES += \
	src/provider/cloud/foreign.c src/provider/cloud/foreign.h \
	src/provider/cloud/fork.c src/provider/cloud/fork.h \
	src/provider/cloud/sightings.c src/provider/cloud/sightings.h

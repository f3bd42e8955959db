libdifferently_a_SOURCES += \
	src/provider/cloud/fork.c src/provider/cloud/fork.h \
	src/provider/cloud/sightings.c src/provider/cloud/sightings.h

"""The benchmark behind bench/run. It borrows the emulators and the mounts of the tests."""

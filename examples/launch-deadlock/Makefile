build/launch: launch.c
	mkdir -p build
	$(CC) -o $@ $< -pthread

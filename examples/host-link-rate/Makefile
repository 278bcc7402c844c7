build/transport_test: transport_test.cc
	mkdir -p build
	$(CXX) -o $@ $< -lgtest_main -lgtest -pthread

package catalog_test

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/retrial-ci/retrial/internal/framework/catalog"
)

// writeGoogleTestLog writes a log as Actions keeps it, with about 960 bytes for each
// test. One test in a thousand fails.
func writeGoogleTestLog(b *testing.B, tests int) (path string, size int64) {
	path = filepath.Join(b.TempDir(), "gtest.log")
	file, err := os.Create(path)
	if err != nil {
		b.Fatal(err)
	}
	defer file.Close()
	log := bufio.NewWriter(file)
	line := func(format string, args ...any) {
		n, _ := fmt.Fprintf(log, "2026-01-02T03:04:05.1234567Z "+format+"\n", args...) // Flush reports an error.
		size += int64(n)
	}
	line("[==========] Running %d tests from %d test suites.", tests, tests/100)
	for i := range tests {
		name := fmt.Sprintf("rc_mlx5/test_ucp_tag_%d.send_recv_unexpected/%d", i/100, i%100)
		line("[ RUN      ] %s", name)
		for step := range 6 {
			line("[     INFO ] step %d: endpoint 0x7f3a%08x sent %d bytes to its peer over mlx5_0:1 in 0.%03d ms", step, i, i*64, i%1000)
		}
		if i%1000 == 999 {
			line("test_ucp_tag.cc:212: Failure\nError: Connection reset by remote peer")
			line("[  FAILED  ] %s (12 ms)", name)
		} else {
			line("[       OK ] %s (12 ms)", name)
		}
	}
	line("[==========] %d tests from %d test suites ran. (1 ms total)", tests, tests/100)
	if err := log.Flush(); err != nil {
		b.Fatal(err)
	}
	return path, size
}

// BenchmarkParseGoogleTest reads a log with every parser on. Equal speeds at the two
// sizes show that time grows linearly; MB-from-OS is the process's high-water mark.
func BenchmarkParseGoogleTest(b *testing.B) {
	for _, tests := range []int{26_000, 260_000} {
		b.Run(fmt.Sprint(tests), func(b *testing.B) {
			path, size := writeGoogleTestLog(b, tests)
			b.SetBytes(size)
			for b.Loop() {
				file, err := os.Open(path)
				if err != nil {
					b.Fatal(err)
				}
				runs, err := catalog.Parse(file)
				file.Close()
				if err != nil || len(runs) != 1 || len(runs[0].Results) != tests || len(runs[0].Failed()) != tests/1000 {
					b.Fatalf("got %d runs, %v", len(runs), err)
				}
			}
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.Sys)/1e6, "MB-from-OS")
			b.ReportMetric(float64(size)/1e6, "MB-log")
		})
	}
}

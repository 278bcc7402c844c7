package testtool

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// WithRetrial is for TestMain. It builds the retrial program, sets *program to
// its path, runs the tests and returns their status.
func WithRetrial(m *testing.M, program *string) int {
	dir, err := os.MkdirTemp("", "retrial-program-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(dir)
	*program = filepath.Join(dir, "retrial")
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", *program, "./cmd/retrial")
	build.Dir = Root()
	if output, err := build.CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "build retrial: %v\n%s", err, output)
		return 1
	}
	return m.Run()
}

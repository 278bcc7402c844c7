// Package frameworktest helps to test parsers and drivers against the real frameworks.
package frameworktest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/retrial-ci/retrial/internal/framework"
)

// Shell runs commands directly, and prints their output if the test fails.
type Shell struct {
	// Timeout limits each command.
	Timeout time.Duration
	// HangsAt, when set, times a command out as soon as this text is in its output.
	// A test of a hang then waits on a condition and not on the clock.
	HangsAt string

	scratch string
	mu      sync.Mutex
	log     bytes.Buffer
}

// NewShell returns a Shell whose time-out is long enough for a loaded machine.
func NewShell(tb testing.TB) *Shell {
	tb.Helper()
	shell := &Shell{Timeout: 5 * time.Minute, scratch: tb.TempDir()}
	tb.Cleanup(func() {
		if log := shell.Log(); tb.Failed() {
			tb.Logf("the commands' output ends:\n%s", log[max(0, len(log)-8000):])
		}
	})
	return shell
}

// Scratch implements framework.Shell.
func (s *Shell) Scratch() string { return s.scratch }

// Log returns all that the commands have printed.
func (s *Shell) Log() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.String()
}

// Run implements framework.Shell.
func (s *Shell) Run(ctx context.Context, command framework.Command, output io.Writer) (framework.Exit, error) {
	limited, timeOut := context.WithTimeout(ctx, s.Timeout)
	defer timeOut()
	cmd := exec.CommandContext(limited, lookPath(command), command.Args[1:]...)
	cmd.Dir, cmd.Env = command.Dir, command.Env
	cmd.Stdout = &recorder{shell: s, output: output, timeOut: timeOut, start: len(s.Log())}
	cmd.Stderr = cmd.Stdout
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = 10 * time.Second
	err := cmd.Run()
	if cmd.ProcessState == nil || ctx.Err() != nil {
		return framework.Exit{}, errors.Join(err, ctx.Err())
	}
	exit := framework.Exit{Code: cmd.ProcessState.ExitCode(), TimedOut: limited.Err() != nil}
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		exit.Code = 128 + int(status.Signal())
	}
	return exit, nil
}

// lookPath finds the program on the command's own PATH.
func lookPath(command framework.Command) string {
	program := command.Args[0]
	if strings.Contains(program, "/") {
		return program
	}
	for _, dir := range filepath.SplitList(framework.Getenv(command.Env, "PATH")) {
		if path, err := exec.LookPath(filepath.Join(dir, program)); err == nil {
			return path
		}
	}
	return program
}

type recorder struct {
	shell   *Shell
	output  io.Writer
	timeOut func()
	// start is where this command's output begins in the shell's log.
	start int
}

func (r *recorder) Write(p []byte) (int, error) {
	r.shell.mu.Lock()
	r.shell.log.Write(p)
	if r.shell.HangsAt != "" && bytes.Contains(r.shell.log.Bytes()[r.start:], []byte(r.shell.HangsAt)) {
		r.timeOut()
	}
	r.shell.mu.Unlock()
	return r.output.Write(p)
}

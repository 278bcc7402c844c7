// Package session runs the commands of one trial, listing or set-up: in one cell,
// under one time limit, with one redacted log and the GPUs watched.
package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/retrial-ci/retrial/internal/framework"
	"github.com/retrial-ci/retrial/internal/protocol"
	"github.com/retrial-ci/retrial/internal/redact"
	"github.com/retrial-ci/retrial/rerun/internal/cell"
	"github.com/retrial-ci/retrial/rerun/internal/gpu"
	"github.com/retrial-ci/retrial/rerun/internal/output"
	"github.com/retrial-ci/retrial/rerun/internal/site"
	"github.com/retrial-ci/retrial/rerun/internal/snapshot"
)

// Bounds on what a session keeps.
const (
	logLimit     = 8 << 20
	maxCommands  = 20
	maxArguments = 200
	killedStatus = 137
)

// Rig is what all the sessions of a job share.
type Rig struct {
	LogDir   string
	GPUs     *gpu.System
	Cards    []protocol.GPU
	Redactor *redact.Redactor
	// Learn, if set, is shown each environment that a script has made, so that its secrets are redacted too.
	Learn func(env []string)
}

// Options describe one session.
type Options struct {
	// Log is a file name in the rig's folder.
	Log   string
	Limit time.Duration
	// Setup marks a session that prepares the site: it reaches the network and its GPUs are not watched.
	Setup bool
	// Mark names the tests whose output the log keeps when it grows too long.
	Mark []string
}

// Session is a framework.Shell.
type Session struct {
	dir      string
	cell     *cell.Cell
	file     *output.Log
	watch    *gpu.Watch
	redactor *redact.Redactor
	learn    func(env []string)
	began    time.Time
	deadline time.Time

	mu      sync.Mutex
	log     io.WriteCloser
	reading Reading
}

// Reading is what a session saw.
type Reading struct {
	Seconds  float64
	Commands []framework.Command
	GPUs     []protocol.GPUUsage
	TimedOut bool
	// Failed says that a command ended with a status other than zero.
	Failed bool
	// DiskFull says that the site or the logs ran out of space.
	DiskFull bool
}

// Begin opens a session at a site. The caller must End it.
func (r Rig) Begin(ctx context.Context, at *site.Site, options Options) (*Session, error) {
	s := &Session{redactor: r.Redactor, learn: r.Learn}
	if s.learn == nil {
		s.learn = r.Redactor.Learn
	}
	var err error
	if s.file, err = output.Create(filepath.Join(r.LogDir, options.Log), logLimit); err != nil {
		return nil, fmt.Errorf("create the log: %w", err)
	}
	s.file.Mark(options.Mark...)
	s.log = s.redactor.Writer(s.file)
	if err := s.open(ctx, at, options.Setup); err != nil {
		return nil, errors.Join(err, s.file.Close(), snapshot.RemoveAll(s.dir))
	}
	if !options.Setup {
		s.watch = r.GPUs.Watch(r.Cards, s.cell.Owns)
	}
	at.Touch()
	s.began = time.Now()
	s.deadline = s.began.Add(options.Limit)
	return s, nil
}

func (s *Session) open(ctx context.Context, at *site.Site, setup bool) (err error) {
	if s.dir, err = os.MkdirTemp(at.Scratch, "c"); err != nil {
		return err
	}
	if err := os.Mkdir(s.Scratch(), 0o700); err != nil {
		return err
	}
	s.cell, err = cell.Open(ctx, at.CellSpec(s.dir, setup))
	return err
}

// Scratch is a folder that lasts as long as the session.
func (s *Session) Scratch() string { return filepath.Join(s.dir, "scratch") }

// Environ returns the environment that the site's wrapper gives.
func (s *Session) Environ() []string { return s.cell.Environ() }

// Run runs a command.
func (s *Session) Run(ctx context.Context, command framework.Command, out io.Writer) (framework.Exit, error) {
	return s.Watch(ctx, command, out, nil)
}

// Watch runs a command and calls watch for each program that it starts.
func (s *Session) Watch(ctx context.Context, command framework.Command, out io.Writer, watch func(cell.Exec) cell.Action) (framework.Exit, error) {
	s.learn(command.Env)
	s.archive(command)
	limited, cancel := context.WithDeadline(ctx, s.deadline)
	defer cancel()
	sinks := io.Writer(s)
	if out != nil {
		sinks = io.MultiWriter(s, out)
	}
	code, err := s.cell.Run(limited, cell.Command{Args: command.Args, Dir: command.Dir, Env: command.Env, Output: sinks, Watch: watch})
	exit := framework.Exit{Code: code}
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		exit, err = framework.Exit{Code: killedStatus, TimedOut: true}, nil
		s.Note("stopped at the time limit of %s", s.deadline.Sub(s.began).Round(time.Millisecond))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reading.TimedOut = s.reading.TimedOut || exit.TimedOut
	s.reading.Failed = s.reading.Failed || exit.Code != 0
	return exit, err
}

// Write adds to the log.
func (s *Session) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(p)
}

// Note adds a line of Retrial's own to the log. A log that cannot be written fails End.
func (s *Session) Note(format string, args ...any) {
	_, _ = fmt.Fprintf(s, "[retrial] "+format+"\n", args...)
}

func (s *Session) archive(command framework.Command) {
	args := command.Args
	if len(args) > maxArguments {
		args = append(slices.Clone(args[:maxArguments]), fmt.Sprintf("(%d more)", len(args)-maxArguments))
	}
	s.Note("$ %.2000s", framework.Quote(args...))
	kept := framework.Command{Dir: command.Dir, Env: s.redactor.Env(command.Env)}
	for _, arg := range args {
		kept.Args = append(kept.Args, s.redactor.String(arg))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.reading.Commands) < maxCommands {
		s.reading.Commands = append(s.reading.Commands, kept)
	}
}

// End kills what is left running and closes the log. The reading holds even with an error.
func (s *Session) End(at *site.Site) (Reading, error) {
	s.reading.Seconds = time.Since(s.began).Seconds()
	if s.watch != nil {
		s.watch.Ended()
	}
	s.reading.DiskFull = s.reading.Failed && (diskFull(at.Root) || diskFull(at.Temp()))
	err := s.cell.Close()
	at.Touch()
	if s.watch != nil {
		s.reading.GPUs = s.watch.Finish()
	}
	return s.reading, errors.Join(err, s.log.Close(), s.file.Close(), snapshot.RemoveAll(s.dir))
}
